"""A line for each rule, and one headline for all. It reads no file's row but the last delivery."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from filemover.app.problems import count_problems
from filemover.app.survey import Hold, Survey
from filemover.app.view import View
from filemover.journal.backlog import WHOLE_SERVICE, count_unfinished, last_deliveries
from filemover.rules.cron import Cron
from filemover.rules.rule import Rule
from filemover.rules.schedule import Interval
from filemover.text.words import counted

Health = Literal["ok", "attention", "stopped"]


@dataclass
class LastDelivery:
    id: int
    file: str
    at: str | None


@dataclass
class RuleSummary:
    rule: str
    state: str = "ok"
    group: str = ""
    description: str = ""
    host: str | None = None
    source: str = ""
    destinations: list[str] = field(default_factory=list)
    waiting: int = 0
    failed: int = 0
    in_doubt: int = 0
    last_delivery: LastDelivery | None = None
    schedule: str | None = None
    next_run: str | None = None
    next_deadline: str | None = None
    pause: Hold | None = None
    window: Hold | None = None


@dataclass
class HostStatus:
    host: str
    state: str
    last_seen: str | None
    version: str
    rules: str


@dataclass
class Overview:
    health: Health
    headline: str
    running: bool
    problems: int
    rules: list[RuleSummary]
    hosts: list[HostStatus]


def overview(view: View, names: Sequence[str] = ()) -> Overview:
    """Sum up the named rules and groups, or all rules."""
    return overview_of(Survey(view), names)


def overview_of(survey: Survey, names: Sequence[str]) -> Overview:
    view, running = survey.view, survey.presence.anyone
    rules = list(map(_Summaries(survey).of, view.rules_named(names)))
    # A rule that has left the rules file matters only while it has files.
    rules = [it for it in rules if it.state != "removed" or it.waiting or it.failed or it.in_doubt]
    problems = count_problems(survey, names)
    hosts = [
        HostStatus(it.name, it.state, view.iso_time(it.seen_at), it.version, it.fingerprint)
        for it in ([] if view.is_limited else survey.hosts)
    ]
    if view.is_limited and not view.rules:  # A group that was renamed must not look healthy.
        return Overview("attention", "No rule is in your groups", running, problems, rules, hosts)
    health: Health = "stopped" if not running else "attention" if problems else "ok"
    return Overview(health, _headline(survey, rules), running, problems, rules, hosts)


class _Summaries:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._view = view = survey.view
        tables = view.tables
        self._homes = tables.rules.homes() if tables else {}
        self._unfinished = count_unfinished(tables.database) if tables else {}
        self._last = last_deliveries(tables.database) if tables else {}
        self._stuck = Counter[tuple[int, str]]()
        for group in survey.stuck:
            self._stuck[group.rule, group.state] += group.files

    def of(self, name: str) -> RuleSummary:
        summary, view, survey = RuleSummary(name), self._view, self._survey
        if rule := view.rules.get(name):
            summary.group, summary.description = rule.group, rule.description
            summary.source = str(rule.source)
            summary.destinations = list(dict.fromkeys(str(each.path) for each in rule.to))
            if rule.enabled:
                self._add_times(summary, rule)
        if number := view.ids.get(name):
            self._add_files(summary, number)
        steps = {trouble.step for trouble, _ in survey.troubles.get(number or -1, ())}
        summary.state = _state(summary, steps, survey.inactivity(name))
        return summary

    def _add_times(self, summary: RuleSummary, rule: Rule) -> None:
        view, survey = self._view, self._survey
        timing = view.timing(summary.rule)
        summary.next_run = view.iso_time(next(timing.runs(survey.now), None))
        summary.next_deadline = view.iso_time(timing.next_deadline(survey.now))
        summary.pause, summary.window = survey.holds(survey.restriction(summary.rule))
        if isinstance(rule.schedule, Interval):
            summary.schedule = f"every {rule.schedule}"
        else:
            summary.schedule = "cron" if isinstance(rule.schedule, Cron) else "manual"

    def _add_files(self, summary: RuleSummary, rule: int) -> None:
        summary.host = self._homes.get(rule)
        summary.failed, summary.in_doubt = (
            self._stuck[rule, "failed"],
            self._stuck[rule, "in_doubt"],
        )
        # The counts are from two queries, between which a worker may have finished some files.
        summary.waiting = max(self._unfinished.get(rule, 0) - summary.failed - summary.in_doubt, 0)
        if last := self._last.get(rule):
            summary.last_delivery = LastDelivery(last.id, last.path, self._view.iso_time(last.at))


def _state(summary: RuleSummary, troubled_steps: set[str], inactivity: str) -> str:
    if inactivity == "removed":
        return inactivity
    if summary.in_doubt:
        return "in_doubt"
    if summary.failed or troubled_steps - {"expect"}:
        return "failed"
    if troubled_steps:
        return "late"
    return inactivity or ("paused" if summary.pause else "waiting" if summary.waiting else "ok")


def _headline(survey: Survey, rules: list[RuleSummary]) -> str:
    steps = [
        {trouble.step for trouble, _ in survey.troubles.get(survey.view.ids.get(it.rule, -1), ())}
        for it in rules
    ]
    bad = _phrases(
        (sum(each.in_doubt for each in rules), "file", "in doubt"),
        (sum(each.failed for each in rules), "file", "failed"),
        (sum(bool(each - {"expect"}) for each in steps), "rule", "failing"),
        (sum("expect" in each for each in steps), "rule", "late"),
        (len(survey.troubles.get(WHOLE_SERVICE, ())), "problem", "with the service"),
    )
    harmless = _phrases(
        (sum(each.waiting for each in rules), "file", "waiting"),
        (sum(each.pause is not None for each in rules), "rule", "paused"),
    )
    if not survey.presence.anyone:
        return "; ".join(filter(None, ("filemover is not running", bad or harmless)))
    return bad or "; ".join(filter(None, ("All is well", harmless)))


def _phrases(*counts: tuple[int, str, str]) -> str:
    return ", ".join(f"{counted(number, noun)} {state}" for number, noun, state in counts if number)
