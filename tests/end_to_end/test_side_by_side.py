"""Processes and rules that work at the same time, with other rules or on one connection."""

import os
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from filemover.engine import report
from filemover.engine.pipeline import process
from tests.end_to_end.forked_commands import block, held, once, started, unblock
from tests.servers.site import wait_until
from tests.servers.web import ScriptedWeb


def test_two_rules_files_cannot_share_one_rules_name(on_sqlite, project):
    project.rule()
    project.put("other.yaml", project.rules_file.read_bytes())
    project.put("in/a", b"a")
    once(project)
    assert " file=a " not in once(project, "--rules", "other.yaml")  # A mere copy is the same rule.

    project.rule(to="elsewhere")
    project.put("in/b", b"b")
    assert f"the rule job of {project.folder}/other.yaml" in once(project, status=1)
    project.take("other.yaml")
    once(project)
    assert project.tree("elsewhere") == {"b": b"b"}


def test_a_run_leaves_a_file_that_only_later_rules_take(project):
    project.rule(match="*.csv", retries=9)
    with held(project, "before", "list"):
        project.rule(match="*.xls", to="private")
        project.put("in/pay.xls", b"pay")
        block(project, "private")
        project.run("once", status=1)
        unblock(project, "private")
    assert project.tree("out") == {}
    once(project)
    assert project.tree("private") == {"pay.xls": b"pay"}


def _hold_the_reports_rename(name):
    def replace(*paths):
        Path(f"{name}.written").touch()
        wait_until(Path(f"{name}.go").exists, "the test")
        os.replace(*paths)

    report.os = SimpleNamespace(replace=replace)


def test_reports_that_are_written_at_once_stay_apart(project):
    with ExitStack() as stack:
        runs = {}
        for name in "ab":
            rule = f"{{from: in, to: {name}, match: {name}.csv, settle: 0s, report: {name}.report}}"
            text = f"settings: {{state_dir: state-{name}}}\nrules: {{job: {rule}}}"
            project.put(f"{name}.yaml", text.encode())
            project.put(f"in/{name}.csv", b"x")
            hold = partial(_hold_the_reports_rename, name)
            command = started(project, "once", "--rules", f"{name}.yaml", prepare=hold)
            runs[name] = stack.enter_context(command)
            wait_until((project.folder / f"{name}.written").exists)
        for name, command in runs.items():
            project.put(f"{name}.go", b"")
            assert command.finish() == 0
            assert f",{name}.csv," in (project.folder / f"{name}.report").read_text()


def _publish_at_the_same_moment():
    both, publish = threading.Barrier(2), process._Pipeline._publish_deferred

    def together(pipeline, copies):
        both.wait(30)
        publish(pipeline, copies)

    process._Pipeline._publish_deferred = together


def test_a_file_that_awaits_a_session_is_not_in_doubt_after_a_kill(project, tmp_path_factory):
    killed = threading.Event()
    with ScriptedWeb(tmp_path_factory.mktemp("web"), lambda _: killed.wait(60) and None) as web:
        rules = {it: {"from": "in", "match": it, "to": "web:", "settle": "0s"} for it in "ab"}
        options = web.options | {"method": "POST", "max_connections": 1}
        project.write_rules({"connections": {"web": options}, "rules": rules})
        project.put("in/a", b"a")
        project.put("in/b", b"b")
        with started(project, "once", prepare=_publish_at_the_same_moment):
            wait_until(lambda: web.requests)
            time.sleep(0.1)  # The other rule gets time to go wrong.
        killed.set()
    assert sorted(project.journal("SELECT state FROM deliveries")) == [
        ("publishing",),
        ("staging",),
    ]


def test_two_processes_run_a_rules_commands_one_at_a_time(project):
    script = "mkdir busy && touch began && until [ -e go ]; do sleep .01; done && rmdir busy"
    project.rule(after=["sh", "-c", script])
    project.put("in/a", b"a")
    with started(project, "once") as first:
        wait_until((project.folder / "began").exists)
        project.put("in/b", b"b")
        second = project.start("once")
        second.wait_for("delivered")
        time.sleep(0.1)  # Its command gets time to start too early.
        project.put("go", b"")
        first.finish()
        assert second.process.wait(30) == 0, second.log
