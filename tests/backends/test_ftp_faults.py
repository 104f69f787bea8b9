"""Servers that deny, hang, lie or lack something."""

import os
import socket
import tempfile
import threading
import time
from contextlib import closing, suppress
from itertools import repeat

import pytest

from filemover.errors import (
    LoginRefused,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TooManySessions,
    TryLater,
    Unreachable,
)
from filemover.model import CHUNK_SIZE
from tests.backends.client_calls import connect, deliver, fetch, upload_to
from tests.servers.ftp import Pyftpdlib, Vsftpd
from tests.servers.site import FolderSite, wait_until

BIG = bytes(40 * CHUNK_SIZE)
DENIED = "550 Permission denied."
NO_MLSD = ("MLSD", "MLST")


@pytest.fixture
def server(request, tmp_path):
    with Pyftpdlib(tmp_path, without=getattr(request, "param", ())) as server:
        server.site().put("a", b"theirs")
        yield server


@pytest.fixture
def store(server):
    with connect(server.site()) as store:
        yield store


def lacking(*commands):
    return pytest.mark.parametrize("server", commands, indirect=True)


def answering(code, instead):
    """Return a script that runs a command, but calls `instead(session)` for the reply `code`."""

    def action(session, _argument, carry_on):
        def respond(reply, **options):
            if not reply.startswith(code):
                return type(session).respond(session, reply, **options)
            del session.respond
            return instead(session)

        session.respond = respond
        carry_on()

    return action


def hang_up(session, *_):
    session.ioloop.call_later(0, session.close)


def sending(data):
    return lambda session, *_: session.push_dtp_data(data)


@lacking(NO_MLSD, (*NO_MLSD, "MDTM"), (*NO_MLSD, "SIZE", "MDTM", "FEAT", "PWD"))
def test_an_old_server_works_and_gives_one_stamp(server, store):
    deliver(store, "new/b", b"ours")
    assert [each.stamp for each in store.list("new", False)] == [store.stat("new/b").stamp]
    assert fetch(store, "new") == {"new/b": b"ours"}
    store.remove_source(store.stat("a"), "token")
    assert server.site().files() == {"new/b": b"ours"}


@lacking(NO_MLSD)
@pytest.mark.parametrize("end", [b"\r\n", b"\n"])
def test_an_iis_listing_from_a_server_that_takes_no_options(server, store, end):
    def listing(session, argument, _carry_on):
        if argument:
            session.respond("550 The system cannot find the file specified.")
        else:
            session.push_dtp_data(b"01-04-27  06:00AM                    6 a" + end)

    server.script["LIST"] = listing
    assert list(store.list("", False)) == [store.stat("a")]


@lacking((), NO_MLSD)
@pytest.mark.parametrize(
    "reply",
    [
        "450 No files found.",
        "550 *: No such file or directory",
        "550 The system cannot find the file specified.",
        "550 No data sets found.",
        "550 Directory is empty.",
    ],
)
def test_no_files_found_is_an_empty_folder(server, store, reply):
    server.script |= dict.fromkeys(("MLSD", "LIST"), reply)
    assert fetch(store, "") == {}
    with pytest.raises(NotFound):
        fetch(store, "missing")


@pytest.mark.parametrize("reply", ["500 Unknown command.", "504 Not implemented.", DENIED])
def test_list_is_used_where_mlsd_is_offered_and_then_refused(server, store, reply):
    server.script |= dict.fromkeys(("MLSD", "MLST"), reply)
    deliver(store, "b", b"ours")
    assert fetch(store, "") == {"a": b"theirs", "b": b"ours"}
    assert [each.stamp for each in store.list("", False)] == [store.stat(n).stamp for n in "ab"]
    assert server.commands.count("MLSD") <= 1


@lacking(NO_MLSD)
def test_an_unknown_line_is_reported_and_the_file_before_it_still_goes(server, store):
    lines = b"-rw-r--r-- 1 0 0 6 Jan 04 06:00 a\r\nPAYROLL.CSV;1  2/4  4-JAN-2027 06:00\r\n"
    server.script["LIST"] = sending(lines)
    listing = store.list("", False)
    assert b"".join(store.read(next(listing))) == b"theirs"
    with pytest.raises(NeedsOperator, match=r"unknown form: 'PAYROLL\.CSV;1"):
        next(listing)


@lacking(NO_MLSD)
def test_a_listing_with_other_sizes_than_the_files_have(server, store):
    server.site().put("b", b"12")
    line = "QPGMR           8192 01/04/27 06:00:00 *STMF      {}\r\n"
    server.script["LIST"] = sending("".join(map(line.format, "ab")).encode())
    assert list(store.list("", False)) == [store.stat("a"), store.stat("b")]
    assert fetch(store, "") == {"a": b"theirs", "b": b"12"}


def test_a_server_without_pasv_is_asked_for_epsv(server, store):
    server.script["PASV"] = "500 Illegal PASV command."
    assert fetch(store, "") == {"a": b"theirs"}
    assert server.commands.count("PASV") == 1


@lacking((), NO_MLSD)
@pytest.mark.parametrize("reply", [DENIED, "550 No such file or no access.", "550 Nein."])
def test_denied_is_not_absent(server, store, reply):
    server.script |= dict.fromkeys(("MLST", "SIZE", "MDTM"), reply)
    assert store.stat("a").size == 6
    assert store.stat("b") is None
    server.script |= dict.fromkeys(("MLSD", "LIST"), reply)
    with pytest.raises(NeedsOperator, match="cannot list") as caught:
        deliver(store, "a", b"ours")
    assert "verify: none" in caught.value.remedy
    assert server.site().files()["a"] == b"theirs"


@lacking(NO_MLSD)
def test_a_closed_folder_is_not_an_absent_one(server, store):
    server.site().put("closed/a", b"x")
    server.script["SIZE"] = "550 Could not get file size."
    server.script["CWD"] = lambda session, path, carry_on: (
        session.respond("550 Failed to change directory.") if "closed" in path else carry_on()
    )
    with pytest.raises(NeedsOperator, match="cannot open the folder /closed"):
        store.stat("closed/a")


def test_a_listing_that_cannot_be_kept_frees_no_name(server, store, monkeypatch, tmp_path):
    server.script["MLST"] = DENIED
    server.script["MLSD"] = sending(b"type=file;size=6; a\r\n" * 60_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(TryLater, match="temporary file"):
        store.stat("a")


def test_a_folder_made_during_the_look_is_not_a_closed_one(server, store):
    def refuse_then_make(session, *_):
        del server.script["CWD"]
        server.site().put("new/a", b"x")
        session.respond("550 Failed to change directory.")

    server.script["CWD"] = refuse_then_make
    assert fetch(store, "new") == {"new/a": b"x"}


def test_a_free_name_is_found_without_a_listing(tmp_path):
    with Vsftpd(tmp_path, dirlist_enable=False) as server, connect(server.site()) as store:
        assert store.stat("a") is None


def test_the_name_is_checked_last_and_replacing_deletes_nothing(server, store):
    deliver(store, "b", b"ours")
    assert server.commands[-3:] == ["MLST /b", "RNFR /.filemover-token.part", "RNTO /b"]
    server.script["RNTO"] = "550 Cannot create a file when that file already exists."
    with pytest.raises(NeedsOperator, match="cannot replace a") as caught:
        deliver(store, "a", b"ours", replace=True)
    assert "atomic: false" in caught.value.remedy
    assert server.site().files()["a"] == b"theirs"


def test_a_server_without_renames_gets_a_bare_upload_and_a_plain_removal(tmp_path):
    with Vsftpd(tmp_path, cmds_denied="RNFR,RNTO") as server, connect(server.site()) as store:
        with pytest.raises(NeedsOperator) as caught:
            deliver(store, "a", b"x")
        assert "atomic: false" in caught.value.remedy
        store.discard(upload_to("a"))
        deliver(store, "a", b"x", in_place=True)
        store.remove_source(store.stat("a"), "token")
        assert server.site().files() == {}


def test_a_blind_upload_asks_nothing_else(server, store):
    server.commands.clear()
    deliver(store, "b", b"x", in_place=True, replace=True, blind=True, mode=0o600)
    assert server.commands == ["PASV", "STOR /b"]


@pytest.mark.parametrize("instead", [lambda _: None, hang_up], ids=["silence", "hang-up"])
@pytest.mark.parametrize(
    ("command", "code", "attempt", "error"),
    [
        ("STOR", "226", lambda store: deliver(store, "b", b"x"), Unreachable),
        ("STOR", "226", lambda store: deliver(store, "b", b"x", in_place=True), ReplyLost),
        ("RETR", "226", lambda store: fetch(store, ""), Unreachable),
        ("MLSD", "226", lambda store: fetch(store, ""), Unreachable),
        ("RNFR", "350", lambda store: deliver(store, "b", b"x"), Unreachable),
        ("RNTO", "250", lambda store: deliver(store, "b", b"x"), ReplyLost),
        ("DELE", "250", lambda store: store.unlink("a"), ReplyLost),
    ],
)
def test_a_missing_reply_is_never_success(server, command, code, attempt, error, instead):
    server.script[command] = answering(code, instead)
    with connect(server.site(), timeout="700ms") as store:
        with pytest.raises(Unreachable) as caught:
            attempt(store)
        assert type(caught.value) is error
        assert server.commands[-1].startswith(command)
        with pytest.raises(Unreachable, match="has ended"):
            store.ping()


def test_a_full_disk_fails_the_upload_with_its_cause(server, store):
    server.script["STOR"] = answering("226", lambda session: session.respond("452 Disk full."))
    with pytest.raises(TryLater, match="Disk full"):
        deliver(store, "b", b"x")
    store.discard(upload_to("b"))
    assert server.site().files() == {"a": b"theirs"}


def test_an_upload_refused_midway_is_not_continued_as_a_new_one(server, store):
    def refuse_midway(session, *_):
        session.respond("150 Go on.")
        session.ioloop.call_later(0.2, lambda: session.data_channel.close())
        session.respond("552 Quota exceeded.")

    server.script["STOR"] = refuse_midway
    with pytest.raises(TryLater, match="Quota exceeded"):
        store.stage(upload_to("b"), repeat(BIG, 4))
    assert sum(line.startswith("STOR") for line in server.commands) == 1


def test_the_server_sees_that_an_upload_was_broken_off(tmp_path):
    def failing():
        yield b"half"
        raise TryLater("the source broke")

    with Vsftpd(tmp_path, tls="none", delete_failed_uploads=True) as server:
        with connect(server.site()) as store:
            with pytest.raises(TryLater, match="source"):
                store.stage(upload_to("a", in_place=True), failing())
            wait_until(lambda: not os.listdir(tmp_path), "the server to drop the upload")
            deliver(store, "b", b"x")
        assert server.site().files() == {"b": b"x"}


def test_a_short_download_is_not_the_file(server, store):
    server.script["RETR"] = sending(b"the")
    with pytest.raises(TryLater, match="sent 3 bytes of a, which has 6"):
        fetch(store, "")


def test_a_file_that_the_server_removes_once_fetched_is_delivered(server, store):
    server.script["RETR"] = lambda _session, _path, carry_on: (carry_on(), server.site().take("a"))
    assert fetch(store, "") == {"a": b"theirs"}


def test_an_unreadable_file_is_not_a_missing_one(server, store):
    server.script["RETR"] = "550 Failed to open file."
    with pytest.raises(NeedsOperator, match="cannot read a") as caught:
        fetch(store, "")
    assert not isinstance(caught.value, NotFound)


@pytest.mark.parametrize("kind", ["vsftpd", "pyftpdlib"])
@pytest.mark.parametrize("mode", ["ab", "r+b"], ids=["appended", "rewritten"])
def test_a_source_that_changes_during_the_read(site_of, kind, mode):
    site = site_of(kind)
    site.put("a", BIG)
    os.utime(site.folder / "a", (1e9, 1e9))
    with connect(site) as store, closing(store.read(store.stat(site.path("a")))) as chunks:
        next(chunks)
        with (site.folder / "a").open(mode) as file:
            file.write(b"new")
        with pytest.raises(SourceChanged):
            list(chunks)
    site.take("a")


def test_a_denied_removal_leaves_the_file_under_its_name(server, store):
    entry = store.stat("a")
    server.script["DELE"] = DENIED
    with pytest.raises(NeedsOperator, match="Permission denied"):
        store.remove_source(entry, "token")
    assert server.site().files() == {"a": b"theirs"}
    server.script.clear()
    store.remove_source(entry, "token")
    assert server.site().files() == {}


def test_a_removal_cut_short_is_finished_by_the_next_client(server, store):
    entry = store.stat("a")
    server.script["DELE"] = hang_up
    with pytest.raises(ReplyLost):
        store.remove_source(entry, "token")
    server.script.clear()
    with connect(server.site()) as second:
        second.remove_source(entry, "token")
    assert server.site().files() == {}


def test_ping_finds_a_session_that_was_dropped_while_idle(tmp_path):
    dropped = threading.Event()
    server = Pyftpdlib(tmp_path, timeout=1, on_disconnect=lambda _: dropped.set())
    with server, connect(server.site()) as store:
        store.ping()
        assert dropped.wait(30)
        with pytest.raises(Unreachable):
            store.ping()


@pytest.mark.parametrize("server_class", [Vsftpd, Pyftpdlib])
def test_a_restart_ends_the_session_but_not_the_connection(tmp_path, server_class):
    with server_class(tmp_path) as server, connect(server.site()) as store:
        server.stop()
        server.start()
        with pytest.raises(Unreachable):
            store.ping()
        with connect(server.site()) as second:
            assert fetch(second, "") == {}


@pytest.mark.parametrize("direction", ["up", "down"])
def test_the_deadline_ends_a_transfer_with_a_frozen_server(tmp_path, direction):
    def after_the_freeze():
        server.freeze()
        yield from repeat(BIG, 4)

    with Vsftpd(tmp_path) as server, connect(server.site(), timeout="1s") as store:
        server.site().put("a", BIG)
        with pytest.raises(Unreachable, match="no answer for 1"):
            if direction == "up":
                store.stage(upload_to("b"), after_the_freeze())
            for _ in store.read(store.stat("a")):
                server.freeze()
        server.site().take("a")


def test_the_deadline_ends_a_greeting_that_goes_on_for_ever(tmp_path):
    def chatter():
        with suppress(OSError), listener.accept()[0] as peer:
            while True:
                peer.sendall(b"220-Welcome\r\n")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=chatter, daemon=True).start()
        options = {"type": "ftp", "host": "127.0.0.1", "port": str(listener.getsockname()[1])}
        with pytest.raises(Unreachable, match="no answer"):
            connect(FolderSite(tmp_path, options), timeout="200ms")


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("421 There are too many connections from your internet address.", TooManySessions),
        ("421 5 users (the maximum) are already logged in, sorry", TooManySessions),
        ("421 Service not available.", Unreachable),
        ("530 Not logged in, only one session from same IP address allowed.", TooManySessions),
        ("530 Too many failed connection attempts.", LoginRefused),
        ("530 Sorry, the maximum number of clients (2) are already connected.", TooManySessions),
        ("530 Too many failed logins.", LoginRefused),
        ("430 Invalid username or password.", LoginRefused),
        ("530-The password {} is wrong.\r\n530 Bye.", LoginRefused),
    ],
)
def test_a_busy_server_is_not_a_refused_login(server, reply, error):
    server.script["PASS"] = reply.format(server.password)
    with pytest.raises(error) as caught:
        connect(server.site())
    assert type(caught.value) is error
    assert server.password not in caught.value.cause
    assert "\n" not in caught.value.cause
