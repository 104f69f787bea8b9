"""The files of bundles and manifests, when they are taken up again later."""

from tests.end_to_end.forked_commands import consume, once, put_all, run
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_group_edits import BOTH, BUNDLE, send_to_one_of_two


def test_keep_last_does_not_give_up_a_bundle_for_that_of_its_late_file(project):
    keys = {"to": {"path": "out", "keep_last": 1}, "steps": BUNDLE, "remove_source": True}
    project.rule(before=["test", "{name}", "=", "a"], **keys)
    put_all(project, "in", {"a": b"1", "b": b"2"})
    once(project, status=1)
    project.rule(**keys)
    once(project)
    assert bundles(project) == {"1.zip": {"a": b"1"}, "2.zip": {"b": b"2"}}
    project.put("in/c", b"3")
    once(project)
    assert bundles(project).keys() == {"3.zip"}


def test_a_bundle_is_retried_with_its_files_after_skip_all(project):
    project.rule(to=BOTH, steps=BUNDLE)
    send_to_one_of_two(project, FILES)
    run(project, "skip", "--all", "--rule", "job")
    run(project, "retry", 1)
    assert bundles(project, "second") == {"1.zip": FILES}


def test_a_file_from_before_the_manifest_is_not_listed_when_it_is_touched(project):
    project.rule()
    project.put("in/a", b"1")
    once(project)
    consume(project)
    project.rule(to={"path": "out", "manifest": "list.csv"})
    (project.folder / "in/a").chmod(0o600)
    once(project)
    assert project.tree("out") == {}
