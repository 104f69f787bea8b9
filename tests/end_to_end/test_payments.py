"""`{seq}` and `duplicates`."""

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    id_of,
    once,
    put_all,
    put_dated,
    run,
    states,
    unblock,
)


def numbering(project, **keys):
    project.rule(steps=[{"rename": "{now:%m%d}-{seq:02}"}], archive=True, **keys)


def test_numbers_follow_the_files_ages_and_begin_again_each_day(project):
    numbering(project, sequence={"reset": "daily", "start": 7})
    for age, name in enumerate("abc"):
        put_dated(project, f"in/{name}", name.encode(), 1e9 - age)
    once(project, "--now", "2027-01-04 10:00")
    assert consume(project) == {"0104-07": b"c", "0104-08": b"b", "0104-09": b"a"}
    for day, name in ((4, "0104-10"), (5, "0105-07"), (4, "0104-11")):
        project.put("in/next", name.encode())
        once(project, "--now", f"2027-01-0{day} 11:00")
        assert list(consume(project)) == [name]


def test_a_retry_and_a_resend_keep_the_number_and_its_day(project):
    numbering(project, sequence={"reset": "daily"})
    project.put("in/a", b"a")
    block(project, "out")
    once(project, "--now", "2027-01-04", status=1)
    unblock(project, "out")
    project.put("in/b", b"b")
    once(project, "--now", "2027-01-05")
    assert consume(project) == {"0104-01": b"a", "0105-01": b"b"}
    run(project, "resend", 1)
    assert consume(project) == {"0104-01": b"a"}


def test_an_edit_of_reset_gives_no_number_twice(project):
    for reset, name in (("daily", "0104-01"), ("never", "0104-02"), ("monthly", "0104-03")):
        numbering(project, sequence={"reset": reset})
        project.put("in/a", reset.encode())
        once(project, "--now", "2027-01-04")
        assert list(consume(project)) == [name]


def test_a_held_duplicate_takes_no_number_and_goes_only_by_its_id(project):
    numbering(project, duplicates="hold")
    for age, (name, content) in enumerate({"a": b"pay", "b": b"pay", "c": b"other"}.items()):
        put_dated(project, f"in/{name}", content, 1e9 + age)
    assert "it has the same content as a (" in once(project, "--now", "2027-01-04", status=1)
    assert consume(project) == {"0104-01": b"pay", "0104-02": b"other"}
    once(project, status=1)
    run(project, "retry", "--rule", "job", status=1)
    assert not consume(project)
    run(project, "retry", id_of(project, "b"))
    ((name, content),) = consume(project).items()
    assert name.endswith("-03") and content == b"pay"


@pytest.mark.parametrize("at_first", ["deliver", "skip"])
def test_a_skipped_duplicate_is_archived_even_after_the_history_is_pruned(project, at_first):
    project.rule(duplicates=at_first, archive={"name": "{name}"})
    put_all(project, "in", {"a": b"pay", "empty": b""})
    once(project)
    consume(project)
    if at_first == "skip":
        project.journal("DELETE FROM transfers")
    project.rule(duplicates="skip", archive={"name": "{name}"})
    put_all(project, "in", {"b": b"pay", "also empty": b""})
    once(project)
    assert list(consume(project)) == ["also empty"]
    assert states(project)["b"] == "duplicate" and project.tree("in/archive")["b"] == b"pay"


def test_a_duplicate_of_a_file_that_was_given_up_is_delivered(project):
    project.rule(duplicates="skip", remove_source=True)
    project.put("in/a", b"pay")
    block(project, "out")
    once(project, status=1)
    project.put("in/b", b"pay")
    run(project, "skip", 1)
    unblock(project, "out")
    once(project)
    assert consume(project) == {"b": b"pay"}
