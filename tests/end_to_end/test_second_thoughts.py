"""Edits and commands that come while a file is half done."""

import os

from tests.end_to_end.passes import Pass, route, write_rules
from tests.servers.web import Answer, ScriptedWeb


def test_a_new_limit_does_not_release_a_source_that_its_rule_has_begun(project):
    project.put("in/a.csv", b"content")
    project.put("late", b"a file where a folder should be")
    rules = {
        "quick": route("in", "out", match="*.csv", remove_source=True),
        "slow": route("in", ["early", "late"], match="*.csv", remove_source=True),
    }
    write_rules(project, {}, **rules)
    Pass(project, failing=["slow"])
    for limit in ({"since": "2100-01-01"}, {"max_size": "1B"}):
        write_rules(project, {}, **rules | {"slow": rules["slow"] | limit})
        Pass(project, failing=["slow"])
        assert project.tree("in") == {"a.csv": b"content"}
    project.take("late")
    project.once()
    project.once()
    assert (project.tree("late"), project.tree("in")) == ({"a.csv": b"content"}, {})


def test_taking_up_a_skipped_file_does_not_answer_its_doubt(project, tmp_path_factory):
    with ScriptedWeb(tmp_path_factory.mktemp("far")) as web:
        web.options["method"] = "POST"
        write_rules(project, {"api": web}, job=route("in", "api:payments"))
        project.put("in/a", b"a")
        # The lost reply fails the file. Only its next attempt would show the doubt.
        assert "in_doubt" not in project.once(status=1)
        web.answer = Answer()
        project.run("skip", 1)
        assert "in_doubt" in project.run("retry", 1, status=1).stderr
        assert len(web.requests) == 1
        project.run("retry", 1)
        assert len(web.requests) == 2


def test_a_file_that_gets_no_number_is_archived_as_zero(project):
    project.rule(empty="skip", archive={"name": "{seq}"}, steps=[{"rename": "{seq}-{name}"}])
    project.put("in/a", b"")
    project.once()
    assert project.tree("in") == {"archive/0": b""}


def test_a_removal_that_is_repeated_spares_a_name_in_another_case(project, site_of):
    share = site_of("samba")
    for name in ("Tax", "tax"):
        share.put(name, name.encode())
        os.utime(share.folder / name, (1e9, 1e9))
    keys = {"match": {"regex": "^Tax"}, "remove_source": True}
    project.rule({"far": share}, source=share.location("far"), **keys)
    project.once()
    # This is what a crash right after the removal leaves in the journal.
    project.journal(
        "UPDATE transfers"
        " SET state = 'waiting', due = 0, finished_at = NULL, source_state = 'present'"
    )
    assert " removed " in project.once()
    assert (project.tree("out"), share.files()) == ({"Tax": b"Tax"}, {"tax": b"tax"})
