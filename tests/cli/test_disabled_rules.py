"""A disabled rule, or a connection that no enabled rule uses, holds up no other rule."""

import pickle

import pytest

from filemover.config.loader import load

RULES = """
    connections:
      bank: {type: sftp, host: 127.0.0.1, user: me, password: "${env:UNSET_PASSWORD}"}
      site: {type: ftp, host: "${env:UNSET_HOST}"}
    defaults: {from: in, settle: 0s}
    rules:
      rest: {to: out}
      pay:
        enabled: %s
        match: "pay*"
        steps: {encrypt: {key_file: gone.key}}
        to: bank:/in
        notify: {failure: "${env:UNSET_URL}"}
"""
MISSING = ("UNSET_PASSWORD", "UNSET_HOST", "gone.key", "UNSET_URL")


def test_a_missing_secret_is_a_warning_and_the_other_rules_run(project):
    project.write_rules(RULES % "no")
    project.put("in/a", b"a")
    project.put("in/payroll", b"b")
    *warnings, _ = project.run("check").stdout.splitlines()
    for line, missing in zip(warnings, MISSING, strict=True):
        assert line.startswith("warning") and missing in line
    service = project.start()
    service.wait_for("delivered")
    service.stop()
    project.once()
    assert project.tree("out") == {"a": b"a"}


def test_a_missing_secret_is_an_error_once_the_rule_is_enabled(project):
    project.write_rules(RULES % "yes")
    errors = project.once(status=2)
    assert [each for each in MISSING if each not in errors] == ["UNSET_HOST"]


def test_other_mistakes_in_a_disabled_rule_are_still_errors(project):
    project.write_rules((RULES % "no").replace("match:", "mach:").replace("user:", "usr:"))
    errors = project.run("check", status=2).stderr
    assert "did you mean 'match'" in errors and "did you mean 'user'" in errors


def test_an_unused_connection_keeps_the_secrets_that_are_there(project):
    project.put("host", b"127.0.0.1")
    project.write_rules((RULES % "no").replace("env:UNSET_HOST", "file:host"))
    assert load(project.rules_file).connections["site"].host == "127.0.0.1"


def test_an_unresolved_connection_can_be_pickled_for_a_second_process(project):
    project.write_rules(RULES % "no")
    copy = pickle.loads(pickle.dumps(load(project.rules_file)))
    assert copy.connections["site"].address() == "unresolved:site"


@pytest.mark.parametrize("many", [("--since", "1d"), ("--rule", "all")])
def test_a_disabled_rule_resends_only_when_it_is_named(project, many):
    rules = """
        defaults: {from: in, match: "*", to: "out/{rule}", settle: 0s, group: all}
        rules: {a: {}, b: {enabled: %s}}
    """
    project.write_rules(rules % "yes")
    project.put("in/x", b"x")
    project.once()
    project.take("out/a/x")
    project.take("out/b/x")
    project.write_rules(rules % "no")
    project.run("resend", *many)
    assert set(project.tree("out")) == {"a/x"}
    project.run("resend", "--rule", "b")
    assert set(project.tree("out")) == {"a/x", "b/x"}
