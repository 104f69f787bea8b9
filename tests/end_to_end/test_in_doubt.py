"""A crash or a cut session leaves in doubt only what was in flight."""

import os

import pytest

from tests.end_to_end.forked_commands import (
    consume,
    held,
    history,
    kill_once,
    numbered,
    once,
    put_all,
    run,
    states,
)
from tests.servers.relay import Relay
from tests.servers.site import FolderSite

FILES = numbered(20)


def in_doubt(project):
    return {each["file"] for each in history(project, "--state", "in_doubt")}


def push(project, site, options=None, **keys):
    """Write a rule that moves `in` to the site's `out` through one session."""
    options = site.options and (options or site.options) | {"max_connections": 1}
    to = {"path": site.location("far", "out"), **keys}
    project.rule({"far": FolderSite(site.folder, options)}, to=to, remove_source=True)


def assert_each_arrived_once(site, taken):
    rest = consume(site)
    assert not taken.keys() & rest.keys()
    assert taken | rest == FILES


@pytest.mark.parametrize(
    ("kind", "moment", "operation", "number", "most"),
    [
        ("local", "after", "publish", 10, 1),
        ("local", "before", "publish", 10, 0),
        ("local", "before", "sync_folders", 1, 0),
        ("sftp", "after", "publish", 10, 1),
    ],
)
def test_a_kill_leaves_in_doubt_only_the_rename_in_flight(
    project, site_of, kind, moment, operation, number, most
):
    site = site_of(kind)
    push(project, site)
    put_all(project, "in", FILES)
    kill_once(project, moment, operation, number)
    taken = consume(site)
    assert len(taken) >= 9
    once(project, status=None)
    doubts = in_doubt(project)
    assert len(doubts) <= most
    assert set(project.tree("in")) == doubts
    assert_each_arrived_once(site, taken)


def test_a_kill_during_the_recovery_adds_at_most_one_doubt(project):
    project.rule(remove_source=True)
    put_all(project, "in", FILES)
    taken = {}
    for _ in range(2):
        kill_once(project, "after", "publish", 6)
        taken |= consume(project)
    once(project, status=None)
    assert len(in_doubt(project)) <= 2
    assert_each_arrived_once(project, taken)


def test_a_kill_among_markers_leaves_at_most_one_doubt(project):
    project.rule(to={"path": "out", "marker": "{name}.done"}, remove_source=True)
    put_all(project, "in", FILES)
    kill_once(project, "after", "publish", len(FILES) + 10)
    taken = consume(project)
    once(project, status=None)
    assert len(in_doubt(project)) <= 1
    rest = consume(project)
    assert not taken.keys() & rest.keys()
    assert len(taken | rest) == 2 * len(FILES)


@pytest.mark.parametrize("kind", ["sftp", "pyftpdlib"])
def test_a_cut_session_puts_no_confirmed_rename_in_doubt(project, site_of, kind):
    site = site_of(kind)
    put_all(project, "in", FILES)
    with Relay(site) as relay:
        push(project, site, relay.options)
        with held(project, "after", "publish", 10):
            relay.cut()
        taken = consume(site)
        assert len(taken) == 10
        relay.go_on()
        once(project, status=None)
        assert not in_doubt(project) & taken.keys()
    assert len(in_doubt(project)) <= 1
    assert_each_arrived_once(site, taken)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [("local", {}), ("sftp", {}), ("local", {"steps": "gzip"}), ("local", {"verify": "size"})],
    ids=["local", "sftp", "gzip", "by-size"],
)
def test_whole_files_written_in_place_count_as_delivered(project, site_of, kind, keys):
    site = site_of(kind)
    push(project, site, atomic=False, if_exists="rename", **keys)
    put_all(project, "in", FILES)
    kill_once(project, "after", "stage", 10)
    once(project)
    assert (len(site.files()), project.tree("in")) == (len(FILES), {})


def test_a_kill_among_writes_in_place_leaves_one_doubt_despite_a_consumer(project):
    project.rule(to={"path": "out", "atomic": False}, remove_source=True)
    put_all(project, "in", FILES)
    kill_once(project, "after", "stage", 10)
    taken = consume(project)
    once(project, status=None)
    assert len(in_doubt(project)) <= 1
    assert_each_arrived_once(project, taken)


def break_an_upload_in_place(project, content, remains):
    project.rule(to={"path": "out", "atomic": False}, remove_source=True)
    project.put("in/a.bin", content)
    kill_once(project, "after", "stage")
    (project.folder / "out/a.bin").write_bytes(remains)
    once(project, status=None)
    if in_doubt(project):
        run(project, "retry", history(project)[0]["id"], status=None)


@pytest.mark.parametrize(("size", "written"), [(100_000, 5000), (2000, 1), (40_000, 32_767)])
def test_a_short_fragment_of_our_own_is_replaced(project, size, written):
    content = os.urandom(size)
    break_an_upload_in_place(project, content, content[:written])
    assert (project.tree("out"), project.tree("in")) == ({"a.bin": content}, {})


@pytest.mark.parametrize("theirs", [b"ours, or not", b"x" * 5000], ids=["short", "same-size"])
def test_their_file_is_taken_neither_for_our_fragment_nor_for_our_copy(project, theirs):
    content = b"ours," * 1000
    break_an_upload_in_place(project, content, theirs)
    assert (project.tree("out"), project.tree("in")) == ({"a.bin": theirs}, {"a.bin": content})


@pytest.mark.parametrize("is_taken", [True, False], ids=["taken", "still-there"])
@pytest.mark.parametrize(("atomic", "operation"), [(True, "publish"), (False, "stage")])
def test_if_in_doubt_resend_needs_no_operator(project, atomic, operation, is_taken):
    to = {"path": "out", "if_in_doubt": "resend", "if_exists": "rename", "atomic": atomic}
    project.rule(to=to, remove_source=True)
    project.put("in/a.csv", b"a")
    kill_once(project, "after", operation)
    if is_taken:
        consume(project)
    once(project)
    assert (project.tree("out"), project.tree("in")) == ({"a.csv": b"a"}, {})


def test_if_in_doubt_resend_is_for_its_own_destination_only(project):
    relaxed = {"path": "copies", "if_in_doubt": "resend"}
    project.rule(to=[relaxed, {"path": "out", "publish_last": True}], remove_source=True)
    project.put("in/a.csv", b"a")
    kill_once(project, "after", "publish", 2)
    assert consume(project) == consume(project, "copies") == {"a.csv": b"a"}
    once(project, status=1)
    assert (project.tree("out"), states(project)) == ({}, {"a.csv": "in_doubt"})


def test_if_in_doubt_resend_repeats_no_command(project):
    project.rule(to={"path": "out", "if_in_doubt": "resend"}, after="sh -c 'echo ran >> runs'")
    project.put("in/a.csv", b"a")
    kill_once(project, "after", "command")
    once(project, status=1)
    assert (project.folder / "runs").read_text() == "ran\n"
    assert states(project) == {"a.csv": "in_doubt"}


def test_if_in_doubt_resend_also_frees_a_file_that_is_already_held(project):
    project.rule(remove_source=True)
    project.put("in/a.csv", b"a")
    kill_once(project, "after", "publish")
    consume(project)
    once(project, status=1)
    project.rule(to={"path": "out", "if_in_doubt": "resend"}, remove_source=True)
    once(project)
    assert (project.tree("out"), project.tree("in")) == ({"a.csv": b"a"}, {})
