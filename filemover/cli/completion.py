"""Completes the names of rules and groups in the shell."""

from pathlib import Path
from typing import Annotated

import typer

from filemover.cli.context import read_rules
from filemover.config.problems import RulesError


def rule_names(context: typer.Context, incomplete: str) -> list[str]:
    path = context.params.get("rules")
    try:
        rules = read_rules(Path(path) if path else None, needs_secrets=False).rules
    except RulesError:
        return []
    known = {*rules, *(rule.group for rule in rules.values() if rule.group)}
    return sorted(name for name in known if name.startswith(incomplete))


NamesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[RULE or GROUP]...",
        help="By default, all.",
        show_default=False,
        autocompletion=rule_names,
    ),
]
RuleOption = Annotated[
    list[str] | None,
    typer.Option(
        "--rule", metavar="NAME", help="A rule or group. Repeatable.", autocompletion=rule_names
    ),
]
