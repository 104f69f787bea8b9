"""The options that several commands share, and their completion in the shell."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from filemover.app.arguments import names_and_groups
from filemover.config.loader import find_rules_file, load
from filemover.config.problems import RulesError
from filemover.rules.rulebook import Rulebook


def read_rules(
    path: Path | None, variables: Mapping[str, str] = {}, *, needs_secrets: bool = True
) -> Rulebook:
    return load(find_rules_file(path), variables=variables, needs_secrets=needs_secrets)


def complete_rule(context: typer.Context, incomplete: str) -> list[str]:
    path = context.params.get("rules")
    try:
        groups = read_rules(Path(path) if path else None, needs_secrets=False).groups
    except RulesError:
        return []
    return sorted(name for name in names_and_groups(groups) if name.startswith(incomplete))


NamesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="RULE|GROUP",
        help="By default, all.",
        show_default=False,
        autocompletion=complete_rule,
    ),
]
RuleOption = Annotated[
    list[str] | None,
    typer.Option(
        "--rule", metavar="NAME", help="A rule or group. Repeatable.", autocompletion=complete_rule
    ),
]
RulesOption = Annotated[
    Path | None,
    typer.Option(
        "--rules",
        "-r",
        metavar="PATH",
        help="The rules file. Else $FILEMOVER_RULES, ./rules.yaml or /etc/filemover/rules.yaml.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
