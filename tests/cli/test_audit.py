"""`audit`, and what `history` gives an auditor."""

import csv
import json
import os
import socket

import pytest

from tests.end_to_end.forked_commands import Clock, block, history, once, run, service, unblock
from tests.servers.site import wait_until

DAY = 86400


def audit(project, *arguments, **options):
    return json.loads(run(project, "audit", "--json", "--limit", 0, *arguments, **options))


def rows(project, *arguments):
    return list(csv.DictReader(project.run(*arguments, "--csv").stdout.splitlines()))


def test_an_auditor_gets_who_resent_what_and_why_as_text_cells(project):
    project.rule()
    name, reason = "=cmd|' calc'!A1;-2.csv", '@SUM(A1), "asked" by the bank'
    project.put(f"in/{name}", b"pay")
    once(project)
    project.take(f"out/{name}")
    variables = {"SUDO_USER": "ann", "SSH_CONNECTION": "10.1.2.3 5000 10.0.0.1 22"}
    project.run("resend", 1, "--reason", f" {reason}\n", env=os.environ | variables)

    resent, first = rows(project, "history")
    assert (resent["resend_of"], resent["resent_by"]) == ("1", "ann")
    assert (resent["resend_reason"], first["resent_by"]) == (f"'{reason}", "")
    assert first["file"] == "'=cmd|' calc'!A1;'-2.csv"
    assert "resend as 2 by ann (shell, " in first["actions"]
    assert first["md5"] == first["delivered_md5"] != ""

    (entry,) = audit(project)
    assert (entry["user"], entry["via"], entry["action"]) == ("ann", "shell", "resend")
    assert entry["address"].endswith(f"@{socket.gethostname()} (ssh from 10.1.2.3)")
    assert (entry["rule"], entry["transfer"], entry["resent_as"]) == ("job", 1, 2)
    assert (entry["subject"], entry["reason"]) == (name, reason)
    assert [each["reason"] for each in rows(project, "audit")] == [f"'{reason}"]
    assert reason in run(project, "audit") and reason in run(project, "history", "--id", 2)


def test_filters_pages_and_how_long_the_audit_stays(project):
    project.write_rules("""
        settings: {keep_history: 10d, keep_audit: 100d}
        defaults: {from: in, to: out, settle: 0s, retries: 0, remove_source: true}
        rules: {one: {match: a*}, two: {match: b*, group: night}}
    """)
    for name in ("a1", "a2", "b1"):
        project.put(f"in/{name}", b"x")
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    run(project, "retry", "--rule", "one")
    clock = Clock()
    clock.advance(5 * DAY)
    run(project, "skip", "--rule", "two", clock=clock)

    def subjects(*arguments, **options):
        return [each["subject"] for each in audit(project, *arguments, **options)]

    skip, second, first = audit(project)
    assert sorted([first["subject"], second["subject"]]) == ["a1", "a2"]
    assert skip["detail"].startswith("was failed")
    assert subjects("--rule", "night") == subjects("--action", "Skip") == ["b1"]
    assert subjects("--since", skip["at"][:10], "--until", skip["at"][:10]) == ["b1"]
    assert sorted(subjects("--until", second["at"][:10], "--user", first["user"].upper())) == [
        "a1",
        "a2",
    ]
    assert subjects("--user", "nobody") == []
    assert subjects("--since", "Yesterday", clock=clock) == ["b1"]
    assert f"--before {second['id']} shows the next" in run(project, "audit", "--limit", 2)
    assert subjects("--before", second["id"]) == [first["subject"]]

    clock.advance(90 * DAY)
    once(project, clock=clock)
    assert [each["file"] for each in history(project)] == ["b1"]
    assert len(subjects()) == 3
    clock.advance(7 * DAY)
    once(project, clock=clock)
    assert subjects() == ["b1"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit --action rertry", "did you mean 'retry'"),
        ("audit --json --csv", "does not go with"),
        ("history --since 2027-02-01 --until 2027-01-01", "swap the two"),
        ("history --md5 abc", "32 hexadecimal digits"),
        ("history --id 99999999999999999999999", "no file has the id"),
        (f"skip 1 --reason {'x' * 501}", "over 500 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(project, command, message):
    project.rule()
    assert message in run(project, *command.split(), status=2)


def test_each_reload_is_recorded_with_what_it_changed_and_so_is_once_again(project):
    project.rule()
    with service(project):
        project.write_rules("rules: {job: {from: in, to: elsewhere}, new: {from: b, to: c}}")
        wait_until(lambda: audit(project))
        good = project.rules_file.read_text()
        project.write_rules("rules: {job: {from: in, too: out}}")
        wait_until(lambda: project.journal("SELECT 1 FROM events WHERE kind = 'reload_refused'"))
    project.rules_file.write_text(good)
    once(project, "job", "--again", "--reason", "lost")
    again, refused, reload = audit(project)
    assert (reload["action"], reload["via"], reload["rule"]) == ("reload", "service", None)
    assert reload["detail"] == "rules added: new; rules changed: job"
    assert refused["action"] == "reload_refused" and "'too'" in refused["detail"]
    assert (again["action"], again["rule"], again["reason"]) == ("again", "job", "lost")
