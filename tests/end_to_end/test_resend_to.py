"""`resend --to`, which sends a file to one place only."""

import gzip

import pytest

from tests.end_to_end.forked_commands import (
    consume,
    held,
    history,
    once,
    run,
)

RULE = {"steps": [{"rename": "r_{name}"}], "archive": True}
TO = ["plain", {"path": "packed", "steps": ["gzip"], "marker": "{name}.ok", "match": "*.csv"}]


@pytest.fixture
def delivered(project):
    project.rule(to=TO, **RULE)
    project.put("in/a.csv", b"pay")
    once(project)
    assert consume(project, "plain") and consume(project, "packed")
    return project


def test_a_destination_gets_its_own_steps_and_the_others_get_nothing(delivered):
    assert "to " + delivered.path("packed") in run(
        delivered, "resend", 1, "--to", "packed", "--dry-run"
    )
    (delivered.folder / "link").symlink_to("packed")
    run(delivered, "resend", 1, "--to", "./link/")
    files = delivered.tree("packed")
    assert gzip.decompress(files.pop("r_a.csv.gz")) == b"pay"
    assert list(files) == ["r_a.csv.gz.ok"] and delivered.tree("plain") == {}
    assert history(delivered)[-1]["resend_to"] == delivered.path("packed")


def test_another_folder_gets_the_rules_steps_and_is_never_overwritten(delivered):
    delivered.put("other/r_a.csv", b"theirs")
    assert "exists, with other content" in run(delivered, "resend", 1, "--to", "other", status=1)
    assert consume(delivered, "other") == {"r_a.csv": b"theirs"}
    run(delivered, "resend", 1, "--to", "other")
    assert delivered.tree("other") == {"r_a.csv": b"pay"}
    assert [each["state"] for each in history(delivered)] == ["delivered"] * 2
    assert delivered.tree("plain") == delivered.tree("packed") == {}


def test_another_folder_keeps_even_an_earlier_copy_of_the_same_file(project):
    project.rule(steps=[{"pipe": "sh -c 'cat; date +%N'"}])
    project.put("in/a", b"pay")
    once(project)
    run(project, "resend", 1, "--to", "other")
    first = project.tree("other")
    run(project, "resend", 1, "--to", "other", status=1)
    assert project.tree("other") == first


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("place", ["plain", "other"])
def test_a_resend_that_was_cut_off_arrives_once_and_only_there(delivered, place, moment):
    delivered.put(f"{place}/r_a.csv", b"in the way")
    run(delivered, "resend", 1, "--to", place, status=1)
    delivered.take(f"{place}/r_a.csv")
    with held(delivered, moment, "publish") as command:
        command.kill()
    once(delivered)
    trees = {each: delivered.tree(each) for each in ("plain", "packed", place)}
    assert trees == {"plain": {}, "packed": {}, place: {"r_a.csv": b"pay"}}


def test_a_destination_that_an_edit_removes_does_not_get_the_file_without_its_steps(delivered):
    delivered.put("packed/r_a.csv.gz", b"x")
    run(delivered, "resend", 1, "--to", "packed", status=1)
    delivered.take("packed/r_a.csv.gz")
    delivered.rule(to="plain", **RULE)
    assert "no longer one of the rule's destinations" in once(delivered, status=1)
    assert delivered.tree("packed") == delivered.tree("plain") == {}


def test_places_that_are_refused(delivered):
    for place, message in {
        "in/back": "within the rule's source",
        "bnk:/in": "there is no connection 'bnk'",
        "x/{now:%Y}": "not a plain folder",
        " ": "--to is empty",
    }.items():
        assert message in run(delivered, "resend", 1, "--to", place, status=2)
    assert len(history(delivered)) == 1


def test_a_destination_that_does_not_take_the_file_is_no_delivery(delivered):
    delivered.put("in/b.txt", b"note")
    once(delivered)
    run(delivered, "resend", 2, "--to", "packed", status=1)
    assert history(delivered)[-1]["state"] == "left"
