"""Logins, listings and names, on servers that work as their makers meant."""

import os
import socket
import ssl
from contextlib import closing

import pytest
from pydantic import ValidationError

from filemover.backends.ftp import wire
from filemover.errors import LoginRefused, NameTaken, NeedsOperator, NotFound, Unreachable
from filemover.model import Subfolder
from tests.backends.client_calls import connect, deliver, fetch, upload_to
from tests.servers import certificates
from tests.servers.ftp import Pyftpdlib, Vsftpd
from tests.servers.site import FolderSite, free_port


@pytest.fixture(params=["vsftpd", "pyftpdlib"])
def site(request, site_of):
    return site_of(request.param)


@pytest.mark.parametrize(
    ("server_class", "tls"),
    [(Vsftpd, "none"), (Vsftpd, "explicit"), (Vsftpd, "implicit"), (Pyftpdlib, "explicit")],
)
def test_each_kind_of_tls_carries_files_both_ways(tmp_path, server_class, tls):
    files = {"empty": b"", "lines": b"a\r\nb\n" * 500_000}
    with server_class(tmp_path, tls=tls) as server, connect(server.site()) as store:
        for name, content in files.items():
            deliver(store, name, content)
        assert fetch(store, "") == server.site().files() == files


def test_a_steady_tls_session_is_not_looked_up_for_each_transfer(site_of, monkeypatch):
    site = site_of("vsftpd")
    looks, session = [], ssl.SSLSocket.session

    def look(link):
        looks.append(link)
        return session.fget(link)

    with connect(site) as store:
        monkeypatch.setattr(ssl.SSLSocket, "session", property(look))
        for name in "abcdef":
            deliver(store, site.path(name), b"x")
    assert len(looks) == 2


@pytest.mark.parametrize("server_class", [Vsftpd, Pyftpdlib])
def test_an_anonymous_site_is_read_but_not_written(tmp_path, server_class):
    with server_class(tmp_path, anonymous=True) as server, connect(server.site()) as store:
        server.site().put("pub/a", b"x")
        assert fetch(store, "pub") == {"pub/a": b"x"}
        with pytest.raises(NeedsOperator, match="cannot write pub/b: the server says '550"):
            deliver(store, "pub/b", b"x")
        with pytest.raises(NeedsOperator, match="cannot open or make the folder new"):
            deliver(store, "new/b", b"x")
        with pytest.raises(NeedsOperator, match="cannot remove pub/a"):
            store.remove_source(store.stat("pub/a"), "token")
        assert server.site().files() == {"pub/a": b"x"}


@pytest.mark.parametrize("password", ["wrong-password", "wrong\r\nDELE a"])
def test_a_wrong_password_is_refused_without_being_shown(site, password):
    with pytest.raises(LoginRefused) as caught:
        connect(site, password=password)
    assert "password" in caught.value.cause + caught.value.remedy
    assert "wrong" not in caught.value.cause


@pytest.mark.parametrize(
    ("flaw", "trusted", "remedy"),
    [
        ({}, False, "set ca_file"),
        ({"address": "127.0.0.2"}, True, "host name"),
        ({"expired": True}, True, "renew"),
    ],
)
def test_no_password_goes_to_a_server_with_a_wrong_certificate(tmp_path, flaw, trusted, remedy):
    certificate = certificates.issue(tmp_path / "keys", **flaw)
    with Pyftpdlib(tmp_path, tls="explicit", certificate=certificate) as server:
        if not trusted:
            del server.options["ca_file"]
        with pytest.raises(LoginRefused, match="certificate") as caught:
            connect(server.site())
        assert remedy in caught.value.remedy
        assert server.commands == ["AUTH TLS"]


def test_ca_file_may_be_the_servers_own_certificate_but_not_just_any_file(tmp_path):
    with Vsftpd(tmp_path) as server:
        with connect(server.site(), ca_file=str(server.certificate.cert_file)) as store:
            assert fetch(store, "") == {}
        with pytest.raises(NeedsOperator, match="holds no certificate"):
            connect(server.site(), ca_file=str(server.certificate.key_file))


@pytest.mark.parametrize(
    ("offered", "asked", "error", "remedy"),
    [
        ("none", "explicit", LoginRefused, "tls: none"),
        ("none", "implicit", Unreachable, "check port and tls"),
        ("explicit", "none", LoginRefused, "needs tls"),
        ("implicit", "explicit", Unreachable, "tls: implicit"),
    ],
)
def test_the_wrong_kind_of_tls_is_explained(tmp_path, offered, asked, error, remedy):
    with Vsftpd(tmp_path, tls=offered) as server, pytest.raises(error) as caught:
        server.options.pop("ca_file", None)
        connect(server.site(), tls=asked, timeout="1s" if offered == "implicit" else "30s")
    assert remedy in caught.value.remedy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "ftp://example.com/in"}, "only the server's name"),
        ({"host": "example.com:21"}, "only the server's name"),
        ({"encoding": "utf-16"}, "paths cannot be in"),
        ({"tls": "none", "ca_file": __file__}, "no certificate is checked"),
    ],
)
def test_options_that_cannot_work(tmp_path, options, message):
    with pytest.raises(ValidationError, match=message):
        FolderSite(tmp_path, {"type": "ftp", "host": "::1"}).connection(**options)


def test_a_closed_port_is_unreachable(site):
    with pytest.raises(Unreachable, match="refused"):
        connect(site, port=str(free_port()))


def test_connections_are_kept_alive(site):
    with closing(wire.connect("127.0.0.1", int(site.options["port"]), 30)) as link:
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) <= 60


@pytest.mark.parametrize("folder", ["missing", "missing/too", "file"])
def test_a_missing_folder_is_not_an_empty_one(site, folder):
    site.put("file", b"x")
    with connect(site) as store, pytest.raises(NotFound, match="no folder"):
        list(store.list(site.path(folder), False))


def test_a_folder_that_vsftpd_will_not_list_is_not_an_empty_one(tmp_path):
    with Vsftpd(tmp_path, anonymous=True) as server, connect(server.site()) as store:
        server.site().put("closed/a", b"x")
        (tmp_path / "closed").chmod(0o711)
        with pytest.raises(NeedsOperator, match="cannot list"):
            list(store.list("closed", False))


def test_a_folder_at_the_final_name_is_not_a_free_name(site):
    site.put("a/b", b"x")
    with connect(site) as store, pytest.raises(NameTaken):
        store.stat(site.path("a"))


def test_links_are_left_out_where_the_server_shows_them(site_of):
    site = site_of("vsftpd")
    site.put("sub/a", b"x")
    (site.folder / "link").symlink_to("sub/a")
    with connect(site) as store:
        assert list(store.list(site.root, False)) == [Subfolder(site.path("sub"))]


def test_the_stamp_of_an_old_file_is_exact_to_the_second(site):
    site.put("a", b"x")
    stamps = set()
    with connect(site) as store:
        for mtime in (1_500_000_000, 1_500_000_001):
            os.utime(site.folder / "a", (mtime, mtime))
            (entry,) = store.list(site.root, False)
            assert entry.stamp == store.stat(site.path("a")).stamp
            assert entry.mtime == mtime
            stamps.add(entry.stamp)
    assert len(stamps) == 2


@pytest.mark.parametrize("server_class", [Vsftpd, Pyftpdlib])
def test_names_are_neither_patterns_nor_options(tmp_path, server_class):
    awkward = ["*", "[ab]", "a?", "{a,b}", "-la", " lead", "trail ", "~", "a -> b", "not found"]
    with server_class(tmp_path) as server, connect(server.site()) as store:
        for name in awkward:
            deliver(store, f"{name}/{name}", name.encode())
        for name in awkward:
            assert fetch(store, name) == {f"{name}/{name}": name.encode()}
        assert server.site().files() == {f"{name}/{name}": name.encode() for name in awkward}


@pytest.mark.parametrize("name", ["a\nb", "a\rb", "b\r\nDELE z"])
def test_a_name_with_a_line_break_fails_alone(site, name):
    files = {"a": b"1", name: b"2", "z": b"3"}
    for each, content in files.items():
        site.put(each, content)
    with connect(site) as store:
        entries = {entry.path: entry for entry in store.list(site.root, False)}
        assert entries.keys() == set(map(site.path, files))
        entry, upload = entries[site.path(name)], upload_to(site.path(f"{name}/{name}"))
        for attempt in (
            lambda: list(store.read(entry)),
            lambda: store.remove_source(entry, "token"),
            lambda: store.stage(upload, iter([b"x"])),
        ):
            with pytest.raises(NeedsOperator, match="line break"):
                attempt()
        store.discard(upload)
        assert list(store.read(entries[site.path("z")])) == [b"3"]
    assert site.files() == files


def test_a_name_that_is_not_utf8_keeps_its_bytes(site):
    name = os.fsdecode(b"caf\xe9 \x85")
    with connect(site) as store:
        deliver(store, site.path(name), b"x")
        assert fetch(store, site.root) == {site.path(name): b"x"}
    assert site.files() == {name: b"x"}


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "€ é"), ("shift_jis", "給与表")])
def test_names_in_another_encoding(site_of, encoding, name):
    site = site_of("vsftpd")
    with connect(site, encoding=encoding) as store:
        deliver(store, site.path(name), b"x")
        assert fetch(store, site.root) == {site.path(name): b"x"}
        with pytest.raises(NeedsOperator, match=f"cannot be spelled in {encoding}"):
            deliver(store, site.path("한"), b"x")
    assert os.listdir(bytes(site.folder)) == [name.encode(encoding)]


@pytest.mark.parametrize(("kind", "mode"), [("pyftpdlib", 0o640), ("vsftpd", 0o644)])
def test_the_mode_is_set_where_the_server_allows(site_of, kind, mode):
    site = site_of(kind)
    with connect(site) as store:
        deliver(store, site.path("a"), b"x", mode=0o640)
    assert (site.folder / "a").stat().st_mode & 0o777 == mode


def test_writing_in_place_replaces_only_when_asked(site):
    site.put("a", b"theirs")
    with connect(site) as store:
        with pytest.raises(NameTaken):
            deliver(store, site.path("a"), b"ours", in_place=True)
        assert site.files() == {"a": b"theirs"}
        deliver(store, site.path("a"), b"ours", in_place=True, replace=True)
    assert site.files() == {"a": b"ours"}
