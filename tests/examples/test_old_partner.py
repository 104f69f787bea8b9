from tests.examples.install import install
from tests.servers.openssh import ONLY_SHA1, PASSWORD, USER, OpenSsh, install_client
from tests.servers.session_limit import SessionLimit
from tests.servers.site import FolderSite

ORDERS = {f"order-{number}.xml": b"<order>%d</order>" % number for number in range(40)}
CONFIRMATIONS = {f"confirmation-{number}.xml": b"<ok>%d</ok>" % number for number in range(10)}


def test_files_go_both_ways_with_no_error(project):
    install_client()
    with (
        OpenSsh(config=["Subsystem none /bin/false"]) as gateway,
        OpenSsh(config=ONLY_SHA1, host_keys=["rsa"]) as partner,
        SessionLimit(partner.port, 2) as limit,
    ):
        hosts = {
            "gateway": gateway.site(gateway.home).options,
            "partner": {
                "host": "127.0.0.1",
                "port": limit.port,
                "user": USER,
                "host_key": partner.fingerprint(),
            },
        }
        install(project, "old-partner", {"settle: 1m": "settle: 0s"}, hosts)
        project.put(".secrets.ini", f"[partner]\npassword = {PASSWORD}\n".encode())
        home = FolderSite(partner.home)
        for name, content in ORDERS.items():
            project.put(f"srv/outbox/orders/{name}", content)
        for name, content in CONFIRMATIONS.items():
            home.put(f"outbound/{name}", content)
        log = project.once()
        assert home.files() == {f"inbound/{name}": content for name, content in ORDERS.items()}
    assert project.tree("srv/inbox/confirmations") == CONFIRMATIONS
    assert not list(project.folder.glob("srv/outbox/orders/*.xml"))
    assert limit.refused and " WARN " not in log and " ERROR " not in log
    assert PASSWORD not in log
