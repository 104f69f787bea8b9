"""Removals and renames that are refused, or cut between their steps."""

import errno
import os
from contextlib import suppress

import pytest

from filemover.backends.local import LocalStore, linux
from filemover.errors import MoverError, NameTaken, NeedsOperator, SourceChanged, TryLater
from tests.backends.client_calls import connect, upload_to
from tests.servers.ftp import Pyftpdlib
from tests.servers.openssh import OpenSsh
from tests.servers.site import FolderSite

ASIDE = ".filemover-token.gone"
STAGED = ".filemover-token.part"


class Died(BaseException):
    pass


@pytest.fixture(params=["local", "sftp", "pyftpdlib"])
def site(request, site_of):
    return site_of(request.param)


@pytest.fixture
def store(site):
    with connect(site) as store:
        yield store


@pytest.fixture
def on_nfs(monkeypatch, tmp_path):
    """Return a local site whose file system answers `renameat2` as NFS does."""
    monkeypatch.setattr(linux._libc, "renameat2", lambda *_: -1)
    monkeypatch.setattr(linux.ctypes, "get_errno", lambda: errno.EINVAL)
    return FolderSite(tmp_path)


def test_an_undelivered_version_that_was_set_aside_is_never_deleted(site, store):
    site.put("a", b"delivered")
    site.put(ASIDE, b"never delivered")
    entry = store.stat(site.path("a"))
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    store.remove_source(entry, "token")
    assert site.files() == {"a_1": b"never delivered"}


def test_a_folder_at_the_sources_name_costs_no_file(site, store):
    site.put("a", b"delivered")
    entry = store.stat(site.path("a"))
    site.take("a")
    site.put("a/b", b"theirs")
    site.put(ASIDE, b"never delivered")
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.files() == {"a/b": b"theirs", "a_1": b"never delivered"}


def test_a_source_that_still_has_its_own_name_is_not_called_removed(site, store):
    site.put("a", b"delivered")
    entry = store.stat(site.path("a"))
    os.link(site.folder / "a", site.folder / ASIDE)
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.files() == {"a": b"delivered"}


def test_a_removal_that_is_given_up_leaves_nothing_hidden(site, store):
    site.put(ASIDE, b"set aside")
    assert store.find_aside(site.path("a"), "token").size == 9
    for _ in range(2):
        store.put_back(site.path("a"), "token")
    assert site.files() == {"a": b"set aside"}


def test_a_server_that_forbids_hidden_names_has_its_files_removed(tmp_path):
    with OpenSsh(quirks=["denies_hidden_names"]) as server, connect(server.site(tmp_path)) as store:
        (tmp_path / "a").touch()
        store.remove_source(store.stat(f"{tmp_path}/a"), "token")
    assert not os.listdir(tmp_path)


def test_a_file_that_is_busy_gets_its_name_back(tmp_path):
    with Pyftpdlib(tmp_path) as server, connect(server.site()) as store:
        server.site().put("a", b"x")
        server.script["DELE"] = "450 File is in use."
        with pytest.raises(TryLater, match="in use"):
            store.remove_source(store.stat("a"), "token")
        assert server.site().files() == {"a": b"x"}


def test_a_file_that_cannot_get_its_name_back_is_named_and_removed_later(tmp_path):
    def refuse_all(session, *_):
        server.script["RNFR"] = "550 Permission denied."
        session.respond("550 Permission denied.")

    with Pyftpdlib(tmp_path) as server, connect(server.site()) as store:
        server.site().put("a", b"x")
        entry = store.stat("a")
        server.script["DELE"] = refuse_all
        with pytest.raises(NeedsOperator) as caught:
            store.remove_source(entry, "token")
        assert f"a, still set aside as {ASIDE}" in caught.value.cause
        assert "atomic" not in caught.value.remedy
        server.script.clear()
        store.remove_source(entry, "token")
        assert server.site().files() == {}


@pytest.mark.parametrize("end", [Died(), OSError(errno.EIO, "I/O error")], ids=["crash", "error"])
def test_a_copy_that_was_linked_and_taken_is_not_still_staged(on_nfs, monkeypatch, end):
    def consume_and_fail(_path):
        os.remove(on_nfs.path("a"))
        raise end

    store, upload = LocalStore(), upload_to(on_nfs.path("a"))
    store.stage(upload, iter([b"x"]))
    with monkeypatch.context() as patch, suppress(Died, MoverError):
        patch.setattr(os, "unlink", consume_and_fail)
        store.publish(upload)
    assert store.staged(upload) is None
    store.finish_cut_publish(upload)
    assert on_nfs.files() == {}


def test_a_rename_by_link_spares_a_taken_name_and_can_be_repeated(on_nfs):
    store, upload = LocalStore(), upload_to(on_nfs.path("a"))
    store.stage(upload, iter([b"ours"]))
    on_nfs.put("a", b"theirs")
    with pytest.raises(NameTaken):
        store.publish(upload)
    assert on_nfs.files() == {"a": b"theirs", STAGED: b"ours"}
    on_nfs.take("a")
    store.publish(upload)
    assert on_nfs.files() == {"a": b"ours"}


def test_openssh_shows_that_a_staged_copy_was_linked(site_of):
    site = site_of("sftp")
    with connect(site) as store:
        store.stage(upload := upload_to(site.path("a")), iter([b"x"]))
        store.finish_cut_publish(upload)
        assert store.staged(upload)
        os.link(site.folder / STAGED, site.folder / "taken")
        store.finish_cut_publish(upload)
    assert site.files() == {"taken": b"x"}
