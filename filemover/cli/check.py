"""`filemover check`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from filemover.app.arguments import Usage
from filemover.app.check import CheckResult, check_connections, check_rules
from filemover.cli.options import JsonOption, RulesOption, read_rules
from filemover.cli.terminal import print_json, say
from filemover.config.problems import RulesError
from filemover.text.words import counted


def check(
    rules: RulesOption = None,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try every location and login. Leaves no trace.")
    ] = False,
    no_secrets: Annotated[
        bool, typer.Option("--no-secrets", help="Check only the text: read no secret or key.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Validate the rules, with their keys and programs.

    Example: filemover check --connect
    """
    if connect and no_secrets:
        raise Usage("--connect needs the secrets", "leave out --no-secrets")
    try:
        rulebook = read_rules(rules, needs_secrets=not no_secrets)
    except RulesError as error:
        if not as_json:
            raise
        print_json([CheckResult("error", str(problem))._asdict() for problem in error.problems])
        raise typer.Exit(2) from None
    of_rules = _collect(check_rules(rulebook, with_secrets=not no_secrets), show=not as_json)
    of_connections = _collect(check_connections(rulebook), show=not as_json) if connect else []
    status = 2 if _has_error(of_rules) else 1 if _has_error(of_connections) else 0
    if as_json:
        print_json([result._asdict() for result in of_rules + of_connections])
    elif status == 0:
        say(f"{rulebook.path}: {counted(len(rulebook.rules), 'rule')}, no errors")
    raise typer.Exit(status)


def _has_error(results: list[CheckResult]) -> bool:
    return any(result.level == "error" for result in results)


def _collect(results: Iterator[CheckResult], *, show: bool) -> list[CheckResult]:
    collected = []
    for result in results:
        collected.append(result)
        if show:
            print(f"{result.level:<7} {result.message}", flush=True)
    return collected
