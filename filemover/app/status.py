"""The status of each rule. The fields are the keys of `status --json`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from filemover.app.overview import HostStatus, RuleSummary, overview_of
from filemover.app.problems import Problem, problems_of
from filemover.app.survey import Survey
from filemover.app.view import View, plain_time
from filemover.core.transfer import Transfer
from filemover.engine.pipeline.log_events import advice
from filemover.engine.pipeline.prepare.source_sidecars import NOT_THERE
from filemover.engine.sidecar_paths import sidecar_path
from filemover.journal.backlog import WHOLE_SERVICE, Backlog, Reason
from filemover.journal.journal import Tables
from filemover.rules.location import LOCAL
from filemover.rules.rule import Rule

STUCK = ("in_doubt", "failed")


@dataclass
class WaitingFile:
    id: int
    file: str
    size: int | None
    found_at: str | None
    why: str
    due: str | None
    cause: str
    remedy: str
    resolve: str


@dataclass
class WaitingGroup:
    reason: str
    """A `Reason`, or for queued files that may not start, `paused` or `window`."""
    step: str
    files: int
    size: int
    first: list[WaitingFile]


@dataclass
class TroubleStatus:
    step: str
    cause: str
    remedy: str
    since: str | None


@dataclass
class RuleStatus(RuleSummary):
    troubles: list[TroubleStatus] = field(default_factory=list)
    unfinished: list[WaitingGroup] = field(default_factory=list)


@dataclass
class Status:
    ok: bool
    running: bool
    headline: str
    problems: list[Problem]
    troubles: list[TroubleStatus]
    rules: list[RuleStatus]
    hosts: list[HostStatus]


class StatusQuery:
    def __init__(self, view: View, limit: int | None) -> None:
        """`limit` is the number of files to list in each group."""
        self._view = view
        self._iso_time = view.iso_time
        self._limit = limit
        self._survey = Survey(view)

    def run(self, names: Sequence[str] = ()) -> Status:
        """Return the status of the named rules and groups, or of all rules."""
        summary = overview_of(self._survey, names)
        rules, troubles = list(map(self._rule, summary.rules)), self._troubles(WHOLE_SERVICE)
        problems = problems_of(self._survey, self._limit, names)
        ok = not (troubles or any(each.state in (*STUCK, "late") for each in rules))
        ok = ok and bool(self._view.rules or not self._view.is_limited)
        return Status(
            ok, summary.running, summary.headline, problems, troubles, rules, summary.hosts
        )

    def _rule(self, summary: RuleSummary) -> RuleStatus:
        status, view = RuleStatus(**vars(summary)), self._view
        if view.tables and status.rule in view.ids:
            status.troubles = self._troubles(view.ids[status.rule])
            if status.waiting or status.failed or status.in_doubt:
                self._add_files(status, view.tables)
        return status

    def _add_files(self, status: RuleStatus, tables: Tables) -> None:
        name, survey, rule = status.rule, self._survey, self._view.rules.get(status.rule)
        order, lapsed = rule.order if rule else None, survey.presence.lapsed_claims
        backlog = Backlog(tables.database, self._view.ids[name], survey.now, order, lapsed)
        for group in sorted(backlog.groups(), key=lambda each: get_args(Reason).index(each.reason)):
            transfers = backlog.first(group, self._limit)
            first = [self._file(name, each, group.reason, backlog.head) for each in transfers]
            waiting = WaitingGroup(group.reason, group.step, group.files, group.size, first)
            if group.reason == "queued" and (restriction := survey.restriction(name)):
                waiting.reason = restriction.kind
                for file in first:
                    file.why, file.due = restriction.cause, self._iso_time(restriction.until)
            status.unfinished.append(waiting)

    def _troubles(self, rule_id: int) -> list[TroubleStatus]:
        text = self._view.text
        return [
            TroubleStatus(
                it.step, text(it.cause), text(it.remedy), self._iso_time(it.since or None)
            )
            for it, _ in self._survey.troubles.get(rule_id, ())
        ]

    def _file(
        self, name: str, transfer: Transfer, reason: Reason, head: Transfer | None
    ) -> WaitingFile:
        text = self._view.text
        return WaitingFile(
            id=transfer.id,
            file=transfer.path,
            size=transfer.size,
            found_at=self._iso_time(transfer.found_at),
            why=text(self._why(name, transfer, reason, head)),
            due=self._iso_time(transfer.due),
            cause=text(transfer.cause),
            remedy=text(transfer.error_remedy),
            resolve=advice(transfer) if reason in STUCK else "",
        )

    def _why(self, name: str, transfer: Transfer, reason: Reason, head: Transfer | None) -> str:
        survey, rule = self._survey, self._view.rules.get(name)
        if reason in STUCK:
            return survey.why_stuck(name, transfer)
        if transfer.claim:
            return survey.why_claimed(transfer)
        rulebook = self._view.rulebook
        if rule and rulebook and not rulebook.variables[name].fit(transfer.next_variables):
            return "it waits for once with the --set that found it"
        if reason == "member":
            return transfer.wait_reason
        if reason == "marker":
            return self._why_marker(transfer, rule)
        if reason == "behind" and head:
            stuck = f" ({head.state})" if head.state in STUCK else ""
            return f"behind {head.id} {head.path}{stuck}, since the rule has an order"
        if reason == "settling":
            due = plain_time(self._iso_time(transfer.due))
            is_current = transfer.cause and not transfer.cause.endswith(NOT_THERE)
            return f"settling until {due}" + (f": {transfer.cause}" if is_current else "")
        return "queued" if survey.presence.anyone else "queued, but filemover is not running"

    def _why_marker(self, transfer: Transfer, rule: Rule | None) -> str:
        """Name the missing marker. A local one is checked now, since the last scan may be old."""
        if not (rule and transfer.cause.endswith(NOT_THERE)):
            return transfer.cause
        if transfer.connection != LOCAL:
            return f"{transfer.cause}, as of the last look"
        now = datetime.fromtimestamp(transfer.taken_at or self._survey.now, self._view.zone)
        paths = (sidecar_path(rule, it, transfer.entry, transfer.path, now) for it in rule.sidecars)
        if missing := next((path for path in paths if not os.path.exists(path)), None):
            return f"{os.path.basename(missing)} {NOT_THERE}"
        if rule.companions:
            return transfer.cause
        return "its marker has come, so it goes when the rule next looks"
