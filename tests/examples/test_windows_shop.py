from tests.end_to_end.passes import CONTENT
from tests.examples.install import install
from tests.servers import samba
from tests.servers.site import wait_until


def test_a_backup_goes_to_azure_once_the_server_has_closed_it(
    project, site_of, tmp_path_factory, monkeypatch
):
    vault = site_of("azurite")
    vault.root = "sql01"
    with samba.Samba(tmp_path_factory.mktemp("sql")) as server:
        share = server.site()
        monkeypatch.setenv("SQL_SHARE_PASSWORD", samba.PASSWORD)
        monkeypatch.setenv("VAULT_SAS", vault.sas())
        connections = {
            "sql": {key: server.options[key] for key in ("host", "port", "share", "user")},
            "vault": {key: vault.options[key] for key in ("account", "container", "endpoint_url")},
        }
        install(project, "windows-shop", connections=connections)
        share.put("hr/hr_1.trn", b"log")
        share.put("sales/notes.txt", b"no backup")
        service = project.start()
        with share.opened("sales/sales_1.bak", "wb") as backup:
            backup.write(CONTENT)
            # The backup pauses for longer than `settle`.
            service.wait_for("sales_1.bak is still open", seconds=90)
            service.wait_for(" delivered ")
            assert vault.files() == {"hr/hr_1.trn": b"log"}
            backup.write(CONTENT)
        wait_until(lambda: share.files().keys() == {"sales/notes.txt"}, seconds=90)
        service.stop()
    assert vault.files() == {"hr/hr_1.trn": b"log", "sales/sales_1.bak": CONTENT * 2}
    assert vault.blob("sales/sales_1.bak").get_blob_properties().blob_tier == "Cool"
    assert service.log.count(" delivered ") == 2 and " failed " not in service.log
