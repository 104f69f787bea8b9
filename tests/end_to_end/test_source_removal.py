"""No removal or clean-up destroys content that exists nowhere else."""

import gzip
import os
import time

import pytest

from tests.end_to_end.failure_mailbox import Mailbox
from tests.end_to_end.forked_commands import (
    Clock,
    consume,
    events,
    held,
    history,
    kill_once,
    once,
    put_all,
    put_dated,
    run,
    service,
    started,
)
from tests.end_to_end.passes import CONTENT, zipped
from tests.servers.relay import Relay
from tests.servers.site import FolderSite, wait_until

SERVES_ONCE = ("removes_on_open", "no_extensions")


def let_time_pass(project, clock, until):
    """Run the service on a clock that gains ten seconds at each look."""

    def has_come():
        clock.advance(10)
        time.sleep(0.03)
        return until(running.log)

    with service(project, clock) as running:
        wait_until(has_come, "the service", 15)


def fetch_with_the_default_settle(project, site, **keys):
    source, to = site.location("far", "in"), "out"
    project.rule({"far": site}, source=source, to=to, settle=None, schedule="100ms", **keys)


@pytest.mark.parametrize(
    ("kind", "keys"), [("sftp", {"archive": True}), ("pyftpdlib", {"remove_source": True})]
)
def test_an_upload_that_pauses_for_longer_than_settle_survives(project, site_of, kind, keys):
    site, clock = site_of(kind), Clock()
    site.put("in/a.bin", b"")
    with Mailbox(project) as mail, open(site.folder / "in/a.bin", "wb", buffering=0) as upload:
        fetch_with_the_default_settle(project, site, **keys, **mail.rule_keys)
        upload.write(CONTENT[:127_000])
        let_time_pass(project, clock, until=lambda log: events(log, "delivered"))
        upload.write(CONTENT[127_000:])
        assert site.files().get("in/a.bin") == CONTENT
        let_time_pass(project, clock, until=lambda log: events(log, "delivered"))
        assert project.tree("out") == {"a.bin": CONTENT}
        clock.advance(16 * 60)
        once(project, clock=clock, status=None)
    assert "in/a.bin" not in site.files()
    assert "archive" not in keys or CONTENT in site.files().values()
    assert "a.bin" in mail.text and "partial" in mail.text


def test_the_same_bytes_uploaded_again_before_the_removal_are_delivered_again(project, site_of):
    site, clock = site_of("sftp"), Clock()
    fetch_with_the_default_settle(project, site, remove_source=True)
    for age in (120, 60):
        put_dated(site, "in/order.txt", b"as usual", time.time() - age)
        let_time_pass(project, clock, until=lambda log: events(log, "delivered"))
        assert (consume(project), list(site.files())) == (
            {"order.txt": b"as usual"},
            ["in/order.txt"],
        )


def test_the_rest_of_a_paused_upload_clears_nothing_away_and_leaves_the_report(project, site_of):
    site, clock = site_of("pyftpdlib"), Clock()
    put_all(site, "in", {"a.csv": b"whole", "b.csv": b"first half"})
    keys = {"to": {"path": "out", "clear": True}, "report": "last.csv", "schedule": "manual"}
    source = site.location("far", "in")
    project.rule({"far": site}, source=source, settle=None, remove_source=True, **keys)

    def pass_that_settles():
        with started(project, "once", prepare=clock.install) as running:
            running.wait_for("waiting")
            running.kill()
        clock.advance(60)
        once(project, clock=clock)

    pass_that_settles()
    site.put("in/b.csv", b"first half, and the rest")
    pass_that_settles()
    clock.advance(20 * 60)
    once(project, clock=clock)
    assert project.tree("out") == {"a.csv": b"whole", "b.csv": b"first half, and the rest"}
    assert site.files() == {} and b"b.csv" in project.files()["last.csv"]


def test_an_upload_to_a_server_in_another_time_zone_is_not_taken_for_old(project, site_of):
    site, clock = site_of("pyftpdlib"), Clock()
    site.put("in/.keep", b"")
    fetch_with_the_default_settle(project, site, remove_source=True)
    once(project)
    put_dated(site, "in/a.csv", b"paused", time.time() - 7 * 3600)
    let_time_pass(project, clock, until=lambda log: events(log, "delivered"))
    assert "in/a.csv" in site.files()


def test_a_finished_upload_is_delivered_once_and_removed_in_the_end(project, site_of):
    site, clock = site_of("sftp"), Clock()
    site.put("in/a.csv", b"a")
    with Mailbox(project) as mail:
        fetch_with_the_default_settle(project, site, remove_source=True, **mail.rule_keys)
        let_time_pass(project, clock, until=lambda log: events(log, "delivered"))
        project.take("out/a.csv")
        once(project, clock=clock, status=0)
        clock.advance(16 * 60)
        once(project, clock=clock)
    assert (site.files(), project.tree("out"), mail.text) == ({}, {}, "")


def changed_at(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


LARGE = CONTENT * 12
REPLACEMENTS = {
    "small": ("sftp", b"pay 100", b"pay 900"),
    "one-byte": ("sftp", CONTENT[:50_000], changed_at(CONTENT[:50_000], 23_456)),
    "large-trailer": ("sftp", LARGE, changed_at(LARGE, len(LARGE) - 1)),
    "ftp": ("vsftpd", b"pay 100", b"pay 900"),
}


@pytest.mark.parametrize("case", REPLACEMENTS)
def test_a_replacement_of_the_same_size_and_time_is_not_deleted_unread(project, site_of, case):
    kind, old, new = REPLACEMENTS[case]
    site, mtime = site_of(kind), int(time.time()) - 5
    put_dated(site, "in/a.bin", old, mtime)
    to = {"path": "out", "if_exists": "rename"}
    project.rule({"far": site}, source=site.location("far", "in"), to=to, remove_source=True)
    with held(project, "after", "publish"):
        put_dated(site, "new", new, mtime)
        os.replace(site.folder / "new", site.folder / "in/a.bin")
    once(project)
    delivered = project.tree("out")
    assert set(delivered) == {"a.bin", "a_1.bin"}
    assert (delivered["a.bin"] == old, delivered["a_1.bin"] == new) == (True, True)
    assert site.files() == {}


@pytest.fixture
def slow_download(project, serve):
    """Yield a relay that stalls a download from a server that serves each file only once."""
    _, site = serve(quirks=SERVES_ONCE)
    site.put("a.bin", LARGE)
    with Relay(site) as relay:
        far = FolderSite(site.folder, relay.options)
        project.rule({"far": far}, source=far.location("far"), remove_source=True)
        relay.hold_at("down", 300_000)
        yield relay


@pytest.mark.parametrize("command", ["once", "run"])
def test_a_stop_lets_the_download_of_an_only_copy_finish(project, slow_download, command):
    with started(project, command) as running:
        assert slow_download.is_holding.wait(30)
        running.process.terminate()
        time.sleep(0.3)
        slow_download.go_on()
        running.finish()
    once(project)
    assert project.tree("out").get("a.bin") == LARGE, running.log


@pytest.mark.parametrize("cut", ["process", "link"])
def test_a_download_of_an_only_copy_that_is_cut_off_is_reported(project, slow_download, cut):
    with started(project, "once") as running:
        assert slow_download.is_holding.wait(30)
        if cut == "process":
            running.kill()
        slow_download.cut()
        running.finish()
    slow_download.go_on()
    log = running.log + once(project, status=None)
    assert [(each["file"], each["state"]) for each in history(project)] == [("a.bin", "vanished")]
    assert "a.bin" in events(log, "vanished")[0]


@pytest.mark.parametrize(
    ("arguments", "quirk", "size"),
    [
        ([], "fails_on_close", 2000),
        (["-P", "rename,posix-rename"], None, 2000),
        ([], "disk_full", len(CONTENT)),
    ],
    ids=["full", "no-rename", "full-midway"],
)
def test_an_only_copy_is_kept_until_it_is_delivered(project, serve, arguments, quirk, size):
    _, source = serve(quirks=SERVES_ONCE)
    server, site = serve(*arguments, quirks=[quirk] if quirk else [])
    source.put("a.bin", CONTENT[:size])
    sites = {"source": source, "far": site}
    project.rule(sites, source=source.location("source"), to=site.location("far"))
    for _ in range(2):
        once(project, status=1)
    server.stop()
    server.arguments = server.quirks = ()
    server.start()
    once(project)
    assert site.files() == {"a.bin": CONTENT[:size]}
    assert CONTENT[:size] not in project.tree(".filemover").values()


@pytest.mark.parametrize(("moment", "operation"), [("after", "stage"), ("before", "sync")])
def test_the_clean_up_after_a_crash_keeps_an_only_copy(project, serve, moment, operation):
    _, source = serve(quirks=SERVES_ONCE)
    source.put("a.csv", b"monday")
    project.rule({"source": source}, source=source.location("source"))
    kill_once(project, moment, operation)
    once(project, status=None)
    assert project.tree("out") == {"a.csv": b"monday"}


DAMAGED = gzip.compress(CONTENT)[:-20]
LAST_GOOD = {"monday.csv": b"monday"}


@pytest.mark.parametrize(
    ("name", "content", "keys", "own_steps"),
    [
        ("a.gz", DAMAGED, {"steps": "gunzip"}, []),
        ("a.gz", DAMAGED, {"quarantine": "bad"}, ["gunzip"]),
        ("a.csv", b"a", {"steps": {"pipe": ["sh", "-c", "cat; exit 3"]}}, []),
        ("a.zip", zipped({"a": b"sound", "b": b"hurt"}).replace(b"hurt", b"HURT"), {}, ["unzip"]),
    ],
    ids=["gzip", "quarantined", "pipe", "second-member"],
)
def test_a_run_that_delivers_nothing_clears_nothing(project, name, content, keys, own_steps):
    to = {"path": "out", "clear": True, "steps": own_steps}
    project.rule(to=to, schedule="manual", **keys)
    put_all(project, "out", LAST_GOOD)
    project.put(f"in/{name}", content)
    once(project, status=1)
    assert project.tree("out") == LAST_GOOD


def test_a_copy_that_fails_its_verification_clears_nothing(project, serve):
    _, site = serve(quirks=["garbles_writes"])
    to = {"path": site.location("far", "out"), "clear": True}
    project.rule({"far": site}, to=to, schedule="manual")
    put_all(site, "out", LAST_GOOD)
    project.put("in/tuesday.csv", b"tuesday")
    once(project, status=1)
    assert site.files() == {"out/monday.csv": b"monday"}


@pytest.mark.parametrize("atomic", [True, False])
def test_a_sound_file_beside_a_damaged_one_clears_and_replaces(project, atomic):
    to = {"path": "out", "clear": True, "atomic": atomic}
    project.rule(steps="gunzip", to=to, schedule="manual")
    put_all(project, "out", LAST_GOOD | {"b.csv": b"old"})
    put_all(project, "in", {"a.csv.gz": DAMAGED, "b.csv.gz": gzip.compress(b"new")})
    once(project, status=1)
    assert project.tree("out") == {"b.csv": b"new"}


def test_an_only_copy_outlasts_a_skip(project, serve):
    _, source = serve(quirks=SERVES_ONCE)
    _, site = serve("-P", "rename,posix-rename")
    source.put("a.csv", b"monday")
    sites = {"source": source, "far": site}
    project.rule(sites, source=source.location("source"), to=site.location("far"))
    once(project, status=1)
    run(project, "skip", "--rule", "job")
    project.rule(sites, source=source.location("source"))
    once(project)
    run(project, "retry", history(project)[0]["id"])
    assert project.tree("out") == {"a.csv": b"monday"}


def test_an_only_copy_in_doubt_can_be_sent_again(project, serve):
    _, source = serve(quirks=SERVES_ONCE)
    source.put("a.csv", b"monday")
    project.rule({"source": source}, source=source.location("source"))
    kill_once(project, "after", "publish")
    project.take("out/a.csv")
    once(project, status=1)
    run(project, "retry", "--in-doubt", "--rule", "job")
    assert project.tree("out") == {"a.csv": b"monday"}


def test_a_large_only_copy_is_taken_back_from_a_destination_that_refuses_it(project, serve):
    _, site = serve(quirks=SERVES_ONCE)
    content = CONTENT * 70
    site.put("big.bin", content)
    project.rule({"far": site}, source=site.location("far"))
    with held(project, "before", "publish"):
        project.put("out/big.bin", b"theirs")
    assert site.files() == {} and list(project.tree("out")) == ["big.bin"]
    project.take("out/big.bin")
    once(project)
    assert project.tree("out") == {"big.bin": content}


def test_an_only_copy_outlasts_a_command_that_fails_on_a_steps_output(project, serve):
    _, site = serve(quirks=SERVES_ONCE)
    site.put("a.csv", b"a")
    after = ["sh", "-c", 'cp "$FILEMOVER_PATH" loaded/']
    project.rule({"far": site}, source=site.location("far"), to=None, steps="gzip", after=after)
    once(project, status=1)
    (project.folder / "loaded").mkdir()
    once(project)
    assert gzip.decompress(project.tree("loaded")["a.csv.gz"]) == b"a"
