"""The events that failures and the operator's commands leave in the journal."""

import os
import pwd

import pytest

from filemover.app.view import open_view
from filemover.cli.main import application
from filemover.journal.events import WHOLE_RULE
from tests.end_to_end.forked_commands import Clock, block, once, run, unblock

ME = pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture(autouse=True)
def no_sudo(monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)


@pytest.fixture
def failed(project):
    """A project whose transfer 1 has failed once, and would succeed now."""
    project.rule()
    project.put("in/a", b"a")
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    return project


def events(project):
    with open_view(project.rules_file) as view:
        return view.tables.events.of(view.ids["job"], range(10))


def actions(project):
    found = events(project)
    return [(it.kind, it.transfer, it.actor, it.subject) for it in found if it.kind != "failure"]


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("retry 1", "retry"),
        ("retry --rule job", "retry"),
        ("skip 1", "skip"),
        ("skip --delivered 1", "skip_delivered"),
    ],
)
def test_an_action_is_recorded_with_its_user_after_the_failure(failed, command, kind):
    failed.run(*command.split())
    assert [each.kind for each in events(failed)] == ["failure", kind]
    assert actions(failed) == [(kind, 1, ME, "a")]


def test_skip_all_is_recorded_for_each_file(failed):
    failed.put("in/b", b"b")
    failed.run("skip", "--rule", "job", "--all")
    assert actions(failed) == [("skip", 1, ME, "a"), ("skip", 2, ME, "b")]


def test_new_mounts_is_recorded_for_the_rule(failed):
    failed.run("retry", "--rule", "job", "--new-mounts")
    assert actions(failed) == [("new_mounts", WHOLE_RULE, ME, ""), ("retry", 1, ME, "a")]


def test_a_resend_is_recorded_but_not_its_dry_run_or_a_refusal(project):
    project.rule()
    project.put("in/a", b"a")
    once(project)
    run(project, "resend", 1, "--dry-run")
    run(project, "skip", 1, status=1)
    assert events(project) == []
    project.run("resend", 1)
    assert actions(project) == [("resend", 1, ME, "a")]


@pytest.mark.parametrize(
    ("variables", "actor"), [({"SUDO_USER": "ann"}, "ann"), ({"LOGNAME": "x", "USER": "x"}, ME)]
)
def test_the_actor_is_the_user_behind_sudo_or_else_the_account(failed, variables, actor):
    failed.run("skip", 1, env=os.environ | variables)
    assert actions(failed) == [("skip", 1, actor, "a")]


def test_the_actor_is_not_the_owner_of_the_state_folder_that_root_becomes(failed, monkeypatch):
    def become_owner(_):
        monkeypatch.setattr(os, "getuid", lambda: 54321)

    monkeypatch.setattr("filemover.cli.context.become_owner", become_owner)
    application("skip")(["skip", "1", "--rules", str(failed.rules_file)], standalone_mode=False)
    assert actions(failed) == [("skip", 1, ME, "a")]


def test_a_repeated_failure_counts_up_until_an_action_comes_between(failed):
    block(failed, "out")
    clock = Clock()
    clock.advance(3600)
    once(failed, status=1, clock=clock)
    (failure,) = events(failed)
    assert (failure.transfer, failure.times, failure.actor) == (1, 2, "")
    assert failure.last_at - failure.first_at >= 3600
    assert failure.step and failed.path("out") in failure.detail

    run(failed, "retry", 1, status=1)
    counts = [(each.kind, each.times) for each in events(failed)]
    assert counts == [("failure", 2), ("retry", 1), ("failure", 1)]


def test_a_failed_scan_is_recorded_for_the_rule(project):
    project.rule(source="missing")
    once(project, status=1)
    (failure,) = events(project)
    assert (failure.kind, failure.transfer, failure.step) == ("failure", WHOLE_RULE, "scan")
    assert "missing" in failure.detail


def test_keep_history_prunes_old_failures_but_not_the_audit(failed):
    failed.rule(settings={"keep_history": "10d"})
    run(failed, "retry", 1)
    clock = Clock()
    clock.advance(6 * 86400)
    run(failed, "resend", 1, clock=clock)
    clock.advance(6 * 86400)
    once(failed, clock=clock)
    assert [each.kind for each in events(failed)] == ["retry", "resend"]
