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
        share.put(f"{name}.go", b"")
    keys = {"match": {"regex": "^Tax$"}, "remove_source": True, "wait_for": "{name}.go"}
    project.rule({"far": share}, source=share.location("far"), **keys)
    project.once()
    # This is what a crash right after the removal leaves in the journal.
    project.journal(
        "UPDATE transfers"
        " SET state = 'waiting', due = 0, finished_at = NULL, source_state = 'present'"
    )
    assert " removed " in project.once()
    assert project.tree("out") == {"Tax": b"Tax"}
    assert share.files() == {"tax": b"tax", "tax.go": b""}


def test_a_name_in_another_case_is_no_new_version_of_a_file_that_has_gone(project, site_of):
    share = site_of("samba")
    share.put("Tax", b"ours")
    share.put("tax", b"someone else's")
    project.put("out", b"")
    project.rule({"far": share}, source=share.location("far"), match={"regex": "^Tax$"})
    project.once(status=1)
    (share.folder / "Tax").unlink()
    (project.folder / "out").unlink()
    log = project.once(status=None)
    assert project.tree("out") == {}
    assert " vanished " in log


def leave_fragment(project, **keys):
    """Leave what a kill leaves early in a write in place, once its doubt has been answered."""
    project.rule(to={"path": "out", "atomic": False}, **keys)
    project.put("in/a.csv", b"content")
    project.once()
    project.put("out/a.csv", b"con")
    project.journal("UPDATE deliveries SET state = 'partial', delivered_at = NULL, ours = 0")
    project.journal(
        "UPDATE transfers SET state = 'waiting', due = 0, finished_at = NULL, outcome = NULL"
    )


def test_a_fragment_is_no_copy_when_its_destination_is_divided(project):
    leave_fragment(project)
    project.rule(to=[{"path": "out", "match": it} for it in ("a*", "b*")], remove_source=True)
    project.once()
    assert (project.tree("out"), project.tree("in")) == ({"a.csv": b"content"}, {})


def test_a_fragment_is_no_copy_when_no_destination_takes_its_file(project):
    leave_fragment(project)
    project.rule(to={"path": "out", "match": "b*"}, remove_source=True)
    log = project.once()
    assert project.tree("in") == {"a.csv": b"content"}
    assert " leftover " in log


def test_retention_goes_on_under_a_new_name_for_the_connection(project, site_of):
    site = site_of("sftp")
    for name, files in (("old", "ab"), ("new", "b")):
        to = {"path": site.location(name), "keep_for": "1h"}
        project.rule({name: site}, to=to, remove_source=True)
        for each in files:
            project.put(f"in/{each}", each.encode())
        project.once()
        project.journal("UPDATE deliveries SET delivered_at = delivered_at - 7200")
    assert site.files() == {"b": b"b"}
