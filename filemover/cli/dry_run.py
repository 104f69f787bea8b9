"""Prints what `once` would do."""

import sys
from datetime import datetime

from filemover.app.dry_run import DryRun, Route
from filemover.cli.terminal import complain, print_json_array, say
from filemover.engine.output_names import lossy_overwrites
from filemover.rules.rulebook import Rulebook
from filemover.text.names import printable
from filemover.text.units import format_size
from filemover.text.words import counted


def show_routes(
    rulebook: Rulebook, chosen: list[str], fixed_now: datetime | None, *, again: bool, as_json: bool
) -> bool:
    """Print each file's route, and return True if every source could be listed."""
    dry_run = DryRun(rulebook, fixed_now, again=again)
    routes = dry_run.routes(chosen, _warn)
    if as_json:
        print_json_array(each._asdict() for each in routes)
    else:
        count = 0
        for route in routes:
            count += 1
            _show(route)
        say(f"{counted(count, 'file')} would be taken. Nothing was changed.")
    for name in chosen:
        for warning in lossy_overwrites(rulebook.rules[name]):
            _warn(name, warning)
    for error in dry_run.failures:
        complain(error)
    return not dry_run.failures


def _warn(rule: str, warning: str) -> None:
    print(printable(f"warning: {rule}: {warning}"), file=sys.stderr)


def _show(route: Route) -> None:
    size = "" if route.size is None else f" ({format_size(route.size)})"
    lines = [f"-> {to}" for to in route.to]
    lines += [f"archived as {route.archive}"] if route.archive else []
    lines += ["removed from the source"] if route.removes_source else []
    say(f"{route.rule}: {route.file}{size}")
    for line in lines + route.notes:
        say(f"  {line}")
