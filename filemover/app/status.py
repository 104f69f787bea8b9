"""The status of each rule. The fields are the keys of `status --json`."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from filemover.app.view import View, plain_time
from filemover.core.transfer import Transfer
from filemover.engine.pipeline.log_events import advice
from filemover.engine.pipeline.prepare.source_sidecars import NOT_THERE
from filemover.engine.sidecar_paths import sidecar_path
from filemover.journal.backlog import WHOLE_SERVICE, Backlog, Reason, last_delivered
from filemover.journal.hosts import SAME_RULES, STEP, Hosts, disagreement
from filemover.journal.journal import Tables
from filemover.journal.presence import Presence, presence, presence_among_hosts
from filemover.rules.cron import Cron
from filemover.rules.location import LOCAL
from filemover.rules.rule import Rule
from filemover.rules.schedule import Interval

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
    reason: Reason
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
class LastDelivery:
    id: int
    file: str
    at: str | None


@dataclass
class RuleStatus:
    rule: str
    state: str = "ok"
    host: str | None = None
    schedule: str | None = None
    next_run: str | None = None
    next_deadline: str | None = None
    last_delivery: LastDelivery | None = None
    troubles: list[TroubleStatus] = field(default_factory=list)
    unfinished: list[WaitingGroup] = field(default_factory=list)


@dataclass
class HostStatus:
    host: str
    state: str
    last_seen: str | None
    version: str
    rules: str


@dataclass
class Status:
    ok: bool
    running: bool
    troubles: list[TroubleStatus]
    rules: list[RuleStatus]
    hosts: list[HostStatus]


class StatusQuery:
    def __init__(self, view: View, limit: int | None) -> None:
        """`limit` is the number of files to list in each group."""
        self._view = view
        self._iso_time = view.iso_time
        self._limit = limit
        self._now = time.time()
        tables = view.tables
        self._homes = tables.rules.homes() if tables else {}
        self._hosts = Hosts(tables.database).all() if tables and tables.host.name else []
        if tables and tables.host.name:
            self._presence = presence_among_hosts(tables.database)
        else:
            self._presence = presence(view.state_dir, tables.database) if tables else Presence()

    def run(self, names: Sequence[str] = ()) -> Status:
        """Return the status of the named rules and groups, or of all rules."""
        rules = list(map(self._rule, self._view.rules_named(names)))
        # A rule that has left the rules file matters only while it has files.
        rules = [each for each in rules if each.state != "removed" or each.unfinished]
        # The journal records a disagreement between hosts only once it is worth a notice.
        troubles = [each for each in self._troubles(WHOLE_SERVICE) if each.step != STEP]
        if difference := disagreement(self._hosts):
            troubles.append(TroubleStatus(STEP, difference, SAME_RULES, None))
        hosts = [
            HostStatus(it.name, it.state, self._iso_time(it.seen_at), it.version, it.fingerprint)
            for it in self._hosts
        ]
        ok = not (troubles or any(each.state in (*STUCK, "late") for each in rules))
        return Status(ok, self._presence.anyone, troubles, rules, hosts)

    def _rule(self, name: str) -> RuleStatus:
        status, view, rule = RuleStatus(name), self._view, self._view.rules.get(name)
        inactive = "disabled" if rule and not rule.enabled else ""
        if view.rulebook and not rule:
            inactive = "removed"
        if rule and not inactive:
            self._add_schedule(status, rule)
        if view.tables and name in view.ids:
            status.host = self._homes.get(view.ids[name])
            self._add_files(status, view.tables, view.ids[name], rule)
            # A rule that does not run can never clear its troubles, so they are hidden.
            status.troubles = [] if inactive else self._troubles(view.ids[name])
        status.state = "removed" if inactive == "removed" else _state(status, inactive)
        return status

    def _add_schedule(self, status: RuleStatus, rule: Rule) -> None:
        now = datetime.fromtimestamp(self._now, self._view.zone)
        if isinstance(rule.schedule, Cron):
            status.schedule = "cron"
            status.next_run = self._iso_time(rule.schedule.next_after(now).timestamp())
        elif isinstance(rule.schedule, Interval):
            status.schedule = f"every {rule.schedule}"
        else:
            status.schedule = "manual"
        if rule.expect and (deadline := rule.expect.next_deadline(now)):
            status.next_deadline = self._iso_time(deadline.timestamp())

    def _add_files(
        self, status: RuleStatus, tables: Tables, rule_id: int, rule: Rule | None
    ) -> None:
        if last := last_delivered(tables.database, rule_id):
            finished = self._iso_time(last.finished_at)
            status.last_delivery = LastDelivery(last.id, last.path, finished)
        order, lapsed = rule.order if rule else None, self._presence.lapsed_claims
        backlog = Backlog(tables.database, rule_id, self._now, order, lapsed)
        for group in sorted(backlog.groups(), key=lambda each: get_args(Reason).index(each.reason)):
            transfers = backlog.first(group, self._limit)
            first = [self._file(each, group.reason, backlog.head, rule) for each in transfers]
            waiting = WaitingGroup(group.reason, group.step, group.files, group.size, first)
            status.unfinished.append(waiting)

    def _troubles(self, rule_id: int) -> list[TroubleStatus]:
        tables = self._view.tables
        troubles = tables.rules.troubles(rule_id).values() if tables else ()
        return [TroubleStatus(t.step, t.cause, t.remedy, self._iso_time(t.since)) for t in troubles]

    def _file(
        self, transfer: Transfer, reason: Reason, head: Transfer | None, rule: Rule | None
    ) -> WaitingFile:
        return WaitingFile(
            *(transfer.id, transfer.path, transfer.size, self._iso_time(transfer.found_at)),
            *(self._why(transfer, reason, head, rule), self._iso_time(transfer.due)),
            *(transfer.cause, transfer.error_remedy, advice(transfer) if reason in STUCK else ""),
        )

    def _why(
        self, transfer: Transfer, reason: Reason, head: Transfer | None, rule: Rule | None
    ) -> str:
        due = plain_time(self._iso_time(transfer.due))
        if transfer.claim in self._presence.lapsed_claims:
            return "its worker was stopped; the rule's next run takes it up"
        if transfer.claim:
            return "being worked on"
        if reason in STUCK:
            if transfer.due is None:
                return "held until an operator decides"
            return f"next retry at {due}" if transfer.due > self._now else "its next retry is due"
        if reason == "marker":
            return self._why_marker(transfer, rule)
        if reason == "behind" and head:
            stuck = f" ({head.state})" if head.state in STUCK else ""
            return f"behind {head.id} {head.path}{stuck}, since the rule has an order"
        if reason == "settling":
            is_current = transfer.cause and not transfer.cause.endswith(NOT_THERE)
            return f"settling until {due}" + (f": {transfer.cause}" if is_current else "")
        return "queued" if self._presence.anyone else "queued, but filemover is not running"

    def _why_marker(self, transfer: Transfer, rule: Rule | None) -> str:
        """Name the missing marker. A local one is checked now, since the last scan may be old."""
        if not (rule and transfer.cause.endswith(NOT_THERE)):
            return transfer.cause
        if transfer.connection != LOCAL:
            return f"{transfer.cause}, as of the last look"
        now = datetime.fromtimestamp(transfer.taken_at or self._now, self._view.zone)
        paths = (sidecar_path(rule, it, transfer.entry, transfer.path, now) for it in rule.sidecars)
        if missing := next((path for path in paths if not os.path.exists(path)), None):
            return f"{os.path.basename(missing)} {NOT_THERE}"
        return "its marker has come, so it goes when the rule next looks"


def _state(status: RuleStatus, inactive: str) -> str:
    reasons = {group.reason for group in status.unfinished}
    steps = {trouble.step for trouble in status.troubles}
    if "in_doubt" in reasons:
        return "in_doubt"
    if "failed" in reasons or steps - {"expect"}:
        return "failed"
    return "late" if steps else inactive or ("waiting" if reasons else "ok")
