"""The job log's file: its mode, its rotation, and failures that must not stop the work."""

import os
import shutil
from datetime import UTC
from pathlib import Path

import pytest

from filemover.system import joblog


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(joblog, "_sink", joblog._Sink())
    umask = os.umask(0o022)
    joblog.configure(tmp_path / "logs/job.log", "text", UTC)
    yield tmp_path / "logs/job.log"
    joblog.configure(None, "text", UTC)
    os.umask(umask)


def events(path):
    return [line.split()[3] for line in path.read_text().splitlines()]


def test_a_rotated_file_is_made_again_and_closed_to_others(path):
    joblog.Log().info("first")
    rotated = path.rename(path.with_suffix(".1"))
    joblog.Log().info_for_each("second", [{}, {}])
    assert (events(rotated), events(path)) == (["first"], ["second", "second"])
    assert [each.stat().st_mode & 0o777 for each in (rotated, path)] == [0o640, 0o640]


def test_the_file_is_used_again_once_its_folder_can_be_made(path, capsys):
    shutil.rmtree(path.parent)
    path.parent.symlink_to("nowhere")
    joblog.Log().info("blocked")
    path.parent.unlink()
    joblog.Log().info("back")
    joblog.Log().info("again")
    assert events(path) == ["back", "again"]
    assert "blocked" in capsys.readouterr().err


def test_a_full_disk_leaves_the_lines_on_standard_error(path, capsys):
    joblog.configure(Path("/dev/full"), "text", UTC)
    joblog.Log().info("first")
    joblog.Log().info("second")
    assert [line.split()[3] for line in capsys.readouterr().err.splitlines()] == ["first", "second"]


def test_lines_go_to_the_rotated_file_while_no_new_one_can_be_made(path):
    rotated = path.parent.rename(path.parent.with_name("old")) / path.name
    path.parent.symlink_to("nowhere")
    joblog.Log().info("blocked")
    assert events(rotated) == ["blocked"]
