"""A file keeps the `--set` values of the run that found it."""

import pytest

from tests.end_to_end.forked_commands import block, consume, id_of, once, run, unblock
from tests.end_to_end.test_bundles import bundles
from tests.end_to_end.test_group_edits import BUNDLE
from tests.harness import Project
from tests.servers import postgres
from tests.web.console import ConsoleProject

B, C = ("--set", "customer=b"), ("--set", "customer=c")


def rule(project, default="a", **keys):
    project.rule(**{"to": "out/{var.customer}", "vars": {"customer": default}} | keys)


def fail_for_b(project, name="pay.csv"):
    project.put(f"in/{name}", b"for b")
    block(project, "out")
    once(project, *B, status=1)
    unblock(project, "out")


@pytest.mark.parametrize("has_server", [False, True], ids=["sqlite", "postgres"])
def test_a_failed_file_waits_for_its_own_values_and_holds_up_no_other(tmp_path, has_server):
    project = Project(tmp_path, postgres.new_schema() if has_server else None)
    to = {"path": "out/{var.customer}", "manifest": "list.csv"}
    rule(project, to=to, order="oldest", report="{var.customer}.csv")
    fail_for_b(project)
    project.put("in/own.csv", b"for c")
    log = once(project, *C)
    assert "run once with --set customer=b" in log
    assert b"pay.csv" not in project.files()["c.csv"]
    assert "pay.csv" not in project.run("once", "--dry-run").stdout
    once(project)
    assert consume(project, "out/c").keys() == {"own.csv", "list.csv"}
    assert project.tree("out") == {}
    run(project, "retry", "--rule", "job")
    assert consume(project, "out/b").keys() == {"pay.csv", "list.csv"}
    run(project, "resend", id_of(project, "pay.csv"), id_of(project, "own.csv"))
    assert {"b/pay.csv", "c/own.csv"} == {it for it in project.tree("out") if "list" not in it}


def test_the_service_leaves_a_paused_file_to_its_own_values(project):
    rule(project, after=["sh", "-c", 'echo "$0 $FILEMOVER_NAME" >> ran', "{var.customer}"])
    project.put("in/pay.csv", b"for b")
    run(project, "pause", "job")
    once(project, *B)
    run(project, "resume", "job")
    assert "the --set that found it" in project.run("status").stdout
    project.put("in/own.csv", b"for a")
    service = project.start()
    service.wait_for("command=after")
    service.stop()
    assert "left_alone" in service.log
    once(project, *B)
    assert project.tree("out") == {"a/own.csv": b"for a", "b/pay.csv": b"for b"}
    assert project.files()["ran"] == b"a own.csv\nb pay.csv\n"


def test_the_api_retries_a_file_with_its_own_values(tmp_path):
    with ConsoleProject(tmp_path) as project:
        rule(project, settings={"console": project.listen})
        fail_for_b(project)
        service = project.start()
        assert project.api("bot", "operator").post("/transfers/1/retry").status_code == 200
        service.wait_for("delivered")
        service.stop()
        assert project.tree("out") == {"b/pay.csv": b"for b"}


def test_new_content_belongs_to_the_run_that_finds_it_but_a_new_mode_does_not(project):
    rule(project)
    fail_for_b(project)
    (project.folder / "in/pay.csv").chmod(0o640)
    once(project, *C)
    assert project.tree("out") == {}
    project.put("in/pay.csv", b"now for c")
    assert "left to the next run" in run(project, "retry", id_of(project, "pay.csv"))
    assert "superseded" in once(project, *C)
    assert consume(project, "out/c") == {"pay.csv": b"now for c"}
    block(project, "out/b")
    project.put("in/pay.csv", b"for b again")
    once(project, *B, status=1)
    project.put("in/pay.csv", b"and now for a")
    once(project)
    assert project.tree("out/a") == {"pay.csv": b"and now for a"}


def test_an_edit_of_vars_moves_only_the_files_that_no_set_has_named(project):
    rule(project, default="b")
    fail_for_b(project)
    project.put("in/plain.csv", b"for the default")
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    rule(project, default="c")
    once(project)
    assert project.tree("out") == {"c/plain.csv": b"for the default"}
    project.rule(to="out/fixed")
    once(project)
    assert project.tree("out/fixed") == {"pay.csv": b"for b"}


def test_retry_corrects_one_value_of_a_bundle_and_its_files(project):
    folder, values = "{var.customer}/{var.day}", {"customer": "a", "day": "1"}
    keys = {"archive": {"path": f"old/{folder}", "name": "{name}"}, "vars": values}
    rule(project, to=f"out/{folder}", steps=BUNDLE, **keys)
    project.put("in/pay.csv", b"for b")
    block(project, "out")
    once(project, *B, "--set", "day=2 & =ü", status=1)
    unblock(project, "out")
    assert "give the ids" in run(project, "retry", "--rule", "job", "--set", "day=3", status=2)
    run(project, "retry", id_of(project, "pay.csv"), "--set", "day=3")
    assert bundles(project, "out/b/3") == {"1.zip": {"pay.csv": b"for b"}}
    assert [it for it in project.files() if "pay" in it] == ["in/old/b/3/pay.csv"]
