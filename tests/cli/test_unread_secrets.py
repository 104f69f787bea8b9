"""Commands work without a connection's secret where they do not need it, for every backend."""

import pytest

from filemover.system import plugins

UNSET = "${env:FILEMOVER_TEST_UNSET}"
WEB = "http://127.0.0.1:1"
OPTIONS = {
    "azure": {"account": "acme", "container": "files", "endpoint_url": WEB, "key": UNSET},
    "drive": {"folder_id": UNSET, "credentials_file": "key.json", "endpoint_url": WEB},
    "ftp": {"host": "127.0.0.1", "user": "acme", "password": UNSET},
    "http": {"url": WEB, "user": "acme", "password": UNSET},
    "mail": {"to": UNSET},
    "s3": {"bucket": "acme", "endpoint_url": WEB, "access_key": "id", "secret_key": UNSET},
    "sftp": {"host": "127.0.0.1", "user": "acme", "password": UNSET},
    "sheet": {"sheet_id": UNSET, "credentials_file": "key.json", "endpoint_url": WEB},
    "smb": {"host": "127.0.0.1", "share": "files", "user": "acme", "password": UNSET},
}


@pytest.mark.parametrize("enabled", [True, False])
def test_every_backend_without_its_secret(project, enabled):
    kinds = plugins.available("backends")
    others = {
        kind: {"from": f"in/{kind}", "to": f"{kind}:", "enabled": enabled} for kind in kinds
    } | {"sheet": {"from": "sheet:", "to": "tabs", "enabled": enabled}}
    project.write_rules(
        {
            "settings": {"email": {"host": "127.0.0.1", "port": 1, "from": "a@example.com"}},
            "connections": {kind: {"type": kind, **OPTIONS[kind]} for kind in kinds},
            "rules": {"job": {"from": "in", "to": "out", "settle": "0s"}, **others},
        }
    )
    project.put("in/a", b"a")
    assert "10 rules, no errors" in project.run("check", "--no-secrets").stdout
    if not enabled:
        project.once()
        assert project.tree("out") == {"a": b"a"}
    assert "smb" in project.run("status").stdout
