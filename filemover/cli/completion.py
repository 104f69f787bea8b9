"""Completes the names of rules and groups in the shell."""

from pathlib import Path
from typing import Annotated

import typer

from filemover.cli.context import names_and_groups, read_rules
from filemover.config.problems import RulesError


def rule_names(context: typer.Context, incomplete: str) -> list[str]:
    path = context.params.get("rules")
    try:
        groups = read_rules(Path(path) if path else None, needs_secrets=False).groups
    except RulesError:
        return []
    return sorted(name for name in names_and_groups(groups) if name.startswith(incomplete))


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
