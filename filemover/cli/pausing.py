"""`filemover pause` and `resume`."""

from dataclasses import asdict
from typing import Annotated

import typer

from filemover.app import pausing
from filemover.app.view import plain_time
from filemover.cli.actor import ReasonOption, shell_actor
from filemover.cli.context import working_engine
from filemover.cli.options import JsonOption, RuleOption, RulesOption, complete_rule, read_rules
from filemover.cli.terminal import print_json, say

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="RULE|GROUP", show_default=False, autocompletion=complete_rule),
]
Connections = Annotated[
    list[str] | None,
    typer.Option("--connection", metavar="NAME", help="A connection. Repeatable."),
]


def pause(
    names: Names = None,
    rule: RuleOption = None,
    connections: Connections = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="End by itself after this long.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="End by itself at this date and time.")
    ] = None,
    reason: ReasonOption = "",
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let a rule, a group or a connection start no more work. Its files wait.

    Work that has started is finished. The pause outlasts a restart.

    Example: filemover pause --connection bank --for 2h --reason "their maintenance"
    """
    actor, wanted = shell_actor(reason), [*(names or ()), *(rule or ())]
    with working_engine(read_rules(rules)) as engine:
        results = pausing.pause(
            engine, wanted, connections or (), actor, duration=duration or "", until=until or ""
        )
    if as_json:
        print_json(list(map(asdict, results)))
        return
    for each in results:
        end = plain_time(each.until) or f"filemover resume {_argument(each)}"
        say(f"{_subject(each)} is paused until {end}.")
        if each.deadline:
            say(f"  The deadline at {plain_time(each.deadline)} still counts.")


def resume(
    names: Names = None,
    rule: RuleOption = None,
    connections: Connections = None,
    reason: ReasonOption = "",
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a pause. A service that is running takes up the waiting files at once.

    Example: filemover resume payroll
    """
    actor, wanted = shell_actor(reason), [*(names or ()), *(rule or ())]
    with working_engine(read_rules(rules)) as engine:
        results = pausing.resume(engine, wanted, connections or (), actor)
    if as_json:
        print_json(list(map(asdict, results)))
        return
    for each in results:
        state = "is no longer paused" if each.was_paused else "was not paused"
        but = f", but {each.waits_because}" if each.waits_because else ""
        say(f"{_subject(each)} {state}{but}.")


def _subject(result: pausing.PauseResult) -> str:
    return f"The rule {result.rule}" if result.rule else f"The connection {result.connection}"


def _argument(result: pausing.PauseResult) -> str:
    return result.rule or f"--connection {result.connection}"
