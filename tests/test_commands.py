import os
import signal

import pytest
from pydantic import ValidationError

from filemover.errors import InDoubt, NeedsOperator
from filemover.options import Scope
from filemover.steps.command import Command
from filemover.system import processes
from filemover.system.secrets import Vault
from filemover.text.templates import Values
from tests.servers.site import wait_until
from tests.steps.context import NOW
from tests.steps.streams import processes_with


@pytest.fixture
def command(tmp_path):
    scope = Scope(Vault(tmp_path, tmp_path / ".secrets.ini"))
    return lambda written: Command.model_validate(written, context=scope)


def run(command, name="a.csv"):
    lines = []
    command.program(Values(NOW, name), {"FILEMOVER_NAME": name}).run(lines.append)
    return lines


@pytest.mark.parametrize("name", ["a b", "it's", "$(date)", "%s", "{name}", "a;b"])
def test_a_name_stays_one_argument(command, name):
    assert run(command("printf '<%s>' {name}"), name) == [f"<{name}>"]


def test_a_name_is_not_taken_for_an_option(command):
    with pytest.raises(NeedsOperator, match="for an option"):
        run(command("basename {name}"), "-a")
    assert run(command("basename -- {name}"), "-a") == ["-a"]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("", "empty"),
        ([], "empty"),
        ("echo 'a", "cannot be split"),
        ("cat | sort", "without a shell"),
        ("{name} x", "may not choose the program"),
        ("sh -c 'cat {name}'", "as code"),
        ("sh -cx 'cat {name}'", "as code"),
        ("sh -c -- 'cat {name}'", "as code"),
        ("nice /bin/bash -c -o pipefail 'cat {name}'", "as code"),
        ({"run": "true", "env": {"A=B": "c"}}, "cannot name a variable"),
        ({"run": "true", "timeout": "0"}, "more than zero"),
    ],
)
def test_a_bad_command_is_refused(command, written, cause):
    with pytest.raises(ValidationError, match=cause):
        command(written)


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ('echo --where="a > 1 && b"', "--where=a > 1 && b"),
        ('echo --who="Ann \'s"', "--who=Ann 's"),
        ("echo \\; '|'", "; |"),
        ("""sh -c 'echo "$2"' sh -source {name}""", "a.csv"),
    ],
)
def test_what_is_quoted_or_follows_a_script_is_text(command, written, printed):
    assert run(command(written)) == [printed]


def test_it_runs_in_the_rules_folder_and_its_secrets_are_masked(command, tmp_path):
    (tmp_path / "token").write_text("tangerine-42\n")
    written = {"run": "sh -c 'pwd; echo is $TOKEN'", "env": {"TOKEN": "${file:token}"}}
    assert run(command(written)) == [str(tmp_path), "is ***"]


def test_a_failure_quotes_the_last_line(command):
    with pytest.raises(NeedsOperator, match="sh exited with status 3: no luck"):
        run(command("sh -c 'echo no luck >&2; exit 3'"))


def test_a_killed_command_is_in_doubt(command):
    with pytest.raises(InDoubt, match="signal 9"):
        run(command("sh -c 'kill -9 $$'"))


def test_the_deadline_ends_the_children_too(command, tmp_path):
    env = {"MARK": str(tmp_path / "mark")}
    with pytest.raises(InDoubt, match="was ended after"):
        run(command({"run": "sh -c 'sleep 600 & wait'", "timeout": "300ms", "env": env}))
    wait_until(lambda: not processes_with(env["MARK"]))


def test_the_deadline_holds_for_a_command_that_cannot_be_ended(command, monkeypatch):
    groups = []

    def deny(group, _signal):
        groups.append(group)
        raise PermissionError

    with monkeypatch.context() as patch, pytest.raises(InDoubt):
        patch.setattr(os, "killpg", deny)
        patch.setattr(processes, "_EXIT_TIMEOUT", 0.01)
        run(command({"run": "sh -c 'exec sleep 600 >&- 2>&-'", "timeout": "50ms"}))
    os.killpg(*groups, signal.SIGKILL)


def test_endless_output_is_cut_in_the_log(command):
    lines = run(command("seq 5000"))
    assert lines[999:] == ["1000", "(only the first 1000 lines are logged)"]


def test_check_finds_a_program_that_cannot_run(command, tmp_path):
    script = tmp_path / "load"
    script.write_text("#!/bin/sh\n")
    assert "not an executable" in next(iter(command("./load").check())).message
    script.chmod(0o755)
    assert not list(command("./load").check())
    assert list(command("load").check())
    assert not list(command({"run": "load", "env": {"PATH": str(tmp_path)}}).check())
