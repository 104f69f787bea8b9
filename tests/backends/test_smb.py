"""What is particular to SMB, against Samba. The contract suite has the rest."""

import os
import random
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import ValidationError

from filemover.backends.base import Change
from filemover.backends.smb import SmbConnection, notifications, paths
from filemover.backends.smb.link import Link
from filemover.errors import (
    LoginRefused,
    NameTaken,
    NeedsOperator,
    NotReady,
    ReplyLost,
    SourceChanged,
    TooManySessions,
    TryLater,
    Unreachable,
)
from filemover.model import Subfolder
from filemover.system.streams import md5_of
from filemover.testing.site import make_connection
from tests.backends.client_calls import connect, deliver, fetch, upload_to
from tests.servers.samba import Samba
from tests.servers.site import free_port, wait_until

MIB = 2**20
CONTENT = random.Random(0).randbytes(3 * MIB)


@pytest.fixture
def site(site_of):
    return site_of("samba")


@pytest.fixture
def store(site):
    with connect(site) as store:
        yield store


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"password": "wrong"}, LoginRefused, "password is wrong.*check user, password and domain"),
        ({"user": "nobody"}, LoginRefused, "as nobody: the user or password is wrong"),
        ({"share": "flies"}, NeedsOperator, "share flies .* no such share; correct share"),
    ],
)
def test_a_wrong_login_names_its_cause_and_remedy(site, changes, kind, words):
    with pytest.raises(kind) as raised:
        site.connection(**changes).connect()
    assert type(raised.value) is kind
    assert re.search(words, f"{raised.value.cause}; {raised.value.remedy}")


def test_a_port_without_a_server_is_unreachable(site):
    with pytest.raises(Unreachable, match=r"127.0.0.1:\d+: Connection refused"):
        site.connection(port=free_port()).connect()


@pytest.mark.parametrize(
    "changes", [{"domain": "ACME"}, {"user": "ACME\\partner"}, {"share": "FILES"}]
)
def test_other_spellings_of_a_login_work(site, changes):
    with connect(site, **changes) as store:
        assert fetch(store, site.root) == {}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"share": "\\\\sql01\\backups"}, "just the share's name"),
        ({"share": "backups/full"}, "folders go in the rule"),
        ({"host": "\\\\sql01"}, "only the server's name"),
        ({"user": "ACME\bob"}, "put its domain in"),
        ({"user": "ACME\\bob", "domain": "ACME"}, "already holds a domain"),
    ],
)
def test_mistaken_options_are_refused(changes, words):
    options = {"host": "127.0.0.1", "share": "a", "user": "b", "password": "c"}
    with pytest.raises(ValidationError, match=words):
        make_connection(SmbConnection, **options | changes)


@pytest.mark.parametrize(("changes", "is_plain"), [({}, False), ({"encrypt": False}, True)])
def test_content_is_encrypted_unless_that_is_turned_off(site, monkeypatch, changes, is_plain):
    sent, send = [], Link.send

    def noting_send(link, *parts):
        sent.append(b"".join(parts))
        send(link, *parts)

    monkeypatch.setattr(Link, "send", noting_send)
    with connect(site, **changes) as store:
        deliver(store, site.path("a"), b"the payroll")
    assert site.files() == {"a": b"the payroll"}
    assert any(b"the payroll" in each for each in sent) == is_plain


def unsigned(frame):
    frame[16] &= ~8
    frame[48:64] = bytes(16)


def altered(frame):
    frame[70] ^= 1


def unprotected(frame):
    frame[:4], frame[8:16] = b"\xfeSMB", bytes(8)


@pytest.mark.parametrize(
    ("encrypt", "spoil", "words"),
    [
        (False, unsigned, "no valid signature"),
        (False, altered, "no valid signature"),
        (True, altered, "damaged"),
        (True, unprotected, "no request"),
    ],
)
def test_a_reply_that_was_changed_is_not_believed(site, monkeypatch, encrypt, spoil, words):
    def spoiled(link, receive=Link.receive):
        spoil(frame := receive(link))
        return frame

    with connect(site, encrypt=encrypt) as store:
        monkeypatch.setattr(Link, "receive", spoiled)
        with pytest.raises(Unreachable, match=words):
            store.stat("a")


def test_a_server_of_another_kind_is_named_at_once(site):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as threads:
        login = threads.submit(site.connection(port=server.getsockname()[1]).connect)
        with server.accept()[0] as peer:
            peer.sendall(b"SSH-2.0-OpenSSH_9.2\r\n")
            assert "its reply is not SMB" in login.exception(30).cause


def test_replies_are_taken_while_a_server_takes_no_more_requests():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as threads:
        ours = socket.create_connection(server.getsockname())
        with ours, server.accept()[0] as peer, peer.makefile("rb") as requests:
            frame = len(CONTENT).to_bytes(4) + CONTENT

            def answer_before_reading():
                peer.sendall(frame * 8)
                return requests.read(len(frame) * 8)

            link, received = Link(ours, 30), threads.submit(answer_before_reading)
            for _ in range(8):
                link.send(CONTENT[:5], b"", CONTENT[5:])
            assert all(link.receive()[: len(CONTENT)] == CONTENT for _ in range(8))
            assert received.result() == frame * 8


def test_a_share_that_demands_encryption_gets_it_with_any_cipher(tmp_path):
    settings = "server smb3 encryption algorithms = AES-256-CCM", "[secret]", f"path = {tmp_path}"
    with Samba(tmp_path / "server", *settings, "read only = no", "smb encrypt = required") as it:
        with connect(it.site(), share="secret", encrypt=False) as store:
            deliver(store, "a", CONTENT, wants_md5=True)
        with connect(it.site(), encrypt=False) as store:
            deliver(store, "b", CONTENT, wants_md5=True)
            assert fetch(store, "") == {"b": CONTENT}
    assert (tmp_path / "a").read_bytes() == CONTENT


def test_an_old_server_needs_encryption_turned_off(tmp_path):
    settings = "server max protocol = SMB2_02", "map to guest = Bad User", "max connections = 1"
    with Samba(tmp_path, *settings) as server:
        site = server.site()
        with pytest.raises(NeedsOperator, match="offers no encryption") as raised:
            site.connection().connect()
        assert "encrypt: false" in raised.value.remedy
        with pytest.raises(LoginRefused, match="does not know this account"):
            site.connection(encrypt=False, user="nobody").connect()
        with connect(site, encrypt=False) as store:
            deliver(store, "a", CONTENT, wants_md5=True)
            assert fetch(store, "") == {"a": CONTENT}
            with pytest.raises(TooManySessions):
                site.connection(encrypt=False).connect()


def test_a_frozen_server_ends_each_wait_at_the_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(notifications, "_ECHO_EVERY", 0)
    with Samba(tmp_path, "server max protocol = SMB3_00") as server:
        site = server.site()
        site.put("a", CONTENT)
        connection = site.connection(timeout="5s")
        reader, writer, watcher, renamer = (connection.connect() for _ in range(4))
        entry, upload = reader.stat("a"), upload_to("b")
        renamer.stage(upload, iter([b"b"]))
        is_frozen, stop = threading.Event(), threading.Event()

        def frozen_midway():
            yield from (CONTENT, CONTENT)
            server.freeze()
            is_frozen.set()
            yield from [CONTENT] * 30

        with ThreadPoolExecutor(5) as threads:
            waits = [threads.submit(writer.stage, upload_to("c"), frozen_midway())]
            assert is_frozen.wait(30)
            waits.append(threads.submit(next, reader.read(entry)))
            waits.append(threads.submit(connection.connect))
            waits.append(threads.submit(next, watcher.changes({}, stop)))
            waits.append(threads.submit(renamer.publish, upload))
            try:
                errors = [each.exception(60) for each in waits]
            finally:
                stop.set()
                server.stop()
    assert list(map(type, errors)) == [Unreachable] * 4 + [ReplyLost]
    assert all("no answer for 5s" in each.cause for each in errors), errors


def test_a_file_that_is_open_for_writing_is_neither_read_nor_removed(site, store):
    with site.opened("a", "wb") as file:
        file.write(b"half")
        entry = store.stat(site.path("a"))
        assert entry.writers_visible
        with pytest.raises(NotReady, match="still open"):
            next(store.read(entry))
        with pytest.raises(NotReady, match="still open"):
            store.remove_source(entry, "token")
    assert fetch(store, site.root) == {site.path("a"): b"half"}


def test_no_client_can_write_a_file_while_it_is_read_but_any_can_read_it(site, store):
    site.put("a", CONTENT)
    with closing(store.read(store.stat(site.path("a")))) as chunks:
        next(chunks)
        with pytest.raises(OSError, match="c0000043"), site.opened("a", "ab"):
            pass
        with site.opened("a", "rb") as file:
            assert file.read(5) == CONTENT[:5]
    with site.opened("a", "ab") as file:
        file.write(b"more")


def test_a_write_on_the_servers_own_disk_shows_by_the_end_of_a_read(site, store):
    site.put("a", CONTENT)
    chunks = store.read(store.stat(site.path("a")))
    next(chunks)
    site.put("a", CONTENT + b"more")
    with pytest.raises(SourceChanged, match="while it was read"):
        list(chunks)


def test_a_file_that_is_in_use_is_replaced_later(site, store):
    site.put("a", b"old")
    upload = upload_to(site.path("a"), replace=True)
    store.stage(upload, iter([b"new"]))
    # Windows refuses this whoever has the file open, and Samba only within one session.
    with closing(store.read(store.stat(upload.path))) as chunks:
        next(chunks)
        with pytest.raises(TryLater, match="cannot replace"):
            store.publish(upload)
    store.publish(upload)
    assert site.files() == {"a": b"new"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("10:30.csv", "holds ':'"),
        ("why?", "holds '\\?'"),
        ("..\\up", r"holds '\\'"),
        ("a\nb", "holds"),
        ("a*/b", r"holds '\*'"),
        ("a.", "ends with a dot or a space"),
        ("a /b", "ends with a dot or a space"),
        ("con", "the device CON"),
        ("sub/Aux.csv", "the device AUX"),
        ("caf\udce9", "is not UTF-8"),
        ("n" * 256, "over 255 characters"),
    ],
)
def test_a_name_that_windows_refuses_gets_a_cause_and_leaves_nothing(site, store, name, cause):
    upload = upload_to(site.path(name))
    with pytest.raises(NeedsOperator, match=f"(?s){cause}.*Windows does not allow"):
        store.stage(upload, iter([b"x"]))
    store.discard(upload)
    assert os.listdir(site.folder) == []


def test_names_that_only_look_refused_are_kept(site, store):
    names = {"console.txt", "com10", "a.con", "😀"}
    for name in names:
        deliver(store, site.path(name), b"x")
    assert site.files().keys() == names
    half_a_pair = b"\x3d\xd8a\0"
    assert paths.encode(paths.decode(half_a_pair)) == half_a_pair


@pytest.mark.parametrize("options", [{}, {"replace": True}, {"replace": True, "in_place": True}])
def test_a_name_in_another_case_is_taken_and_never_replaced(site, store, options):
    site.put("Pay.csv", b"theirs")
    wanted = [site.path(name) for name in ("PAY.csv", *"abcdefgh")]
    assert store.free_names(wanted) == set(wanted[1:])
    with pytest.raises(NameTaken, match=r"only in letter case from Pay\.csv"):
        deliver(store, site.path("pay.csv"), b"ours", **options)
    store.discard(upload_to(site.path("pay.csv")))
    assert site.files() == {"Pay.csv": b"theirs"}


def test_a_removal_leaves_a_file_that_differs_only_in_case(site, store):
    for name in ("Tax", "tax"):
        site.put(name, name.encode())
        os.utime(site.folder / name, (1e9, 1e9))
    store.delete(store.stat(site.path("Tax")))
    assert site.files() == {"tax": b"tax"}


@pytest.mark.parametrize("folder", ["D:/Exports", "Out./a", "a/nul", "what?"])
def test_a_folder_that_windows_refuses_is_refused_with_the_rules(site, folder):
    with pytest.raises(ValueError, match="Windows does not allow"):
        site.connection().normalize(folder)


def test_a_check_names_a_dfs_link(tmp_path):
    with Samba(tmp_path, "msdfs root = yes") as server, connect(server.site()) as store:
        (server.folder / "link").symlink_to("msdfs:127.0.0.1\\files")
        with pytest.raises(NeedsOperator, match="behind a DFS link"):
            store.diagnose("link/out", writes=True, removes=False)


def test_a_check_names_a_file_in_the_place_of_a_folder(site, store):
    site.put("file", b"")
    assert not store.diagnose(site.path("missing/too"), writes=True, removes=False)
    with pytest.raises(NeedsOperator, match="a file stands where"):
        store.diagnose(site.path("file"), writes=True, removes=False)


@pytest.mark.parametrize("content", [b"", b"x", CONTENT], ids=["empty", "small", "large"])
def test_a_copy_is_read_back_as_it_is_written(site, store, content):
    upload = upload_to(site.path("a"), wants_md5=True)
    store.stage(upload, iter([content]))
    assert upload.proof == ("read-back", None)


def test_a_copy_that_reads_back_differently_has_no_proof(site, store):
    def spoiled_midway():
        yield from (b"a", b"b")
        (copy,) = site.folder.iterdir()
        yield b"c"
        wait_until(lambda: copy.stat().st_size == 3 and copy.read_bytes() == b"abc")
        copy.write_bytes(b"abX")

    upload = upload_to(site.path("a"), wants_md5=True)
    store.stage(upload, spoiled_midway())
    assert upload.proof is None


def test_a_copy_is_resumed_while_the_server_still_holds_it_open(site, store):
    site.put(".filemover-token.part", CONTENT[:MIB])
    with site.opened(".filemover-token.part", "ab"):
        upload = upload_to(site.path("a"), wants_md5=True, offset=MIB)
        store.stage(upload, iter([CONTENT[MIB:]]))
        store.publish(upload)
    assert upload.proof.md5 == md5_of([CONTENT])
    assert site.files() == {"a": CONTENT}


def test_a_copy_is_staged_elsewhere_and_gets_its_time(site, store):
    upload = upload_to(site.path("out/a"), staging=site.path("tmp/deep/t"), mtime=1e9 + 0.5)
    store.stage(upload, iter([b"x"]))
    assert site.files() == {"tmp/deep/t": b"x"} and upload.has_mtime
    store.publish(upload)
    assert store.stat(upload.path).mtime == (site.folder / "out/a").stat().st_mtime == 1e9 + 0.5


def test_refusals_say_what_to_do(site):
    site.put("folder/a", b"x")
    with connect(site, share="readonly") as store:
        with pytest.raises(NeedsOperator, match=r"cannot write .*: access denied") as raised:
            deliver(store, site.path("b"), b"x")
        assert "share's permissions" in raised.value.remedy
        with pytest.raises(NeedsOperator, match=r"cannot remove .*: access denied"):
            store.delete(store.stat(site.path("folder/a")))
        with pytest.raises(NameTaken, match="directory"):
            store.stat(site.path("folder"))
    with connect(site) as store, pytest.raises(NeedsOperator, match="a file stands where"):
        deliver(store, site.path("folder/a/b"), b"x")
    assert site.files() == {"folder/a": b"x"}


def test_a_long_listing_is_whole_but_for_the_folders_of_windows_itself(site, store):
    names = {f"{number:0200}" for number in range(400)}
    for name in (*names, "$RECYCLE.BIN/a", "sub/a"):
        site.put(name, b"")
    # Samba keeps the attributes of Windows in this form. 0x16 is a hidden system folder.
    os.setxattr(site.folder / "$RECYCLE.BIN", "user.DOSATTRIB", b"0x16\0")
    found = list(store.list(site.root, True))
    assert {each.path for each in found} == {site.path(name) for name in (*names, "sub")}
    assert Subfolder(site.path("sub")) in found


def test_changes_are_reported_for_each_folder_that_exists(site, store):
    site.put("deep/sub/old", b"")
    site.put("flat/sub/old", b"")
    deep, flat = site.path("deep"), site.path("flat")
    stop, seen = threading.Event(), []
    changes = store.changes({site.path("missing"): False, deep: True, flat: False}, stop)
    watcher = threading.Thread(target=seen.extend, args=(changes,))
    watcher.start()
    try:
        wait_until(lambda: seen == [Change(deep, None), Change(flat, None)])
        for path in ("flat/sub/a", "deep/sub/a", "flat/a"):
            with site.opened(path, "wb"):
                pass
        wait_until(lambda: {Change(deep, f"{deep}/sub/a"), Change(flat, f"{flat}/a")} <= {*seen})
        with connect(site) as other:
            other.rename(f"{flat}/a", f"{flat}/b", replace=False)
        wait_until(lambda: Change(flat, f"{flat}/b", renamed=True) in seen)
    finally:
        stop.set()
        watcher.join()
    assert Change(flat, f"{flat}/sub/a") not in seen
