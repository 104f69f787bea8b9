"""`keep_last` with files that arrive late, or many at a time."""

import os

import pytest

KEEPING = {
    "destination": {"to": {"path": "out", "keep_last": 2}, "remove_source": True},
    "archive": {"to": None, "archive": {"path": "../out", "name": "{name}", "keep_last": 2}},
}


def run_with(project, *days):
    """Deliver files of these dates in one run, and return the names that retention leaves."""
    for day in days:
        project.put(f"in/{day}", b"%d" % day)
        os.utime(project.folder / f"in/{day}", (0, 1e9 + day * 86400))
    project.once()
    return sorted(map(int, project.tree("out")))


@pytest.mark.parametrize("place", KEEPING)
def test_an_old_file_stays_while_it_is_among_the_last_to_arrive(project, place):
    project.rule(**KEEPING[place])
    assert run_with(project, 11, 12) == [11, 12]
    assert run_with(project, 1) == [1, 11, 12]
    assert run_with(project, 13) == [1, 12, 13]
    assert run_with(project, 14) == [13, 14]


@pytest.mark.parametrize("place", KEEPING)
def test_only_copies_that_came_together_stay_until_another_file_comes(project, place):
    project.rule(**KEEPING[place])
    assert run_with(project, 1, 2, 3, 4) == [1, 2, 3, 4]
    assert run_with(project) == [1, 2, 3, 4]
    assert run_with(project, 5) == [4, 5]


def test_one_run_prunes_a_file_only_while_it_has_another_copy(project):
    project.rule(to={"path": "out", "keep_last": 2}, archive={"name": "{name}", "keep_last": 1})
    assert run_with(project, 1, 2, 3) == [2, 3]
    assert sorted(project.tree("in/archive")) == ["1", "3"]


def test_empty_and_damaged_files_do_not_take_the_place_of_a_sound_one(project):
    to = [{"path": "out", "keep_last": 1}, {"path": "plain", "steps": "gunzip"}]
    project.rule(to=to, archive={"name": "{name}", "keep_last": 1}, quarantine="bad")
    project.put("in/1", b"sound")
    project.once()
    project.put("in/2", b"")
    project.put("in/3.gz", b"damaged")
    project.once(status=None)
    assert project.tree("out")["1"] == project.tree("in/archive")["1"] == b"sound"
