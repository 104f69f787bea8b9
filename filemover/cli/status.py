"""`filemover status`."""

from dataclasses import asdict
from typing import Annotated

import typer

from filemover.app.status import STUCK, RuleStatus, Status, StatusQuery, TroubleStatus, WaitingGroup
from filemover.app.view import open_view, plain_time
from filemover.cli.options import JsonOption, NamesArgument, RuleOption, RulesOption
from filemover.cli.terminal import aligned, counted, print_json, say, size_text
from filemover.config.loader import find_rules_file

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
    with open_view(find_rules_file(rules)) as view:
        report = StatusQuery(view, limit or None).run([*(names or ()), *(rule or ())])
        if as_json:
            print_json(asdict(report))
        else:
            _show(report)
    raise typer.Exit(0 if report.ok else 1)


def _show(report: Status) -> None:
    heading, *rows = aligned([_HEADINGS, *map(_row, report.rules)])
    say(heading, bold=True)
    for rule, row in zip(report.rules, rows, strict=True):
        say(row, state=rule.state)
    if report.hosts:
        _show_hosts(report)
    if not report.running:
        say()
        say("filemover is not running; nothing moves until filemover run or once.")
    if report.troubles:
        _show_details("The service", report.troubles, [])
    for rule in report.rules:
        if rule.troubles or rule.unfinished:
            note = " (no longer in the rules file)" if rule.state == "removed" else ""
            _show_details(rule.rule + note, rule.troubles, rule.unfinished)


def _show_hosts(report: Status) -> None:
    cells = []
    for host in report.hosts:
        own = ", ".join(rule.rule for rule in report.rules if rule.host == host.host)
        seen = plain_time(host.last_seen)
        cells.append((host.host, host.state, seen, host.version, host.rules, own or "-"))
    heading, *rows = aligned([_HOST_HEADINGS, *cells])
    say()
    say(heading, bold=True)
    for host, row in zip(report.hosts, rows, strict=True):
        say(row, state="failed" if host.state == "lost" else "ok")


def _row(rule: RuleStatus) -> tuple[str, ...]:
    stuck = sum(group.files for group in rule.unfinished if group.reason in STUCK)
    waiting = sum(group.files for group in rule.unfinished) - stuck
    delivery = rule.last_delivery
    times = (delivery.at if delivery else None, rule.next_run, rule.next_deadline)
    last, run, deadline = map(plain_time, times)
    return (
        *(rule.rule, rule.state, str(waiting), str(stuck)),
        *(last or "-", run or rule.schedule or "-", deadline or "-"),
    )


def _show_details(title: str, troubles: list[TroubleStatus], groups: list[WaitingGroup]) -> None:
    say()
    say(title, bold=True)
    for trouble in troubles:
        what = "late" if trouble.step == "expect" else f"{trouble.step} failed"
        since = f" since {plain_time(trouble.since)}" if trouble.since else ""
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
