"""Other makers' FTP servers, and the keys that some of them need."""

import os
import re
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives import serialization
from pydantic import ValidationError

from filemover.errors import LoginRefused, TooManySessions, TryLater, Unreachable
from filemover.testing.contract import StoreContract
from tests.backends.client_calls import connect, deliver, fetch
from tests.servers import certificates
from tests.servers.ftp import PureFtpd, Pyftpdlib, Vsftpd
from tests.servers.proftpd import ProFtpd
from tests.servers.proxies import PROXIES

SERVERS = {
    "proftpd": lambda folder: ProFtpd(folder, "ftp"),
    "proftpd-tls": lambda folder: ProFtpd(folder, "ftps"),
    "pure-ftpd": PureFtpd,
}


@pytest.fixture(scope="module", params=SERVERS)
def server(request, tmp_path_factory):
    with SERVERS[request.param](tmp_path_factory.mktemp(request.param)) as server:
        yield server


@pytest.fixture
def site(server, tmp_path):
    return server.site(tmp_path.name)


class TestContract(StoreContract):
    pass


def test_files_go_up_to_the_server_and_are_moved_down_again(project, site):
    files = {"a b.csv": b"1\r\n2\n", "sub/é.bin": bytes(range(256)) * 999, "empty": b""}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    keys = {"recursive": True, "remove_source": True}
    project.rule({"s": site}, to=site.location("s", "drop"), **keys)
    project.once()
    assert site.files() == {f"drop/{name}": content for name, content in files.items()}
    project.rule({"s": site}, source=site.location("s", "drop"), **keys)
    project.once()
    assert (project.tree("in"), site.files(), project.tree("out")) == ({}, {}, files)


@pytest.mark.parametrize(
    "start",
    [
        lambda folder: ProFtpd(folder, "ftp", "MaxClientsPerUser 1"),
        lambda folder: PureFtpd(folder, "-c", "2"),
        lambda folder: Vsftpd(folder, max_clients=2),
    ],
    ids=["proftpd", "pure-ftpd", "vsftpd"],
)
def test_a_full_server_is_not_a_wrong_password(tmp_path, start):
    with start(tmp_path) as server, ExitStack() as sessions, pytest.raises(TooManySessions):
        for _ in range(3):
            sessions.enter_context(connect(server.site()))


@pytest.mark.parametrize("proxy_class", PROXIES)
def test_control_and_data_go_through_a_proxy(site, proxy_class, tmp_path):
    content = bytes(range(256)) * 20_000
    with proxy_class(tmp_path) as proxy:
        with connect(site, proxy=proxy.url) as store:
            deliver(store, site.path("a"), content)
            assert fetch(store, site.root) == {site.path("a"): content}
        ports = set(re.findall(r"(?:connected to|CONNECT) 127\.0\.0\.1:(\d+)", proxy.log))
        assert site.options["port"] in ports
        assert len(ports) > 2
        with pytest.raises(LoginRefused, match=f"the proxy {proxy.address} refused its user"):
            connect(site, proxy=proxy.url_with("someone", "else"))


def test_a_client_certificate_logs_in_and_the_lack_of_one_is_explained(tmp_path):
    ours, other = (certificates.issue(tmp_path / name) for name in ("ours", "other"))
    key = serialization.load_pem_private_key(ours.key_file.read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"open sesame")
    both = tmp_path / "both.pem"
    both.write_bytes(
        key.private_bytes(certificates.PEM, serialization.PrivateFormat.PKCS8, locked)
        + ours.cert_file.read_bytes()
    )

    def keys_of(certificate, key):
        return {"client_certificate": str(certificate.cert_file), "client_key": str(key.key_file)}

    demands = ("TLSVerifyClient on", f"TLSCACertificateFile {ours.ca_file}")
    with ProFtpd(tmp_path / "far", "ftps", *demands) as server:
        site = server.site()
        in_one_file = {"client_certificate": str(both), "passphrase": "open sesame"}
        for keys in (keys_of(ours, ours), in_one_file):
            with connect(site, **keys) as store:
                deliver(store, "a", b"x", replace=True)
                assert fetch(store, "") == {"a": b"x"}
        for keys in ({}, keys_of(other, other)):
            with pytest.raises((LoginRefused, Unreachable)) as caught:
                connect(site, **keys)
            assert "client_certificate" in caught.value.remedy
    del site.options["ca_file"]
    for keys, message in [
        (keys_of(ours, other), "does not belong to it"),
        ({"client_certificate": str(ours.cert_file)}, "name the key in client_key"),
        ({"client_certificate": str(both)}, "is locked; set passphrase"),
        (in_one_file | {"passphrase": "not sesame"}, "the passphrase is wrong"),
        ({"client_key": str(ours.key_file)}, "needs a client_certificate"),
    ]:
        with pytest.raises(ValidationError, match=message) as caught:
            site.connection(**keys)
        assert "sesame" not in str(caught.value)


def test_a_self_signed_certificate_in_ca_file_need_not_name_the_host(tmp_path):
    own, other = (certificates.self_signed(tmp_path / name) for name in ("own", "other"))
    with Vsftpd(tmp_path / "far", certificate=own) as server:
        with connect(server.site()) as store:
            deliver(store, "a", b"x")
            assert fetch(store, "") == {"a": b"x"}
        with pytest.raises(LoginRefused, match="not trusted"):
            connect(server.site(), ca_file=str(other.cert_file))


@pytest.mark.parametrize("stated", [0, 4096])
def test_a_misstated_size_fails_with_both_sizes_unless_it_is_not_trusted(
    project, tmp_path_factory, stated
):
    with Pyftpdlib(tmp_path_factory.mktemp("far"), without=("MLSD", "MLST")) as server:
        site = server.site()
        site.put("a", b"12345")
        os.utime(site.folder / "a", (1e9, 1e9))
        server.script["SIZE"] = lambda session, path, carry_on: (
            session.respond(f"213 {stated}") if (site.folder / path[1:]).is_file() else carry_on()
        )
        project.rule({"s": site}, source="s:", remove_source=True)
        log = project.once(status=1)
        assert f"sent 5 bytes of a, which has {stated}" in log
        assert "trust_size: false" in log
        site.options["trust_size"] = False
        project.rule({"s": site}, source="s:", remove_source=True)
        project.run("retry", "--rule", "job")
        project.once()
        assert (project.tree("out"), site.files()) == ({"a": b"12345"}, {})


@pytest.mark.parametrize("rest", [None, "502 Not implemented", "350 Ignored"])
def test_a_cut_download_is_noticed_without_a_size(tmp_path, rest):
    def send_only_the_start(session, *_):
        del server.script["RETR"]
        session.push_dtp_data(b"123")

    with Pyftpdlib(tmp_path) as server, connect(server.site(), trust_size=False) as store:
        server.site().put("a", b"12345")
        server.script |= {"RETR": send_only_the_start, "REST": rest}
        with pytest.raises(TryLater, match="cut short after 3 bytes"):
            fetch(store, "")
        assert fetch(store, "") == {"a": b"12345"}
