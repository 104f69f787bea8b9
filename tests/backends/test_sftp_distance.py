"""What saves round trips to a distant SFTP server, and the servers that do not play along."""

import hashlib
import math
import random
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from filemover.backends.base import StartOver, Upload
from filemover.backends.sftp import channels, folders, window
from filemover.errors import TryLater, Unreachable
from tests.backends.client_calls import connect, fetch
from tests.end_to_end.passes import Pass, route, write_rules
from tests.servers.openssh import OpenSsh
from tests.servers.sftp_partners import PARTNERS, open_partner

LARGE = random.Random(3).randbytes(24 * 2**20 + 17)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site_that(stack, tmp_path):
    def site_that(*quirks, config=(), **options):
        server = stack.enter_context(OpenSsh(quirks=quirks, config=config))
        site = server.site(tmp_path / "far", **options)
        site.server = server
        return site

    return site_that


def fill(site, **counts):
    """Make folders with so many files each, and return their paths."""
    for name, count in counts.items():
        for number in range(count):
            site.put(f"{name}/{number}", b"")
    return [site.path(name) for name in counts]


# Folders


@pytest.mark.parametrize("kind", PARTNERS)
def test_folders_listed_together_are_as_if_listed_alone(servers, tmp_path_factory, kind):
    site = open_partner(kind, servers, tmp_path_factory.mktemp("site"))
    paths = fill(site, a=1, b=230, missing=0, **{"a/below": 2})
    with connect(site) as store:
        together = store.list_together(paths)
        paths.remove(site.path("missing"))
        assert {path: sorted(each, key=str) for path, each in together.items()} == {
            path: sorted(store.list(path, True), key=str) for path in paths
        }


def test_folders_too_large_to_hold_are_left_out_whole(site_of, monkeypatch):
    monkeypatch.setattr(folders, "_MOST_ENTRIES_HELD", 150)
    monkeypatch.setattr(folders, "_PAGES_OF_ONE_FOLDER", 1)
    site = site_of("sftp")
    paths = fill(site, a=120, b=120)
    with connect(site) as store:
        assert [len(each) for each in store.list_together(paths).values()] == [120]


@pytest.mark.parametrize("quirk", ["keeps_one_folder_open", "has_two_handles"])
def test_a_server_with_few_handles_is_still_scanned_whole(project, site_that, quirk):
    site = site_that(quirk)
    fill(site, a=1, b=2, c=3, d=1)
    write_rules(project, {"far": site}, job=route(site.location("far"), "out", recursive=True))
    Pass(project)
    assert project.tree("out") == site.files()


def test_a_folder_that_fails_among_others_is_reported(project, site_that):
    site = site_that("fails_second_page")
    fill(site, a=1, broken=1, c=1)
    write_rules(project, {"far": site}, job=route(site.location("far"), "out", recursive=True))
    assert f"cannot list {site.path('broken')}" in Pass(project, failing=["job"]).log
    assert {"a/0", "c/0"} <= project.tree("out").keys()


# Small files


def test_small_files_are_staged_in_two_round_trips(site_of, monkeypatch):
    site, sends = site_of("sftp"), []
    contents = [(Upload(site.path(str(n)), str(n), mtime=1e9), b"x" * n) for n in range(20)]
    with connect(site) as store:
        link = store._session.link
        monkeypatch.setattr(link, "send", lambda it, send=link.send: (sends.append(it), send(it)))
        store.stage_together(contents)
        assert len(list(filter(None, sends))) == 2
        for upload, content in contents:
            assert (upload.proof.md5, upload.has_mtime) == (hashlib.md5(content).hexdigest(), True)
            store.publish(upload)
    assert site.files() == {str(n): b"x" * n for n in range(20)}


@pytest.mark.parametrize("bad", [[b"refuse", b"garble"], [b"hang up"]], ids=["spoilt", "cut"])
def test_a_bad_write_among_small_files_publishes_nothing_wrong(project, site_that, bad):
    site = site_that("spoils_marked_writes", max_connections="1")
    good = {f"{'below/' * (n > 8)}{n}": b"%d" % n for n in range(12)}
    files = good | {f"5-{n}": content for n, content in enumerate(bad)}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    rule = route("in", site.location("far"), recursive=True, remove_source=True)
    write_rules(project, {"far": site}, job=rule)
    first = Pass(project, failing=["job"])
    assert site.files().items() <= good.items()
    assert site.files() == good or bad == [b"hang up"]
    assert site.files() | project.tree("in") == files
    site.server.stop()
    site.server.quirks = ()
    site.server.start()
    second = Pass(project)
    assert (site.files(), project.tree("in")) == (files, {})
    assert (first.log + second.log).count("verified=read-back") == len(files)


# Large files


@pytest.mark.parametrize(
    ("round_trip", "rate", "steps"),
    [(0.08, 1e9, 6), (0.08, 2e6, 1), (0.08, 20e6, 2), (0.0003, 1e9, 1), (math.inf, 1e9, 1)],
    ids=["far", "thin", "between", "near", "unmeasured"],
)
def test_the_window_grows_only_with_distance(monkeypatch, round_trip, rate, steps):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(window, "time", clock)
    now = 0.0
    measured = window.Window(round_trip)
    for _ in range(5000):
        now += max(2**15 / rate, min(round_trip, 1) * 2**15 / (measured.steps * window.STEP))
        measured.note(2**15)
    assert measured.steps == steps


@pytest.fixture
def far(monkeypatch):
    """Have every link count as a long one."""
    monkeypatch.setattr(window.Window, "note", lambda it, _: setattr(it, "steps", 6))
    monkeypatch.setattr(channels, "_paused_until", {})


def large_upload(site, **options):
    options = {"size": len(LARGE), "may_start_over": True, "wants_md5": True} | options
    return Upload(site.path("large"), "token", **options)


def count_channels(site):
    return site.server.log.count("Starting session")


@pytest.mark.usefixtures("far")
def test_a_spread_upload_is_whole_and_ends_no_channel(site_that):
    site = site_that()
    with connect(site) as store:
        store.stage(large_upload(site, size=None), iter([LARGE]))
        store.stage(upload := large_upload(site), iter([LARGE]))
        store.publish(upload)
        assert fetch(store, site.root) == {upload.path: LARGE}
        assert (count_channels(site), site.server.logins()) == (6, 1)
        assert "Close session" not in site.server.log
        for each in store._channels._others:
            each.close()
        store.stage(upload := large_upload(site), iter([LARGE]))
        assert upload.handle == channels.WAS_SPREAD, "channels that ended should be opened anew"


@pytest.mark.usefixtures("far")
def test_further_channels_leave_room_for_md5sum(site_that):
    site = site_that(config=["MaxSessions 4"], md5sum="true")
    with connect(site) as store:
        store.stage(upload := large_upload(site), iter([LARGE]))
    assert upload.handle == channels.WAS_SPREAD
    assert upload.proof == ("server-md5", hashlib.md5(LARGE).hexdigest())


@pytest.mark.usefixtures("far")
@pytest.mark.parametrize(
    ("server", "upload", "expected"),
    [
        ({"config": ["MaxSessions 1"]}, {}, 1),
        ({"config": ["MaxSessions 3"]}, {}, 3),
        ({"max_connections": "1"}, {}, 1),
        ({}, {"may_start_over": False}, 1),
        ({}, {"wants_md5": False}, 1),
        ({}, {"mode": 0o444}, 1),
    ],
    ids=["one-channel", "three-channels", "one-session", "streamed", "no-md5", "read-only"],
)
def test_an_upload_takes_only_the_channels_that_it_may(site_that, server, upload, expected):
    site = site_that(**server)
    with connect(site) as store:
        store.stage(upload := large_upload(site, **upload), iter([LARGE]))
        store.publish(upload)
    assert (site.files() == {"large": LARGE}, count_channels(site)) == (True, expected)


@pytest.mark.usefixtures("far")
def test_a_server_that_writes_only_in_order_gets_the_file_again(site_that):
    site = site_that("writes_only_in_order")
    with connect(site) as store:
        with pytest.raises(StartOver):
            store.stage(large_upload(site), iter([LARGE]))
        store.discard(large_upload(site))
        store.stage(upload := large_upload(site), iter([LARGE]))
        store.publish(upload)
    assert site.files() == {"large": LARGE}


@pytest.mark.usefixtures("far")
def test_a_copy_that_was_spread_and_damaged_is_sent_again_in_order(site_that):
    site = site_that("keeps_only_the_creators_writes")
    with connect(site) as store:
        store.stage(upload := large_upload(site), iter([LARGE]))
        assert LARGE not in site.files().values()
        store.discard(upload)
        store.stage(upload := large_upload(site), iter([LARGE]))
        store.publish(upload)
    assert site.files() == {"large": LARGE}


@pytest.mark.usefixtures("far")
def test_a_full_disk_is_not_blamed_on_the_channels(site_that):
    site = site_that("disk_full")
    with connect(site) as store, pytest.raises(TryLater, match="disk is full"):
        store.stage(large_upload(site), iter([LARGE]))
    assert (count_channels(site), channels._paused_until) == (6, {})


@pytest.mark.usefixtures("far")
def test_a_resume_point_lies_before_every_hole(site_that):
    site, remembered = site_that("hangs_up_at_sixteen_mebibytes"), []
    upload = large_upload(site, resumable=True, remember=lambda it: remembered.append(it.handle))
    with connect(site) as store, pytest.raises(Unreachable):
        store.stage(upload, iter([LARGE]))
    site.server.stop()
    [staged] = site.files().values()
    assert not LARGE.startswith(staged), "the break should have left a hole"
    site.server.quirks = ()
    site.server.start()
    with connect(site) as store:
        upload = large_upload(site, handle=remembered[-1])
        upload.offset = store.resume_point(upload, len(LARGE))
        assert 0 < upload.offset <= 16 * 2**20
        store.stage(upload, iter([LARGE[upload.offset :]]))
        assert store.resume_point(upload, len(LARGE)) == len(LARGE)
        store.publish(upload)
    assert site.files() == {"large": LARGE}
