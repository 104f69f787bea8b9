"""`filemover status`."""

from dataclasses import asdict
from typing import Annotated

import typer

from filemover.app.problems import Problem
from filemover.app.status import STUCK, RuleStatus, Status, StatusQuery
from filemover.app.view import open_view, plain_time
from filemover.cli.options import JsonOption, NamesArgument, RuleOption, RulesOption
from filemover.cli.terminal import aligned, print_json, say, size_text
from filemover.config.loader import find_rules_file
from filemover.errors import with_remedy
from filemover.text.words import counted

_HEADINGS = ("RULE", "STATE", "WAITING", "FAILED", "LAST DELIVERY", "NEXT RUN", "NEXT DEADLINE")
_HOST_HEADINGS = ("HOST", "STATE", "LAST SEEN", "VERSION", "RULES FILE", "ALONE RUNS")
_TITLES = {
    "in_doubt": "in doubt",
    "working": "being worked on",
    "marker": "waiting for a marker or companion",
    "member": "waiting to go with other files",
    "behind": "behind another file",
    "paused": "waiting for the pause to end",
    "window": "waiting for the window",
}
_MOST_RULES = 10


def status(
    names: NamesArgument = None,
    rule: RuleOption = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Files to show for each cause; 0 for all.")
    ] = 5,
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what waits, fails or is late, and why.

    Failures are grouped by cause. It also shows pauses, last deliveries and next runs.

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
    for problem in report.problems:
        _show_problem(problem)
    for rule in report.rules:
        _show_waiting(rule)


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
    delivery = rule.last_delivery
    times = (delivery.at if delivery else None, rule.next_run, rule.next_deadline)
    last, run, deadline = map(plain_time, times)
    return (
        *(rule.rule, rule.state, str(rule.waiting), str(rule.failed + rule.in_doubt)),
        *(last or "-", run or rule.schedule or "-", deadline or "-"),
    )


def _show_problem(problem: Problem) -> None:
    first, *others = problem.rules
    title = counted(len(problem.rules), "rule") if others else first.rule or "The service"
    title += f": {_TITLES.get(problem.state, problem.state)}"
    title += "" if others or problem.state == "late" else _at(first.steps)
    title += f" since {plain_time(problem.since)}" if problem.since else ""
    if problem.files:
        title += f", {counted(problem.files, 'file')}, {size_text(problem.size)}"
    say()
    say(title, state=problem.state, bold=True)
    _show_fields(
        "  ", cause=problem.cause, remedy=problem.remedy, where=_where(problem) if others else ""
    )
    is_bulk = problem.state == "failed" and problem.files > 1 and not problem.is_duplicate
    if is_bulk:
        _show_fields("  ", resolve=_bulk_advice(problem))
    for file in problem.first:
        members = f" (with {counted(file.members, 'file')})" * bool(file.members)
        say(f"  {file.id} {file.file}{members}: {file.why}")
        cause = "" if file.cause == problem.cause else file.cause
        _show_fields("    ", cause=cause, ask=file.ask, resolve="" if is_bulk else file.resolve)
    _show_rest("  ", problem.files - len(problem.first))


def _at(steps: list[str]) -> str:
    # A delivery in doubt has the step `doubt`, which would only repeat its state.
    named = [step for step in steps if step != "doubt"]
    return f" at {' and '.join(named)}" if named else ""


def _where(problem: Problem) -> str:
    places = [
        it.rule + _at(it.steps) + f" ({counted(it.files, 'file')})" * bool(it.files)
        for it in problem.rules[:_MOST_RULES]
    ]
    more = len(problem.rules) - len(places)
    return ", ".join(places) + f", and {more} more" * bool(more)


def _bulk_advice(problem: Problem) -> str:
    names = [each.rule for each in problem.rules if each.files]
    options = " ".join(f"--rule {name}" for name in names[:_MOST_RULES])
    rest = " (and so on for the other rules)" * (len(names) > _MOST_RULES)
    return f"filemover retry {options}{rest}, or give up on a file: filemover skip ID"


def _show_waiting(rule: RuleStatus) -> None:
    groups = [each for each in rule.unfinished if each.reason not in STUCK]
    hold = rule.pause or rule.window
    if not (groups or hold or rule.state == "removed"):
        return
    say()
    say(rule.rule + " (no longer in the rules file)" * (rule.state == "removed"), bold=True)
    if hold:
        say(f"  {with_remedy(hold.cause, hold.remedy)}", state="waiting")
    for group in groups:
        title = _TITLES.get(group.reason, group.reason)
        say(f"  {title}: {counted(group.files, 'file')}, {size_text(group.size)}", state="waiting")
        for file in group.first:
            say(
                f"    {file.id} {file.file}"
                + ("" if hold and file.why == hold.cause else f": {file.why}")
            )
        _show_rest("    ", group.files - len(group.first))


def _show_rest(indent: str, more: int) -> None:
    if more > 0:
        say(f"{indent}and {more} more; --limit 0 shows all")


def _show_fields(indent: str, **fields: str) -> None:
    for name, text in fields.items():
        if text:
            say(f"{indent}{name + ':':<9}{text}")
