"""Several files that are bound for one name, and a name that is too long."""

import random
import time

import pytest

from tests.end_to_end.forked_commands import Clock, consume, numbered, once, put_all, put_dated

DAY = 86400
TO_ONE_NAME = {"steps": {"rename": "current.csv"}, "to": {"path": "out", "if_exists": "replace"}}


def put_days(site, count):
    """Write dated files, so that neither their names nor their order shows the newest."""
    ages = random.Random(count).sample(range(count), count)
    for number, age in enumerate(ages):
        put_dated(site, f"in/{number:03}.csv", b"%d days old" % age, time.time() - age * DAY - 60)


@pytest.mark.parametrize(("kind", "count"), [("local", 28), ("sftp", 40), ("local", 600)])
def test_the_newest_file_of_a_scan_wins_a_shared_name(project, site_of, kind, count):
    site = site_of(kind)
    put_days(site, count)
    project.rule({"far": site}, source=site.location("far", "in"), **TO_ONE_NAME)
    once(project)
    assert project.tree("out") == {"current.csv": b"0 days old"}


def test_the_files_that_lose_a_shared_name_are_still_archived(project):
    put_days(project, 28)
    project.rule(archive="../kept", **TO_ONE_NAME)
    once(project)
    assert project.tree("out") == {"current.csv": b"0 days old"}
    assert (len(project.tree("kept")), project.tree("in")) == (28, {})


def test_a_later_arrival_wins_a_shared_name_whatever_its_date(project):
    put_days(project, 3)
    project.rule(**TO_ONE_NAME)
    once(project)
    put_dated(project, "in/correction.csv", b"correction", time.time() - 100 * DAY)
    once(project)
    assert project.tree("out") == {"current.csv": b"correction"}


@pytest.mark.parametrize(
    ("count", "to"), [(2, ["out"]), (3, ["out", "other"])], ids=["two", "two-destinations"]
)
def test_files_that_get_the_same_timed_name_take_new_times(project, count, to):
    project.rule(steps={"rename": "pay_{now:%Y%m%d%H%M%S}.csv"}, to=to, remove_source=True)
    files, clock = numbered(count), Clock()
    put_all(project, "in", files)
    for _ in files:
        once(project, status=None, clock=clock)
        clock.advance(5)
    assert sorted(project.tree("out").values()) == list(files.values())
    assert (project.tree(to[-1]), project.tree("in")) == (project.tree("out"), {})


def test_a_file_that_has_reached_one_destination_keeps_its_time(project):
    project.rule(steps={"rename": "pay_{now:%Y}.csv"}, to=["out", "other"])
    project.put("in/a.csv", b"a")
    once(project, "--now", "2020-06-01")
    consume(project, "other")
    project.put("in/b.csv", b"b")
    once(project, "--now", "2020-06-01", status=1)
    assert project.tree("other") == {"pay_2020.csv": b"b"}
    once(project, status=1)
    consume(project)
    once(project)
    assert project.tree("out") == project.tree("other") == {"pay_2020.csv": b"b"}


@pytest.mark.parametrize(
    "names",
    [["n" * 245 + ".csv"], ["給" * 83 + ".csv"], ["n" * 250 + f"{end}.csv" for end in "12"]],
    ids=["249-bytes", "multibyte", "same-start"],
)
def test_a_name_that_leaves_no_room_for_a_timestamp_is_archived(project, names):
    project.rule(archive=True)
    files = {name: name.encode() for name in names}
    put_all(project, "in", files)
    once(project)
    archived = project.tree("in/archive")
    assert (project.tree("out"), len(project.tree("in"))) == (files, len(files))
    assert sorted(archived.values()) == list(files.values())
    assert all(name.isprintable() and name.endswith(".csv") for name in archived)


def test_a_long_name_is_archived_each_time_that_it_comes(project):
    project.rule(archive=True)
    name = "a." + "x" * 253
    for content in (b"1", b"2", b"3"):
        project.put(f"in/{name}", content)
        once(project, "--now", "2020-06-01")
        assert consume(project) == {name: content}
    assert sorted(project.tree("in/archive").values()) == [b"1", b"2", b"3"]


@pytest.mark.parametrize("step", ["lowercase", "flatten"])
def test_the_newest_file_wins_a_name_that_another_step_makes_the_same(project, step):
    for age, name in enumerate(["aBc", "abc", "ABC", "Abc", "abC", "ABc", "aBC", "AbC"]):
        path = f"{name}.csv" if step == "lowercase" else f"{name}/abc.csv"
        put_dated(project, f"in/{path}", b"%d days old" % age, time.time() - age * DAY - 60)
    project.rule(steps=step, recursive=True, to=TO_ONE_NAME["to"])
    once(project)
    assert project.tree("out") == {"abc.csv": b"0 days old"}


def test_the_newest_file_wins_a_shared_name_after_an_outage(project):
    put_days(project, 28)
    project.rule(**TO_ONE_NAME)
    project.put("out", b"in the way")
    once(project, status=1)
    project.take("out")
    once(project)
    assert project.tree("out") == {"current.csv": b"0 days old"}
