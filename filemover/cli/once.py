"""`filemover once`."""

import os
import sys
from typing import Annotated

import typer

from filemover.app.arguments import Usage, assigned, moment, rules_named
from filemover.cli.actor import ReasonOption, shell_actor
from filemover.cli.context import working_engine
from filemover.cli.options import JsonOption, NamesArgument, RuleOption, RulesOption, read_rules
from filemover.cli.terminal import print_json
from filemover.engine.engine import Engine
from filemover.journal.events import Action, Actor
from filemover.rules.rulebook import Rulebook
from filemover.service.once import run_once
from filemover.service.threads import RuleThreads

_YEARS = range(1000, 9000)
"""The years that `--now` accepts. They leave room for any shift, such as `{now-1d}`."""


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
    reason: ReasonOption = "",
    as_json: JsonOption = False,
) -> None:
    """Make one pass, then exit. It is safe beside the service.

    Example: filemover once payroll --now 2027-01-04 --dry-run
    """
    rulebook = read_rules(rules, assigned(assignments))
    names = [*(names or ()), *(rule or ())]
    chosen = _choose(rulebook, names)
    fixed_now = moment(now, "--now", rulebook.settings.timezone) if now else None
    if fixed_now and fixed_now.year not in _YEARS:
        raise Usage(f"--now {now} is too far off", "correct the year")
    if dry_run:
        from filemover.cli.dry_run import show_routes

        succeeded = show_routes(rulebook, chosen, fixed_now, again=again, as_json=as_json)
        raise typer.Exit(0 if succeeded else 1)
    actor = shell_actor(reason)
    with working_engine(rulebook, fixed_now) as engine:
        here = _on_this_host(engine, chosen, names)
        # A plain pass from cron or a timer is the rules' schedule, and nobody's decision.
        if again or reason or now or assignments or os.isatty(0):
            _add_to_audit(engine, here, actor, "again" if again else "run", now, assignments or [])
        summaries = run_once(engine, here, again=again, wait=_wait)
    if as_json:
        print_json({name: {"ok": each.ok, **each.counts} for name, each in summaries.items()})
    raise typer.Exit(0 if all(each.ok for each in summaries.values()) else 1)


def _add_to_audit(
    engine: Engine,
    names: list[str],
    actor: Actor,
    action: Action,
    now: str | None,
    assignments: list[str],
) -> None:
    detail = ", ".join([*([f"now={now}"] if now else []), *assignments])
    with engine.journal.commit():
        for name in names:
            engine.journal.events.add_action(
                actor, action, rule=engine.rule_ids[name], detail=detail
            )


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


def _on_this_host(engine: Engine, chosen: list[str], names: list[str]) -> list[str]:
    for context in (engine.contexts[name] for name in chosen):
        if not context.is_here and context.name in names:
            raise Usage(
                f"only the host {context.home} runs the rule '{context.name}'", "run it there"
            )
        if not context.is_here:
            context.log.info("elsewhere", host=context.home)
    return [name for name in chosen if engine.contexts[name].is_here]


def _wait(threads: RuleThreads) -> None:
    if sys.stderr.isatty():
        from filemover.cli.progress import show_progress

        show_progress({scheduler.context: ended for scheduler, ended in threads.ended.items()})
    threads.wait()
