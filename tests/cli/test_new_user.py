"""The likeliest mistakes of a new user. Each message must name the cause, and then the remedy."""

import json
import os
import re
import subprocess

import pytest

from tests.harness import FILEMOVER
from tests.servers.site import free_port

ONE = "rules:\n  job:\n    from: in\n    to: out\n"
TO_BANK = ONE.replace("out", "bank:out")
SFTP = "connections: {bank: {type: sftp, host: 127.0.0.1, user: u, %s}}\n" + TO_BANK
MAIL = "email: {host: 127.0.0.1, from: a@example.com}"


def rule(keys, start="from: in, to: out, "):
    return f"rules: {{job: {{settle: 0s, retries: 0, {start}{keys}}}}}"


# The rules, the command, its exit status, and what it says, with … for any text.
MISTAKES = [
    (ONE, "check -r rule.yaml", 2, "there is no such rules file; correct --rules"),
    ("rules: [{from: in, to: out}]", "check", 2, "not in a list … write 'NAME:'"),
    ("rules: {from: in}", "check", 2, "'from' stands outside any rule; indent it"),
    (ONE.replace("from: ", "from:"), "check", 2, ":3: this key's colon has no space; put"),
    (ONE + "    match: *.csv", "check", 2, ":5: … put this in quotes"),
    (rule("source: in, to: out", ""), "check", 2, "key 'source'; did you mean 'from'?"),
    (rule("if_exists: replace"), "check", 2, "'if_exists'; it belongs to a destination"),
    (rule("keep_for: 30d"), "check", 2, "'keep_for'; it belongs under archive"),
    (rule("gzip: true"), "check", 2, "'gzip'; it is a step, so list it under steps"),
    (rule("from: 'in/*.csv', to: out", ""), "check", 2, "is a pattern … the pattern in match"),
    (rule("from: [in, b], to: out", ""), "check", 2, "one source; write a rule for each"),
    (rule("from: in, to: 'bank:/x'", ""), "check", 2, "no connection 'bank' … under connections"),
    (rule("wait_for: '{name}'"), "check", 2, 'no fixed text … like "{name}.done"'),
    (rule("wait_for: '*.done'"), "check", 2, 'not a pattern … like "{name}.done"'),
    (rule("to: {path: o, marker: '{name}'}", "from: in, "), "check", 2, "no fixed text … like"),
    (rule("notify: a@example.com"), "check", 2, "expected a map … success, failure"),
    (rule("notify: {failure: a@example.com}"), "check", 2, "a mail server; give settings.email"),
    (rule("match: .csv"), "check", 0, 'only that very name … write "*.csv"'),
    (rule("match: '^a.*'"), "check", 0, "read as a glob … write {regex:"),
    (rule("match: “*.csv”"), "check", 0, "curly quotes … type straight ones"),
    (rule("archive: {keep_for: 3m}"), "check", 0, "3m means minutes; for months, write 90d"),
    (rule("from: in, to: 'a, b'", ""), "check", 0, "is one folder; for several, write a list"),
    (rule("from: in, to: 'o/{name}'", ""), "check", 0, "a folder for each file … rename step"),
    (rule("from: in/a, to: out", ""), "check", 0, "is a file; put its folder in 'from'"),
    (rule("from: inn, to: out", ""), "once", 1, "No such file … or correct 'from'"),
    (rule("steps: {encrypt: {key_file: in/a}}"), "check", 2, "not a key … filemover keygen"),
    (SFTP % "key_file: in/a", "check", 2, "not a private … not its .pub file"),
    (SFTP % "password: '${PW}'", "check", 2, "not a reference; write it like ${env:NAME}"),
    (SFTP % "password: '${secret:bank.pw}'", "check", 2, "has no bank.pw; add … under [bank]"),
    (ONE, "once jbo", 2, "no rule or group 'jbo'; did you mean 'job'?"),
    (ONE, "once --rule jbo", 2, "no rule or group 'jbo'; did you mean 'job'?"),
    (ONE, "once rules.yaml", 2, "no rule or group … write --rules rules.yaml"),
    (ONE, "once --set day=1", 2, "no rule has this variable; write {var.day}"),
    (ONE, "run --dry-run", 2, "has no dry run; write filemover once --dry-run"),
    (ONE, "run job", 2, "runs every rule … write filemover once job"),
    (ONE, "run --rule job", 2, "runs every rule … write filemover once job"),
    (ONE, "-r x.yaml check --json", 2, "after the command; write filemover check -r x.yaml --json"),
    (ONE, "check rules.yaml", 2, "named with --rules; write filemover check --rules rules.yaml"),
    (ONE, "check job", 2, "looks at every rule; leave out job"),
    (ONE, "status rules.yaml", 2, "no rule or group … for a file, write --rules rules.yaml"),
    (ONE, "history a.csv b.csv", 2, "takes one glob; put it in quotes"),
    (ONE, "keygen a b", 2, "b is one argument too many; see filemover keygen --help"),
    (ONE, "once --now 0227-01-04", 2, "too far off; correct the year"),
    (ONE, "resend --since 9999-12-31T23:00-12:00", 2, "--since: date value out of range"),
    (SFTP % "password: '${secret:pw}'", "check", 2, "no section … like ${secret:SECTION.pw}"),
    (rule("since: 04/01/2027"), "check", 2, "two ways; write 2027-01-04 or 2027-04-01"),
    (ONE, "retry a.csv", 2, "'a.csv' is not an id; give the number"),
]


def says(result, words):
    pattern = ".*".join(map(re.escape, words.split(" … ")))
    assert re.search(pattern, result.stdout + result.stderr), result.stdout + result.stderr


@pytest.mark.parametrize(
    ("rules", "command", "status", "words"), MISTAKES, ids=[each[-1] for each in MISTAKES]
)
def test_a_mistake_in_the_rules_or_the_command(project, rules, command, status, words):
    project.put("in/a", b"a")
    project.put(".secrets.ini", b"[other]\n")
    project.write_rules(rules)
    says(project.run(*command.split(), status=status), words)
    assert project.tree("in") == {"a": b"a"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"host_key": None, "known_hosts": "rules.yaml"}, "is unknown … set `host_key: SHA256:"),
        ({"key_file": None, "password": "wrong"}, "refused the password … check `user`"),
        ({"port": "closed"}, "Connection refused; check `host`, `port`"),
    ],
)
def test_a_mistake_about_a_server(project, site_of, changes, words):
    site = site_of("sftp")
    options = {key: free_port() if each == "closed" else each for key, each in changes.items()}
    site.options = {key: each for key, each in (site.options | options).items() if each}
    project.rule({"bank": site}, to=site.location("bank"))
    says(project.run("check", "--connect", status=1), words)


@pytest.mark.parametrize("path", ["in", "in/a", "out", "rules.yaml"])
def test_a_missing_permission(project, path):
    project.put("in/a", b"a")
    (project.folder / "out").mkdir()
    project.rule()
    (project.folder / path).chmod(0)
    as_anyone = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*as_anyone, FILEMOVER, "once"]
    result = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    (project.folder / path).chmod(0o700)
    assert result.returncode == (2 if path == "rules.yaml" else 1)
    says(result, f"{path} … Permission denied … give filemover's user access")


def test_an_error_in_settings_does_not_hide_the_mail_server(project):
    notify = rule("notify: {failure: a@example.com}")
    project.write_rules(f"settings: {{timezone: Denver, {MAIL}}}\n{notify}")
    (message,) = project.run("check", status=2).stderr.splitlines()
    assert "'Denver' is not a time zone" in message


def test_keygen_makes_the_folder_of_its_own_example(project):
    project.run("keygen", "keys/backups.key")
    assert list(project.tree("keys")) == ["backups.key"]
    assert (project.folder / "keys").stat().st_mode & 0o777 == 0o700


def test_the_dry_run_of_resend_prints_json(project):
    project.put("in/a", b"a")
    project.rule()
    project.once()
    copies = json.loads(project.run("resend", "1", "--dry-run", "--json").stdout)
    assert copies == [{"rule": "job", "id": 1, "file": "a", "from": project.path("in/a")}]
    project.take("in/a")
    assert json.loads(project.run("resend", "1", "--dry-run", "--json", status=1).stdout) == []
