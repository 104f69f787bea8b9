"""`filemover once`."""

import os
import signal
import sys
import threading
from typing import Annotated

import typer

from filemover.cli.completion import NamesArgument, RuleOption
from filemover.cli.context import (
    JsonOption,
    RulesOption,
    Usage,
    moment,
    print_json,
    read_rules,
    rules_named,
    working_engine,
)
from filemover.config.folders import Layout
from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.engine.worker import sweep_spool
from filemover.rules.rulebook import Rulebook
from filemover.service import deadlines
from filemover.service.notices.notifier import Notifier
from filemover.service.pruning import prune_history

_YEARS = range(1000, 9000)
"""They leave room for any shift, such as `{now-1d}`."""


def once(
    names: NamesArgument = None,
    rule: RuleOption = None,
    rules: RulesOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show each file's route, and change nothing.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Give {var.NAME} a value. Repeatable."),
    ] = None,
    now: Annotated[
        str | None, typer.Option(metavar="DATE", help="Let {now} stand for this date.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Take files that have been delivered before, too.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make one pass, then exit. It is safe beside the service.

    Example: filemover once payroll --now 2027-01-04 --dry-run
    """
    rulebook = read_rules(rules, _variables(assignments or []))
    names = [*(names or ()), *(rule or ())]
    chosen = _choose(rulebook, names)
    fixed_now = moment(now, "--now", rulebook.settings.timezone) if now else None
    if fixed_now and fixed_now.year not in _YEARS:
        raise Usage(f"--now {now} is too far off", "correct the year")
    if dry_run:
        from filemover.cli.dry_run import show_routes

        succeeded = show_routes(rulebook, chosen, fixed_now, again=again, as_json=as_json)
        raise typer.Exit(0 if succeeded else 1)
    with working_engine(rulebook, fixed_now) as engine:
        chosen = _those_here(engine, chosen, names)
        schedulers = [
            RuleScheduler(engine.contexts[name], once=True, again=again) for name in chosen
        ]
        notifier = Notifier(engine, once=True)
        for scheduler in schedulers:
            scheduler.after_run = notifier.after_run
        _run_all(engine, schedulers)
        missed = notifier.finish(chosen)
        prune_history(scheduler.context for scheduler in schedulers)
        summaries = {
            scheduler.context.name: _summarise(scheduler, missed) for scheduler in schedulers
        }
    if as_json:
        print_json(summaries)
    succeeded = all(summary["ok"] for summary in summaries.values())
    raise typer.Exit(0 if succeeded else 1)


def _variables(assignments: list[str]) -> dict[str, str]:
    for text in assignments:
        if "=" not in text:
            raise Usage(f"--set {text} has no value", "write --set NAME=VALUE")
    return dict(text.split("=", 1) for text in assignments)


def _choose(rulebook: Rulebook, names: list[str]) -> list[str]:
    chosen = []
    for name in rules_named(rulebook.groups, names):
        rule = rulebook.rules[name]
        if rule.enabled and rule.on_demand:
            chosen.append(name)
        elif name in names:
            key = "on_demand" if rule.enabled else "enabled"
            raise Usage(f"the rule '{name}' has {key}: false", "change that to run it")
    return chosen


def _those_here(engine: Engine, chosen: list[str], names: list[str]) -> list[str]:
    for context in (engine.contexts[name] for name in chosen):
        if not context.is_here and context.name in names:
            raise Usage(
                f"only the host {context.home} runs the rule '{context.name}'", "run it there"
            )
        if not context.is_here:
            context.log.info("elsewhere", host=context.home)
    return [name for name in chosen if engine.contexts[name].is_here]


def _run_all(engine: Engine, schedulers: list[RuleScheduler]) -> None:
    layout = Layout(engine.rulebook)
    finished = {scheduler.context.name: threading.Event() for scheduler in schedulers}

    def work(scheduler: RuleScheduler) -> None:
        name = scheduler.context.name
        try:
            # So that one pass takes a file along a whole chain of rules.
            for other, event in finished.items():
                targets = layout.targets[other] if other != name else []
                if any(layout.scans(name, target.folder) for target in targets):
                    event.wait()
            scheduler.request_scan()
            scheduler.work()
        finally:
            finished[name].set()

    def stop(_number: int, _frame: object) -> None:
        if engine.stopping.is_set():
            os._exit(1)
        engine.stopping.set()
        for scheduler in schedulers:
            scheduler.wake()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    sweep_spool(engine.journal)
    for scheduler in schedulers:
        threading.Thread(target=work, args=(scheduler,), daemon=True).start()
    if sys.stderr.isatty():
        from filemover.cli.progress import show_progress

        show_progress(
            {scheduler.context: finished[scheduler.context.name] for scheduler in schedulers}
        )
    for event in finished.values():
        event.wait()


def _summarise(scheduler: RuleScheduler, missed: set[str]) -> dict[str, int]:
    context = scheduler.context
    totals = context.journal.transfers.unfinished_totals(context.id)
    backlog = {state: files for state, (files, _) in totals.items()}
    counts = {"delivered": 0, **context.stats.outcomes, **backlog}
    # A file that is `left` or still `waiting` is where the rules want it.
    ok = not (
        counts.keys() & {"failed", "in_doubt", "quarantined", "vanished"}
        or scheduler.troubles.present.keys() - {deadlines.STEP}
        or context.name in missed
        or scheduler.breakdowns
        or context.engine.stopping.is_set()
    )
    (context.log.info if ok else context.log.warning)("finished", **counts)
    return {"ok": ok, **counts}
