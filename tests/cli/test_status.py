import ctypes
import json
import os
import shlex
from contextlib import contextmanager

import pytest

from tests.end_to_end.forked_commands import kill_once
from tests.servers.site import wait_until


def status_json(project, status=0, *arguments, **options):
    return json.loads(project.run("status", "--json", *arguments, status=status, **options).stdout)


def reasons(project, status=0):
    (rule,) = status_json(project, status)["rules"]
    groups = rule["unfinished"]
    return {
        file["file"]: (each["reason"], file["why"]) for each in groups for file in each["first"]
    }


def test_schedules_show_before_any_run_and_without_secrets(project):
    project.write_rules("""
        settings: {timezone: Asia/Tokyo}
        connections:
          bank: {type: sftp, host: 127.0.0.1, user: me, password: "${env:NOT_SET_ANYWHERE}"}
        rules:
          pay: {from: in, to: "bank:/in", schedule: "15 4 * * *", expect: {by: "0 6 * * *"}}
          idle: {from: other, to: out, enabled: false}
    """)
    pay, idle = status_json(project)["rules"]
    assert pay["next_run"].endswith("T04:15:00+09:00")
    assert pay["next_deadline"].endswith("T06:00:00+09:00")
    assert (idle["state"], idle["next_run"]) == ("disabled", None)
    assert not (project.folder / ".filemover").exists()
    assert "did you mean 'pay'" in project.run("status", "pai", status=2).stderr


def test_a_failure_holds_those_behind_it_and_says_how_to_go_on(project):
    project.rule(order="name", steps={"gunzip": {"match": "*.gz"}})
    for name in ("a.txt", "b.gz", *(f"c{number}.txt" for number in range(8))):
        project.put(f"in/{name}", b"not gzip")
    project.once(status=1)

    (rule,) = status_json(project, 1)["rules"]
    failed, behind = rule["unfinished"]
    assert (rule["state"], rule["last_delivery"]["file"]) == ("failed", "a.txt")
    assert (behind["reason"], behind["files"], len(behind["first"])) == ("behind", 8, 5)
    assert "b.gz (failed)" in behind["first"][0]["why"]
    text = project.run("status", status=1).stdout
    assert failed["first"][0]["cause"] in text
    assert "and 3 more" in text
    assert project.run("status", "--limit", 0, status=1).stdout.count("b.gz (failed)") == 8

    project.run(*shlex.split(text.split("give up: filemover ")[1].splitlines()[0]))
    assert {why for why, _ in reasons(project).values()} == {"queued", "behind"}


def test_a_marker_and_settling(project):
    project.rule(wait_for="{name}.done")
    project.put("in/a.csv", b"x")
    project.once()
    reason, why = reasons(project)["a.csv"]
    assert reason == "marker"
    assert "a.csv.done" in why

    project.rule(settle="1h")
    project.put("in/b.csv", b"x")
    project.start()
    wait_until(lambda: "b.csv" in reasons(project))
    assert reasons(project)["b.csv"][1].startswith("settling until 2")


@pytest.mark.usefixtures("on_sqlite")
def test_a_live_workers_file_is_working_and_a_dead_workers_is_interrupted(project):
    project.rule(before="sh -c 'touch begun; while test -e begun; do sleep 0.1; done'")
    project.put("in/a.csv", b"x")
    service = project.start()
    begun = project.folder / "begun"
    wait_until(begun.exists)
    try:
        assert status_json(project)["running"]
        assert reasons(project)["a.csv"][0] == "working"
        service.kill()
    finally:
        begun.unlink()
    assert not status_json(project)["running"]
    assert reasons(project)["a.csv"][0] == "interrupted"
    project.once(status=1)
    assert reasons(project, 1)["a.csv"][0] == "in_doubt"
    assert "filemover skip --delivered 1" in project.run("status", status=1).stdout


def test_a_delivery_in_doubt_names_no_step(project):
    project.rule()
    project.put("in/a.csv", b"a")
    kill_once(project, "after", "publish")
    project.take("out/a.csv")
    project.once(status=1)
    assert "job: in doubt since " in project.run("status", status=1).stdout


def test_a_retry_and_a_rules_trouble(project):
    project.rule()
    project.put("in/a.csv", b"new")
    project.put("out/a.csv", b"old")
    project.once(status=1)
    assert "next retry" in reasons(project, 1)["a.csv"][1]
    project.write_rules({"rules": {"other": {"from": "missing", "to": "out", "retries": 0}}})
    project.once(status=1)
    other, job = status_json(project, 1)["rules"]
    assert [each["step"] for each in other["troubles"]] == ["scan"]
    assert (job["state"], job["unfinished"][0]["files"]) == ("removed", 1)


@pytest.mark.usefixtures("on_sqlite")
def test_status_still_answers_after_a_bad_edit(project):
    project.rule(settings={"state_dir": "state"})
    project.put("in/a.csv", b"x")
    service = project.start()
    service.wait_for("delivered")
    good = project.rules_file.read_text()
    project.write_rules(good + "oops: [")
    service.wait_for("reload_refused")
    wait_until(lambda: status_json(project, 2)["troubles"])
    result = project.run("status", status=2)
    assert "The service" in result.stdout
    assert "rules.yaml:" in result.stderr
    assert status_json(project, 2)["rules"][0]["last_delivery"]["file"] == "a.csv"


def _drop_capabilities():
    """Make root obey file modes. It stays root, so that it can still run the interpreter."""
    set_securebits, no_root = 28, 1
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(set_securebits, no_root, 0, 0, 0):
        raise OSError("cannot give up root's capabilities")


@contextmanager
def only_in_the_group(state):
    """Limit access to the group's: root changes the owner, and other users change the modes."""
    paths = [state, *state.iterdir()]
    modes = {path: path.stat().st_mode for path in paths}
    for path, mode in modes.items():
        if os.geteuid() == 0:
            os.chown(path, 54321, os.getegid())
        else:
            path.chmod(mode & 0o077 | (mode & 0o070) << 3)
    try:
        yield {"preexec_fn": _drop_capabilities}
    finally:
        for path, mode in modes.items():
            os.chown(path, os.geteuid(), -1)
            path.chmod(mode)


def assert_the_group_can_read(project):
    with only_in_the_group(project.folder / ".filemover") as member:
        assert status_json(project, **member)["rules"][0]["last_delivery"]["file"] == "a.csv"
        assert "a.csv: delivered" in project.run("history", **member).stdout


def test_the_group_can_read_beside_the_service_and_after_its_crash(project):
    project.rule()
    project.put("in/a.csv", b"x")
    service = project.start()
    wait_until(lambda: status_json(project)["rules"][0]["last_delivery"])
    assert_the_group_can_read(project)
    service.kill()
    assert_the_group_can_read(project)


def test_the_group_can_read_while_nothing_runs(project):
    project.rule()
    project.put("in/a.csv", b"x")
    project.once()
    assert_the_group_can_read(project)


@pytest.mark.usefixtures("on_sqlite")
def test_a_missing_permission_is_named(project):
    project.rule()
    project.once()
    journal = project.folder / ".filemover/journal.db"
    journal.chmod(0o600)
    with only_in_the_group(journal.parent) as member:
        assert f"permission to read {journal}" in project.run("status", status=1, **member).stderr


def test_an_interval_is_shown_as_it_was_written(project):
    project.rule(schedule="150s")
    assert "every 150s" in project.run("status").stdout
