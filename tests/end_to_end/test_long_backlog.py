"""A backlog that is long enough for a second process to join in."""

import hashlib
import os
import zipfile
from pathlib import Path

import pytest

from tests.servers.site import wait_until

pytestmark = pytest.mark.usefixtures("on_sqlite")

FILES = {str(number): str(number).encode() for number in range(12_000)}


@pytest.fixture
def backlog(project):
    # A second delivery would show as a second name.
    project.rule(to={"path": "out", "if_exists": "rename"}, remove_source=True, retries=3)
    for name, content in FILES.items():
        (project.folder / "in" / name).write_bytes(content)
    return project


def second_process(project, running):
    """Return the second process's folder in /proc, once both processes have claims."""
    assert len(os.sched_getaffinity(0)) > 1, "this test needs two cores"
    running.wait_for("delivered")
    wait_until(lambda: project.journal("SELECT COUNT(DISTINCT owner) FROM claims") == [(2,)])
    for status in Path("/proc").glob("[0-9]*/status"):
        if status.exists() and f"PPid:\t{running.process.pid}\n" in status.read_text():
            return status.parent
    raise AssertionError("it has ended already")


def has_ended(process):
    return not process.exists() or not (process / "cmdline").read_bytes()


def test_its_files_are_in_the_log_and_the_counts(backlog):
    once = backlog.start("once")
    second_process(backlog, once)
    assert once.process.wait() == 0
    assert once.log.count(" delivered id=") == len(FILES)
    assert f"finished delivered={len(FILES)}" in once.log
    assert (backlog.tree("out"), backlog.tree("in")) == (FILES, {})


def test_the_first_process_takes_over_from_a_killed_second(backlog):
    once = backlog.start("once")
    os.kill(int(second_process(backlog, once).name), 9)
    assert once.process.wait() == 0
    assert (backlog.tree("out"), backlog.tree("in")) == (FILES, {})


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_it_ends_with_the_first_process(backlog, end):
    service = backlog.start()
    second = second_process(backlog, service)
    getattr(service, end)()
    wait_until(lambda: has_ended(second))
    assert os.listdir(backlog.folder / "in"), "it went on alone"
    backlog.once()
    assert (backlog.tree("out"), backlog.tree("in")) == (FILES, {})


def test_it_sends_again_what_the_first_process_would(project):
    files = dict(list(FILES.items())[:5000])
    project.rule(duplicates="skip")
    for name, content in files.items():
        (project.folder / "in" / name).write_bytes(content)
    project.once()
    (project.folder / "out").rename(project.folder / "taken")
    project.once("--again")
    assert project.tree("out") == files


def test_a_bundle_whose_files_are_read_ahead_has_each_with_its_md5(backlog):
    files = FILES | {"5000": b"large" * 10_000}
    backlog.put("in/5000", files["5000"])
    backlog.rule(steps=[{"bundle": "all.zip"}], remove_source=True, schedule="manual")
    backlog.once()
    with zipfile.ZipFile(backlog.folder / "out/all.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
    md5s = dict(backlog.journal("SELECT name, md5 FROM bundle_entries"))
    assert md5s == {name.encode(): hashlib.md5(it).hexdigest() for name, it in files.items()}
    assert backlog.tree("in") == {}
