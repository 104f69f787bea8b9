"""SFTP servers that refuse, fail, hang or behave like mailboxes."""

import hashlib
import os
import random
import socket
import stat
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from filemover.backends.base import Upload, Vanished
from filemover.backends.sftp import bulk
from filemover.backends.sftp.protocol import Session
from filemover.errors import (
    NameTaken,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TryLater,
    Unreachable,
)
from tests.servers.openssh import OpenSsh
from tests.servers.site import tree

CONTENT = random.Random(2).randbytes(3_000_017)
BLIND = {"in_place": True, "replace": True, "blind": True}


class Partner:
    """A folder on a server, and a client that is logged in there."""

    def __init__(self, stack, site, server=None, **options):
        self.site, self.server = site, server
        self.store = stack.enter_context(closing(site.connection(**options).connect()))

    def upload(self, name="a", **options):
        return Upload(self.site.path(name), "token", None, None, **options)

    def deliver(self, content=CONTENT, name="a", **options):
        upload = self.upload(name, **options)
        self.store.stage(upload, iter([content]) if isinstance(content, bytes) else content)
        if not upload.in_place:
            self.store.publish(upload)

    def offer(self, content=CONTENT):
        self.site.put("a", content)
        (entry,) = self.store.list(self.site.root, False)
        return entry

    def read(self, entry):
        return b"".join(self.store.read(entry))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def partner(stack, site_of):
    return Partner(stack, site_of("sftp"))


@pytest.fixture
def partner_that(stack, tmp_path):
    def partner_that(*quirks, denies=None, config=(), **options):
        arguments = ("-P", denies) if denies else ()
        server = stack.enter_context(OpenSsh(*arguments, quirks=quirks, config=config))
        return Partner(stack, server.site(tmp_path), server, **options)

    return partner_that


@pytest.fixture
def requests(monkeypatch):
    """Record the name of each request that is sent, or of its extension."""
    sent, ask = [], Session.ask

    def spy(session, kind, *fields):
        sent.append(fields[0].decode().split("@")[0] if kind.name == "EXTENDED" else kind.name)
        return ask(session, kind, *fields)

    monkeypatch.setattr(Session, "ask", spy)
    return sent


def failure(kind, call, *arguments, **options):
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    assert type(caught.value) is kind
    return f"{caught.value.cause}; {caught.value.remedy}"


def breaking_source():
    yield CONTENT
    raise Unreachable("the source broke")


# Listing and names


def test_a_missing_folder_is_not_an_empty_one(partner):
    failure(NotFound, list, partner.store.list(partner.site.path("nowhere"), False))


def test_a_listing_that_is_denied_midway_is_not_an_empty_one(partner_that):
    partner = partner_that(denies="readdir")
    failure(NeedsOperator, list, partner.store.list(partner.site.root, False))


def test_a_long_listing_is_whole_and_leaves_out_links_and_pipes(partner):
    paths = {partner.site.path(str(number)) for number in range(1234)}
    for path in paths:
        partner.site.put(path, b"")
    os.symlink("1", partner.site.path("link"))
    os.mkfifo(partner.site.path("pipe"))
    assert sorted(each.path for each in partner.store.list(partner.site.root, False)) == sorted(
        paths
    )
    failure(NameTaken, partner.store.stat, partner.site.path("link"))


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "two\nlines", "back\\slash", "*"])
def test_any_name_goes_both_ways(partner, name):
    partner.deliver(b"x", name)
    assert partner.site.files() == {name: b"x"}
    (entry,) = partner.store.list(partner.site.root, False)
    assert (entry.path, partner.read(entry)) == (partner.site.path(name), b"x")


def test_names_are_in_the_servers_encoding(stack, site_of):
    partner = Partner(stack, site_of("sftp"), encoding="cp1252")
    partner.deliver(b"x", "café€")
    assert os.listdir(os.fsencode(partner.site.root)) == [b"caf\xe9\x80"]
    assert "`encoding`" in failure(NeedsOperator, partner.store.stat, partner.site.path("中"))
    (entry,) = partner.store.list(partner.site.root, False)
    assert entry.path == partner.site.path("café€")


def test_a_name_that_is_too_long_fails_with_the_cause(partner):
    assert "too long" in failure(NeedsOperator, partner.deliver, b"x", "n" * 256)


def test_relative_paths_start_at_the_login_folder(partner_that):
    partner = partner_that()
    partner.site.root = partner.site.connection().normalize("~/")
    partner.deliver(b"1", "top")
    partner.deliver(b"2", "new/deep/b")
    partner.store.sync_folders(["", "new/deep"])
    assert tree(partner.server.home) == {"top": b"1", "new/deep/b": b"2"}
    assert {each.path for each in partner.store.list("", False)} == {"top", "new"}


def test_a_file_where_a_folder_should_be_is_named(partner):
    partner.site.put("sub", b"theirs")
    assert "move away the file" in failure(NeedsOperator, partner.deliver, b"x", "sub/a")
    assert partner.site.files() == {"sub": b"theirs"}


# Writing


@pytest.mark.parametrize(
    ("quirk", "told"),
    [
        ("rejects_one_write", "quota"),
        ("disk_full", "disk is full"),
        ("fails_on_close", "cannot write"),
        ("fails_on_fsync", "cannot write"),
    ],
)
def test_any_failed_part_of_a_write_fails_the_upload(partner_that, quirk, told):
    partner = partner_that(quirk)
    for content in (CONTENT[:600_000], CONTENT):
        assert told in failure(TryLater, partner.deliver, content)
        partner.store.discard(partner.upload())
        assert partner.site.files() == {}
    assert told in failure(TryLater, partner.deliver, in_place=True)


def test_a_file_is_flushed_before_its_rename_and_its_folder_after(partner, requests):
    partner.deliver(b"x")
    partner.store.sync_folders([partner.site.root])
    assert " ".join(requests) == "OPEN WRITE fsync READ CLOSE LSTAT RENAME OPEN fsync CLOSE"


def test_a_small_file_is_verified_by_what_the_server_holds(partner_that):
    partner = partner_that("garbles_writes")
    upload = partner.upload()
    partner.store.stage(upload, iter([b"12345"]))
    assert upload.proof == ("read-back", hashlib.md5(b"1234?").hexdigest())


def test_a_folder_that_fails_to_flush_is_reported(partner_that):
    partner = partner_that("fails_on_fsync")
    assert "flush" in failure(TryLater, partner.store.sync_folders, [partner.site.root])


def test_the_mode_is_set_whatever_the_servers_umask(partner):
    partner.deliver(b"x", mode=0o666)
    assert stat.S_IMODE(os.stat(partner.site.path("a")).st_mode) == 0o666


def test_denied_attributes_and_flushes_never_fail_a_delivery(partner_that):
    quirks = ("denies_fsync", "denies_opening_with_attributes")
    partner = partner_that(*quirks, denies="setstat,fsetstat")
    partner.deliver(mode=0o640)
    partner.store.sync_folders([partner.site.root])
    assert partner.site.files() == {"a": CONTENT}


def test_writing_in_place_overwrites_only_when_asked(partner):
    partner.site.put("a", b"theirs")
    failure(NameTaken, partner.deliver, b"x", in_place=True)
    assert partner.site.files() == {"a": b"theirs"}
    partner.deliver(b"x", in_place=True, replace=True)
    assert partner.site.files() == {"a": b"x"}


def test_a_source_that_cannot_be_opened_leaves_the_final_name_alone(partner):
    missing = partner.store.read(partner.offer(b"old")._replace(path=partner.site.path("gone")))
    failure(NotFound, partner.deliver, missing, **BLIND)
    assert partner.site.files() == {"a": b"old"}


def test_one_client_can_copy_within_its_server(partner):
    partner.deliver(partner.store.read(partner.offer()), "b")
    assert partner.site.files() == {"a": CONTENT, "b": CONTENT}


def test_new_session_keys_do_not_disturb_a_transfer(partner_that):
    partner = partner_that(config=["RekeyLimit 500K"])
    partner.deliver()
    assert partner.read(partner.store.stat(partner.site.path("a"))) == CONTENT


@pytest.mark.parametrize(
    "cipher", ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr"]
)
def test_each_cipher_carries_every_length_and_renews_its_keys(partner_that, monkeypatch, cipher):
    monkeypatch.setattr(bulk.Packetizer, "REKEY_BYTES", 500_000)
    partner = partner_that(config=[f"Ciphers {cipher}"])
    files = {str(size): CONTENT[:size] for size in [*range(17), len(CONTENT)]}
    for name, content in files.items():
        partner.deliver(content, name)
    assert partner.site.files() == files
    transport = partner.store._session.link._transport
    assert transport.local_cipher == cipher
    assert transport.session_id != transport.H, "the keys should have been exchanged again"


def test_paramiko_loads_invoke_only_when_it_needs_it():
    script = """if True:
        import sys, filemover.backends.sftp, paramiko
        assert "invoke" not in sys.modules
        assert paramiko.SSHConfig.from_text("Match exec true\\n User x").lookup("a")["user"] == "x"
    """
    subprocess.run([sys.executable, "-c", script], stdin=subprocess.DEVNULL, check=True)


# Mailbox servers


def test_a_server_that_denies_renames_is_told_to_go_without(partner_that):
    partner = partner_that(denies="rename,posix-rename")
    for replace in (False, True):
        assert "`atomic: false`" in failure(NeedsOperator, partner.deliver, replace=replace)
    partner.store.discard(partner.upload())
    partner.deliver(in_place=True)
    assert partner.site.files() == {"a": CONTENT}
    partner.store.remove_source(partner.offer(), "token")
    assert partner.site.files() == {}


def test_a_server_that_takes_uploads_away_is_told_to_go_unverified(partner_that):
    partner = partner_that("takes_uploads_away")
    assert "atomic: false and verify: none" in failure(Vanished, partner.deliver)
    partner.deliver(**BLIND)
    assert tree(partner.server.home)["a"] == CONTENT


def test_a_mailbox_is_never_handed_half_a_file(partner_that):
    partner = partner_that("takes_uploads_away")
    assert "source broke" in failure(Unreachable, partner.deliver, breaking_source(), **BLIND)
    partner.deliver(b"next", "b", **BLIND)
    assert tree(partner.server.home) == {"b": b"next"}


def test_a_blind_upload_asks_for_nothing_else(partner, requests):
    partner.deliver(b"x", **BLIND)
    partner.store.discard(partner.upload(**BLIND))
    assert requests == ["OPEN", "WRITE", "CLOSE"]


def test_a_server_that_hides_its_files_keeps_them(partner_that):
    partner = partner_that(denies="stat,lstat,fstat")
    partner.site.put("a", b"theirs")
    assert "`if_exists: replace`" in failure(
        NeedsOperator, partner.store.stat, partner.site.path("a")
    )
    for in_place in (False, True):
        assert "`verify: none`" in failure(NeedsOperator, partner.deliver, in_place=in_place)
        partner.store.discard(partner.upload(in_place=in_place))
    assert partner.site.files() == {"a": b"theirs"}
    assert partner.read(partner.offer()) == CONTENT


def test_a_denied_read_back_names_the_other_checks(partner_that):
    partner = partner_that(denies="read")
    partner.deliver(b"x")
    assert partner.site.files() == {"a": b"x"}
    assert "`verify: size`" in failure(NeedsOperator, partner.read, partner.offer())


@pytest.mark.parametrize("denies", [None, "fstat"])
def test_a_file_removed_once_opened_is_read_whole(partner_that, denies):
    partner = partner_that("removes_on_open", "short_reads", denies=denies)
    for content in (CONTENT[:9000], CONTENT):
        assert partner.read(partner.offer(content)) == content
        assert partner.site.files() == {}


def test_a_newer_version_is_not_used_up_by_opening_it(partner_that):
    partner = partner_that("removes_on_open")
    entry = partner.offer(b"old")
    partner.site.put("a", b"newer")
    failure(SourceChanged, partner.read, entry)
    assert partner.site.files() == {"a": b"newer"}


# Other servers than OpenSSH


def test_a_server_without_extensions_is_never_made_to_delete_and_rename(partner_that, requests):
    partner = partner_that("no_extensions")
    partner.deliver()
    partner.store.sync_folders([partner.site.root])
    assert partner.read(partner.store.stat(partner.site.path("a"))) == CONTENT
    assert "`atomic: false`" in failure(NeedsOperator, partner.deliver, b"new", replace=True)
    assert partner.site.files()["a"] == CONTENT
    assert not {"REMOVE", "fsync", "limits", "posix-rename"} & set(requests)


def test_a_rename_that_would_overwrite_is_only_sent_to_replace(partner_that):
    partner = partner_that("no_extensions", "rename_overwrites")
    partner.site.put("a", b"theirs")
    failure(NameTaken, partner.deliver, b"ours")
    assert partner.site.files()["a"] == b"theirs"
    partner.deliver(b"ours", replace=True)
    assert partner.site.files() == {"a": b"ours"}


# Reading and removing


def test_a_server_that_refuses_only_lstat_gets_its_files(partner_that):
    partner = partner_that("no_extensions", denies="lstat")
    partner.deliver(b"new")
    assert partner.site.files() == {"a": b"new"}


def test_short_reads_give_the_whole_file(partner_that):
    partner = partner_that("short_reads")
    for size in (0, 4999, 5000, 5001, 10_000, 261_120, len(CONTENT)):
        entry = partner.offer(CONTENT[:size])
        assert partner.read(entry) == partner.read(entry._replace(size=None)) == CONTENT[:size]


def test_reading_asks_only_a_little_ahead(partner, requests):
    with closing(partner.store.read(partner.offer(CONTENT * 4))) as chunks:
        piece = next(chunks)
    assert len(piece) < requests.count("READ") * len(piece) <= 2 * 1024 * 1024


@pytest.mark.parametrize("denies", [None, "fstat", "stat,lstat,fstat"])
def test_a_file_that_grows_or_shrinks_while_it_is_read_is_noticed(partner_that, denies):
    partner = partner_that(denies=denies)
    for size in (len(CONTENT) + 1, len(CONTENT) - 1):
        chunks = partner.store.read(partner.offer())
        next(chunks)
        os.truncate(partner.site.path("a"), size)
        failure(SourceChanged, list, chunks)


def test_a_file_rewritten_at_the_same_size_while_it_is_read_is_noticed(partner):
    entry = partner.offer()
    chunks = partner.store.read(entry)
    next(chunks)
    os.utime(entry.path, (0, entry.mtime + 1))
    failure(SourceChanged, list, chunks)


@pytest.mark.parametrize("quirks", [[], ["removes_on_open"]], ids=str)
def test_an_open_file_that_is_called_empty_is_read(partner_that, quirks):
    partner = partner_that("calls_open_files_empty", *quirks)
    assert partner.read(partner.offer(b"12345")) == b"12345"


@pytest.mark.parametrize("quirk", ["lists_sizes_too_high", "states_sizes_too_high"])
def test_a_misstated_size_fails_with_both_sizes_unless_sizes_are_not_trusted(
    partner_that, stack, quirk
):
    partner = partner_that(quirk)
    told = failure(NeedsOperator, partner.read, partner.offer(b"12345"))
    assert "listed with 105 bytes, but has 5" in told and "`trust_size: false`" in told
    lenient = Partner(stack, partner.site, trust_size="false")
    old = lenient.offer(b"12345")
    assert (old.size, lenient.read(old)) == (None, b"12345")
    new = lenient.offer(b"123456")
    failure(SourceChanged, lenient.read, old)
    lenient.store.remove_source(new, "token")
    assert partner.site.files() == {}


def test_sizes_reach_past_four_gibibytes(partner):
    with open(partner.site.path("a"), "wb") as sparse:
        sparse.truncate(2**32 + 5)
    assert partner.store.stat(partner.site.path("a")).size == 2**32 + 5
    partner.site.take("a")


def test_a_denied_removal_leaves_the_source_under_its_name(partner_that):
    partner = partner_that(denies="remove")
    entry = partner.offer(b"x")
    assert "remove" in failure(NeedsOperator, partner.store.remove_source, entry, "token")
    partner.store.discard(partner.upload("never-made"))
    assert partner.site.files() == {"a": b"x"}


# Hangs and breaks


def test_a_frozen_server_ends_a_read(partner_that):
    partner = partner_that(timeout="2s")
    chunks = partner.store.read(partner.offer())
    next(chunks)
    partner.server.pause()
    assert "no progress for 2s" in failure(Unreachable, list, chunks)
    failure(Unreachable, partner.store.ping)


def test_a_frozen_server_ends_a_write(partner_that):
    partner = partner_that(timeout="2s")

    def freezing():
        yield CONTENT
        partner.server.pause()
        yield CONTENT

    failure(Unreachable, partner.deliver, freezing())
    assert "a" not in partner.site.files()


def test_a_write_to_a_full_socket_gives_up():
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        socket.create_connection(deaf.getsockname(), timeout=0.01) as connected,
        pytest.raises(BrokenPipeError),
    ):
        patient = bulk._Socket(connected, 0.1)
        while True:
            patient.send(CONTENT)


def test_a_subsystem_that_never_answers_ends_the_attempt(partner_that):
    failure(Unreachable, partner_that, "never_answers", timeout="1s")


def test_only_a_rename_that_went_out_is_in_doubt(partner_that):
    partner = partner_that("hangs_up_after_rename")
    failure(ReplyLost, partner.deliver, b"x")
    assert partner.site.files() == {"a": b"x"}
    failure(Unreachable, partner.store.publish, partner.upload())


def test_a_break_while_writing_in_place_is_in_doubt(partner_that):
    partner = partner_that()

    def crashing():
        yield CONTENT
        partner.server.stop()
        yield CONTENT

    failure(ReplyLost, partner.deliver, crashing(), in_place=True)


def test_a_garbled_reply_is_never_taken_for_content(partner_that):
    partner = partner_that("cuts_data_short")
    assert "not SFTP" in failure(Unreachable, partner.read, partner.offer(b"12345"))


def test_a_restart_ends_the_old_session_and_allows_a_new_one(stack, partner_that):
    partner = partner_that()
    partner.server.pause()
    partner.server.resume()
    partner.store.ping()
    partner.server.stop()
    failure(Unreachable, partner.store.ping)
    assert "refused" in failure(Unreachable, partner.site.connection().connect)
    partner.server.start()
    Partner(stack, partner.site).deliver(b"x")
    assert partner.site.files() == {"a": b"x"}
