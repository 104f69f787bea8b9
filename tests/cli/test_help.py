import os
import shlex

import pytest
import typer

from filemover.cli.main import application

TOP_LEVEL = typer.main.get_command(application()).commands
COMMANDS = {
    f"{name} {word}".strip(): command
    for name, each in TOP_LEVEL.items()
    for word, command in getattr(each, "commands", {"": each}).items()
}


def test_every_command_of_the_interface_is_there():
    assert set(TOP_LEVEL) == {
        *("pause", "resume", "user", "token", "console"),
        *("run", "once", "check", "status", "history", "retry", "skip", "resend"),
        *("audit", "import", "keygen", "schema", "carry-journal"),
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name, capsys):
    command = COMMANDS[name]
    with pytest.raises(SystemExit):
        application(name.split()[0])([*name.split(), "--help"])
    assert f"Example: filemover {name}" in capsys.readouterr().out
    example = command.help.split(f"Example: filemover {name}")[1].splitlines()[0]
    command.make_context(name, shlex.split(example.split(" > ")[0]))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_the_rules_file(name):
    assert ["--rules", "-r"] in [option.opts for option in COMMANDS[name].params]


def complete(project, line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    environment = os.environ | words | {"_FILEMOVER_COMPLETE": "complete_bash"}
    return project.run(env=environment).stdout.split()


def test_completion_offers_commands_rules_groups_and_states(project):
    project.write_rules("rules: {payroll: {from: in, to: out, group: partners}}")
    (project.folder / "other.yaml").write_text("rules: {pears: {from: in, to: out}}")
    assert complete(project, "filemover his") == ["history"]
    assert complete(project, "filemover once pa") == ["partners", "payroll"]
    assert complete(project, "filemover history -r other.yaml --rule p") == ["pears"]
    assert complete(project, "filemover history --state in") == ["in_doubt"]


def test_completion_is_silent_about_bad_rules(project):
    project.write_rules("rules: [")
    assert complete(project, "filemover status p") == []
