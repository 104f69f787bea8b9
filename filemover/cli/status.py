"""`filemover status`."""

from dataclasses import asdict
from typing import Annotated

import typer

from filemover.cli.completion import NamesArgument, RuleOption
from filemover.cli.context import JsonOption, RulesOption, print_json
from filemover.cli.reading import open_reading
from filemover.cli.standing import (
    STUCK,
    RuleStanding,
    ShownTrouble,
    Standing,
    Survey,
    WaitingGroup,
)
from filemover.cli.terminal import aligned, clock, counted, say, size_text

_HEADINGS = ("RULE", "STATE", "WAITING", "FAILED", "LAST DELIVERY", "NEXT RUN", "NEXT DEADLINE")
_HOST_HEADINGS = ("HOST", "STATE", "LAST SEEN", "VERSION", "RULES FILE", "ALONE RUNS")
_TITLES = {
    "in_doubt": "in doubt",
    "working": "being worked on",
    "marker": "waiting for a marker",
    "behind": "behind another file",
}


def status(
    names: NamesArgument = None,
    rule: RuleOption = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Files to show for each reason; 0 for all.")
    ] = 5,
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what waits, fails or is late, and why.

    It also shows each rule's last delivery and next run.

    The exit status is 1 if something has failed, is in doubt or is late.

    Example: filemover status payroll
    """
    with open_reading(rules) as reading:
        chosen = reading.named([*(names or ()), *(rule or ())])
        standing = Survey(reading, limit or None).of(chosen)
        if as_json:
            print_json(asdict(standing))
        else:
            _show(standing)
    raise typer.Exit(0 if standing.ok else 1)


def _show(standing: Standing) -> None:
    heading, *rows = aligned([_HEADINGS, *map(_row, standing.rules)])
    say(heading, bold=True)
    for rule, row in zip(standing.rules, rows, strict=True):
        say(row, state=rule.state)
    if standing.hosts:
        _show_hosts(standing)
    if not standing.running:
        say()
        say("filemover is not running; nothing moves until filemover run or once.")
    if standing.troubles:
        _show_details("The service", standing.troubles, [])
    for rule in standing.rules:
        if rule.troubles or rule.unfinished:
            note = " (no longer in the rules file)" if rule.state == "removed" else ""
            _show_details(rule.rule + note, rule.troubles, rule.unfinished)


def _show_hosts(standing: Standing) -> None:
    cells = []
    for host in standing.hosts:
        own = ", ".join(rule.rule for rule in standing.rules if rule.host == host.host)
        seen = clock(host.last_seen or "")
        cells.append((host.host, host.state, seen, host.version, host.rules, own or "-"))
    heading, *rows = aligned([_HOST_HEADINGS, *cells])
    say()
    say(heading, bold=True)
    for host, row in zip(standing.hosts, rows, strict=True):
        say(row, state="failed" if host.state == "lost" else "ok")


def _row(rule: RuleStanding) -> tuple[str, ...]:
    stuck = sum(group.files for group in rule.unfinished if group.reason in STUCK)
    waiting = sum(group.files for group in rule.unfinished) - stuck
    times = (rule.last_delivery and rule.last_delivery.at, rule.next_run, rule.next_deadline)
    last, run, deadline = (clock(each) if each else "" for each in times)
    return (
        *(rule.rule, rule.state, str(waiting), str(stuck)),
        *(last or "-", run or rule.schedule or "-", deadline or "-"),
    )


def _show_details(title: str, troubles: list[ShownTrouble], groups: list[WaitingGroup]) -> None:
    say()
    say(title, bold=True)
    for trouble in troubles:
        what = "late" if trouble.step == "expect" else f"{trouble.step} failed"
        since = f" since {clock(trouble.since)}" if trouble.since else ""
        say(f"  {what}{since}", state="failed")
        _show_fields("    ", cause=trouble.cause, remedy=trouble.remedy)
    for group in groups:
        _show_group(group)


def _show_group(group: WaitingGroup) -> None:
    title = _TITLES.get(group.reason, group.reason) + (f" at {group.step}" if group.step else "")
    state = group.reason if group.reason in STUCK else "waiting"
    say(f"  {title}: {counted(group.files, 'file')}, {size_text(group.size)}", state=state)
    for file in group.first:
        say(f"    {file.id} {file.file}: {file.why}")
        if group.reason in STUCK:
            _show_fields("      ", cause=file.cause, remedy=file.remedy, resolve=file.resolve)
    if more := group.files - len(group.first):
        say(f"    and {more} more; --limit 0 shows all")


def _show_fields(indent: str, **fields: str) -> None:
    for name, text in fields.items():
        if text:
            say(f"{indent}{name + ':':<9}{text}")
