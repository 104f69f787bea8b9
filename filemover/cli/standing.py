"""Where each rule stands, as `status --json` prints it."""

import os
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from filemover.cli.reading import Reading
from filemover.cli.terminal import clock
from filemover.core.records import Transfer
from filemover.engine.pipeline.log_events import way_out
from filemover.engine.pipeline.source_sidecars import NOT_THERE
from filemover.engine.sidecar_paths import sidecar_path
from filemover.journal.backlog import WHOLE_SERVICE, Backlog, Group, Reason, last_delivered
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
class ShownTrouble:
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
class RuleStanding:
    rule: str
    state: str = "ok"
    host: str | None = None
    schedule: str | None = None
    next_run: str | None = None
    next_deadline: str | None = None
    last_delivery: LastDelivery | None = None
    troubles: list[ShownTrouble] = field(default_factory=list)
    unfinished: list[WaitingGroup] = field(default_factory=list)


@dataclass
class ShownHost:
    host: str
    state: str
    last_seen: str | None
    version: str
    rules: str


@dataclass
class Standing:
    ok: bool
    running: bool
    troubles: list[ShownTrouble]
    rules: list[RuleStanding]
    hosts: list[ShownHost]


class Survey:
    def __init__(self, reading: Reading, limit: int | None) -> None:
        """`limit` is the number of files to show of each group."""
        self._reading = reading
        self._limit = limit
        self._now = time.time()
        tables = reading.tables
        self._homes = tables.rules.homes() if tables else {}
        self._hosts = Hosts(tables.database).all() if tables and tables.host.name else []
        if tables and tables.host.name:
            self._presence = presence_among_hosts(tables.database)
        else:
            self._presence = presence(reading.state_dir, tables.database) if tables else Presence()

    def of(self, names: list[str]) -> Standing:
        defined = self._reading.rules
        rules = [self._rule(name, defined.get(name)) for name in names]
        # A rule that has left the rules file matters only while it has files.
        rules = [each for each in rules if each.state != "removed" or each.unfinished]
        # The journal has this one only after a while, when it is worth a notice.
        troubles = [each for each in self._troubles(WHOLE_SERVICE) if each.step != STEP]
        if difference := disagreement(self._hosts):
            troubles.append(ShownTrouble(STEP, difference, SAME_RULES, None))
        stamp = self._reading.stamp
        hosts = [
            ShownHost(each.name, each.state, stamp(each.seen_at), each.version, each.fingerprint)
            for each in self._hosts
        ]
        ok = not (troubles or any(each.state in (*STUCK, "late") for each in rules))
        return Standing(ok, self._presence.anyone, troubles, rules, hosts)

    def _rule(self, name: str, rule: Rule | None) -> RuleStanding:
        standing, reading = RuleStanding(name), self._reading
        dormant = "disabled" if rule and not rule.enabled else ""
        if reading.rulebook and not rule:
            dormant = "removed"
        if rule and not dormant:
            self._add_plans(standing, rule)
        if reading.tables and name in reading.ids:
            standing.host = self._homes.get(reading.ids[name])
            self._add_files(standing, reading.tables, reading.ids[name], rule)
            # Nothing would ever clear those of a rule that does not run.
            standing.troubles = [] if dormant else self._troubles(reading.ids[name])
        standing.state = dormant if dormant == "removed" else _state(standing, dormant)
        return standing

    def _add_plans(self, standing: RuleStanding, rule: Rule) -> None:
        now, stamp = datetime.fromtimestamp(self._now, self._reading.zone), self._reading.stamp
        if isinstance(rule.schedule, Cron):
            standing.schedule = "cron"
            standing.next_run = stamp(rule.schedule.next_after(now).timestamp())
        elif isinstance(rule.schedule, Interval):
            standing.schedule = f"every {rule.schedule}"
        else:
            standing.schedule = "manual"
        if rule.expect and (deadline := rule.expect.next_deadline(now)):
            standing.next_deadline = stamp(deadline.timestamp())

    def _add_files(
        self, standing: RuleStanding, tables: Tables, rule_id: int, rule: Rule | None
    ) -> None:
        if last := last_delivered(tables.database, rule_id):
            finished = self._reading.stamp(last.finished_at)
            standing.last_delivery = LastDelivery(last.id, last.path, finished)
        order, lapsed = rule.order if rule else None, self._presence.lapsed_claims
        backlog = Backlog(tables.database, rule_id, self._now, order, lapsed)
        for group in sorted(backlog.groups(), key=lambda each: get_args(Reason).index(each.reason)):
            first = [
                self._file(each, group, backlog, rule) for each in backlog.first(group, self._limit)
            ]
            standing.unfinished.append(
                WaitingGroup(group.reason, group.step, group.files, group.size, first)
            )

    def _troubles(self, rule_id: int) -> list[ShownTrouble]:
        tables, stamp = self._reading.tables, self._reading.stamp
        troubles = tables.rules.troubles(rule_id).values() if tables else ()
        return [ShownTrouble(t.step, t.cause, t.remedy, stamp(t.since)) for t in troubles]

    def _file(
        self, transfer: Transfer, group: Group, backlog: Backlog, rule: Rule | None
    ) -> WaitingFile:
        stamp = self._reading.stamp
        return WaitingFile(
            *(transfer.id, transfer.path, transfer.size, stamp(transfer.found_at)),
            *(self._why(transfer, group.reason, backlog.head, rule), stamp(transfer.due)),
            *(transfer.cause, transfer.remedy, way_out(transfer) if group.reason in STUCK else ""),
        )

    def _why(
        self, transfer: Transfer, reason: Reason, head: Transfer | None, rule: Rule | None
    ) -> str:
        due = clock(self._reading.stamp(transfer.due) or "")
        if transfer.claim in self._presence.lapsed_claims:
            return "its worker was stopped; the rule's next run takes it up"
        if transfer.claim:
            return "being worked on"
        if reason in STUCK:
            if transfer.due is None:
                return "held until an operator decides"
            return f"next retry at {due}" if transfer.due > self._now else "its next retry is due"
        if reason == "marker":
            return self._about_marker(transfer, rule)
        if reason == "behind" and head:
            stuck = f" ({head.state})" if head.state in STUCK else ""
            return f"behind {head.id} {head.path}{stuck}, since the rule has an order"
        if reason == "settling":
            is_current = transfer.cause and not transfer.cause.endswith(NOT_THERE)
            return f"settling until {due}" + (f": {transfer.cause}" if is_current else "")
        return "queued" if self._presence.anyone else "queued, but filemover is not running"

    def _about_marker(self, transfer: Transfer, rule: Rule | None) -> str:
        """Say what it waits for. A local marker is looked for now, as the last look may be old."""
        if not (rule and transfer.cause.endswith(NOT_THERE)):
            return transfer.cause
        if transfer.connection != LOCAL:
            return f"{transfer.cause}, as of the last look"
        now = datetime.fromtimestamp(transfer.taken_at or self._now, self._reading.zone)
        paths = (sidecar_path(rule, it, transfer.entry, transfer.path, now) for it in rule.sidecars)
        if missing := next((path for path in paths if not os.path.exists(path)), None):
            return f"{os.path.basename(missing)} {NOT_THERE}"
        return "its marker has come, so it goes when the rule next looks"


def _state(standing: RuleStanding, dormant: str) -> str:
    reasons = {group.reason for group in standing.unfinished}
    steps = {trouble.step for trouble in standing.troubles}
    if "in_doubt" in reasons:
        return "in_doubt"
    if "failed" in reasons or steps - {"expect"}:
        return "failed"
    return "late" if steps else dormant or ("waiting" if reasons else "ok")
