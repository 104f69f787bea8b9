"""`once`, `check` and `--version`, and how they take bad input."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.harness import FILEMOVER


def test_version(project):
    assert re.fullmatch(r"filemover \d+\.\d+\.\d+\n", project.run("--version").stdout)


@pytest.mark.parametrize("command", ["check", "once", "run"])
def test_a_wrong_rules_file_exits_2_with_every_error(project, command):
    project.write_rules("rules:\n  job:\n    from: in\n    too: out\n    settle: soon\n")
    lines = project.run(command, status=2).stderr.splitlines()
    assert "rules.yaml:4" in lines[0] and "did you mean 'to'" in lines[0]
    assert "rules.yaml:5" in lines[1] and "not a duration" in lines[1]
    assert not (project.folder / ".filemover").exists()


def test_once_runs_the_rules_and_groups_that_are_named(project):
    project.write_rules("""
        defaults: {from: in, settle: 0s, match: "*", to: "out/{rule}"}
        rules:
          a: {group: night}
          b: {group: night, on_demand: false}
          c: {schedule: manual}
          d: {enabled: false}
    """)
    project.put("in/x", b"x")
    project.once("night")
    assert set(project.tree("out")) == {"a/x"}
    summary = json.loads(project.run("once", "--json").stdout)
    assert summary == {"a": {"ok": True, "delivered": 0}, "c": {"ok": True, "delivered": 1}}
    assert "on_demand: false" in project.once("b", status=2)
    assert "did you mean 'night'" in project.once("nigth", status=2)


def test_set_gives_variables_which_stay_inside_the_destination(project):
    project.rule(vars={"kind": "csv", "box": "a"}, match="*.{var.kind}", to="out/{var.box}")
    project.put("in/x.txt", b"x")
    project.once("--set", "kind=txt", "--set", "box={name}")
    assert set(project.tree("out")) == {"{name}/x.txt"}
    assert "outside" in project.once("--set", "box=../up", status=2)
    assert "NAME=VALUE" in project.once("--set", "box", status=2)


def test_a_dry_run_shows_each_route_and_changes_nothing(project):
    to = ["out/{now:%Y}", {"path": "raw", "steps": "unzip"}]
    project.rule(steps="lowercase", to=to, archive={"name": "{name}"}, before="touch ran")
    project.put("in/A.csv", b"x")
    project.put("in/B.zip", b"x")
    before = project.files()
    shown = project.run("once", "--dry-run", "--now", "2020-02-02").stdout
    assert f"job: A.csv (1B)\n  -> {project.path('out/2020/a.csv')}\n" in shown
    assert "the names depend on its content" in shown
    routes = json.loads(project.run("once", "--dry-run", "--json").stdout)
    assert {each["archive"] for each in routes} == {
        project.path(f"in/archive/{name}") for name in ("A.csv", "B.zip")
    }
    assert project.files() == before


def test_a_dry_run_leaves_out_what_is_done(project):
    project.rule()
    project.put("in/a", b"x")
    project.once()
    assert "0 files would be taken" in project.run("once", "--dry-run").stdout
    assert "1 file would be taken" in project.run("once", "--dry-run", "--again").stdout


def test_a_terminal_gets_progress_bars(project):
    project.rule(after="sleep 1")
    project.put("in/a", b"x" * 5000)
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [FILEMOVER, "once"], cwd=project.folder, stderr=theirs, env=variables
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            screen += piece
    assert process.wait() == 0
    assert b"0/1 files" in screen and b"5.0/5.0 kB" in screen and b"delivered id=1" in screen


def test_a_missing_source_is_an_error_that_holds_up_no_other_rule(project):
    project.write_rules(
        "rules: {lost: {from: nowhere, to: x}, job: {from: in, to: out, settle: 0s}}"
    )
    project.put("in/a", b"x")
    log = project.once(status=1)
    assert re.search(r"ERROR lost failed step=scan cause=\".*nowhere: No such file", log)
    assert project.tree("out") == {"a": b"x"}
    assert "nowhere" in project.run("check", "--connect", status=1).stdout
    (project.folder / "nowhere").mkdir()
    assert "recovered" in project.once()


@pytest.mark.usefixtures("on_sqlite")
def test_check_connect_leaves_nothing_behind(project):
    project.rule(to="out/new", archive=True)
    assert project.run("check", "--connect").stdout.count("ok ") == 3
    assert sorted(os.listdir(project.folder)) == ["in", "rules.yaml"]
    assert os.listdir(project.folder / "in") == []


def test_check_reports_a_missing_program_and_rules_that_disagree(project):
    project.write_rules("""
        defaults: {from: in, match: "*"}
        rules:
          one: {to: one, remove_source: true, after: no-such-program}
          two: {to: two}
    """)
    results = json.loads(project.run("check", "--json", status=2).stdout)
    assert [result["level"] for result in results] == ["warning", "error"]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.usefixtures("on_sqlite")
def test_a_lost_journal_stops_everything(project, damage):
    project.rule()
    project.put("in/a", b"x")
    project.once()
    project.take("out/a")
    for side_file in project.folder.glob(".filemover/journal.db-*"):
        side_file.unlink()
    damage(project.folder / ".filemover/journal.db")
    for command in ("once", "run"):
        assert "restore it from a backup" in project.run(command, status=1).stderr
    assert project.tree("out") == {}


def test_a_journal_from_a_later_version_is_refused(project):
    project.rule()
    project.once()
    project.journal("UPDATE schema_version SET version = 99")
    assert "upgrade filemover" in project.once(status=1)


def test_a_file_that_the_rules_say_to_leave_is_no_failure(project):
    project.rule(to={"path": "out", "match": "*.csv", "if_exists": "leave"})
    for path in ("in/a.csv", "in/b.txt", "out/a.csv"):
        project.put(path, path.encode())
    summary = json.loads(project.run("once", "--json").stdout)
    assert summary == {"job": {"ok": True, "delivered": 0, "left": 2}}


def test_a_local_pass_imports_and_reads_only_what_it_needs(project):
    project.rule()
    script = """
import inspect, sys
from filemover.cli.main import main
inspect.findsource = None
try:
    main()
finally:
    print(*sys.modules)
"""
    command = [sys.executable, "-c", script, "once"]
    result = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=True)
    slow = {
        "apprise",
        "apscheduler",
        "botocore",
        "cryptography",
        "httpx",
        "paramiko",
        "rich",
        "filemover.app.actions",
        "filemover.app.dry_run",
        "filemover.app.status",
    }
    assert "filemover.cli.once" in result.stdout and slow.isdisjoint(result.stdout.split())


def test_a_name_that_the_locale_cannot_spell_is_shown_in_escapes(project):
    project.rule()
    project.put("in/給与.csv", b"x")
    shown = project.run("once", "--dry-run", env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert r"job: \u7d66\u4e0e.csv" in shown.stdout
