"""What has been reported to each rule's recipients, and so what is still to report.

A message is made in one transaction, which begins with `next_message`. Rows are marked with the
message's number first and read back by that mark, so that nothing is marked and left out.
"""

import time
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from filemover.core.records import Trouble
from filemover.core.transfer import Transfer
from filemover.journal.database import Table
from filemover.journal.transfers import Transfers

Kind = Literal["success", "failure"]

# A transfer is dated before it is committed, so a time alone cannot say what was announced.
# Transfers that finished this recently are remembered one by one.
_OVERLAP_SECONDS = 180.0
_MOST_LISTED = 10

_SUBSCRIPTION = "rule = ? AND kind = ?"
_ALERTED = "SELECT 1 FROM alerts WHERE alerts.rule = transfers.rule AND alerts.transfer = id"
_LOST = "outcome IN ('quarantined', 'vanished', 'superseded')"
_ANNOUNCED = {
    "success": "outcome IN ('delivered', 'empty', 'duplicate', 'deleted', 'left')"
    " AND origin NOT IN ('bundle', 'manifest')",
    "failure": f"{_LOST} AND (outcome <> 'superseded' OR readiness <> '')",
}
_OUTCOME = "CASE WHEN outcome = 'delivered' AND size = 0 THEN 'empty' ELSE outcome END"
_TOPIC = "state || ' ' || error_step"
_IN_TROUBLE = "rule = ? AND state IN ('failed', 'in_doubt')"
_UNALERTED = (
    f"{_IN_TROUBLE} AND (state = 'in_doubt' OR failures > ?)"
    f" AND NOT EXISTS ({_ALERTED} AND topic = {_TOPIC})"
)
_ENDED = (
    "rule = ? AND transfer <> 0 AND NOT EXISTS"
    " (SELECT 1 FROM transfers WHERE id = alerts.transfer AND state <> 'done')"
)


class Subscription(NamedTuple):
    """A rule's `success` or `failure` recipients."""

    rule: int
    kind: Kind
    announced_until: float
    """Transfers that finished before this time are not announced any more."""
    notified_at: float
    pause: float
    """How long after `notified_at` the next message may come."""
    last_message: int
    """The number of the last message."""


class Files(NamedTuple):
    """The first few of some transfers, and the totals of all."""

    first: list[Transfer]
    totals: dict[str, int]
    """The number of transfers by outcome, or by state if they are failing."""
    size: int

    @property
    def number(self) -> int:
        return sum(self.totals.values())


class Notices(Table):
    def register(self, rule: int, kind: Kind, now: float) -> None:
        sql = "INSERT INTO subscriptions (rule, kind, announced_until) VALUES (?, ?, ?)"
        self._database.execute(f"{sql} ON CONFLICT DO NOTHING", [rule, kind, now])

    def unregister(self, rule: int, kind: Kind) -> None:
        for table in ("subscriptions", "announcements"):
            self._database.execute(f"DELETE FROM {table} WHERE {_SUBSCRIPTION}", [rule, kind])
        if kind == "failure":
            self._database.execute("DELETE FROM alerts WHERE rule = ?", [rule])

    def subscriptions(self, rule: int) -> list[Subscription]:
        sql = f"SELECT {', '.join(Subscription._fields)} FROM subscriptions WHERE rule = ?"
        return list(map(Subscription._make, self._database.rows(f"{sql} ORDER BY kind", [rule])))

    def next_message(self, old: Subscription, now: float, pause: float) -> Subscription | None:
        """Number a new message. Return the subscription, or None if another process was first."""
        number = old.last_message + 1
        taken = self._database.execute(
            "UPDATE subscriptions SET last_message = ?, notified_at = ?, pause = ?"
            f" WHERE {_SUBSCRIPTION} AND last_message = ?",
            [number, now, pause, old.rule, old.kind, old.last_message],
        )
        return old._replace(last_message=number, notified_at=now) if taken else None

    def last_unannounced(self, subscription: Subscription) -> float | None:
        """Return when the latest transfer finished that has yet to be announced."""
        condition, values = _unannounced(subscription)
        rows = self._database.rows(
            f"SELECT finished_at FROM transfers WHERE {condition}"
            " ORDER BY finished_at DESC LIMIT 1",
            values,
        )
        return rows[0][0] if rows else None

    def announce(self, subscription: Subscription) -> Files:
        """Mark and return the deliveries, or for `failure` the losses, since the last message."""
        condition, values = _unannounced(subscription)
        self._database.execute(
            "INSERT INTO announcements (rule, kind, transfer, finished_at, message)"
            f" SELECT rule, ?, id, finished_at, ? FROM transfers WHERE {condition}",
            [subscription.kind, subscription.last_message, *values],
        )
        files = self._files(
            f"id IN (SELECT transfer FROM announcements WHERE {_SUBSCRIPTION} AND message = ?)",
            [subscription.rule, subscription.kind, subscription.last_message],
        )
        self._move_announced_until(subscription, subscription.notified_at - _OVERLAP_SECONDS)
        return files

    def compact(self, subscription: Subscription, now: float) -> None:
        """Delete the old marks of a subscription that is up to date, in a new transaction."""
        if subscription.announced_until < subscription.notified_at < now - _OVERLAP_SECONDS:
            with self._database.transaction(durable=False):
                self._move_announced_until(subscription, subscription.notified_at)

    def _move_announced_until(self, subscription: Subscription, moment: float) -> None:
        values = [subscription.rule, subscription.kind, moment]
        self._database.execute(
            "UPDATE subscriptions SET announced_until = ?"
            f" WHERE {_SUBSCRIPTION} AND announced_until < ?",
            [moment, *values],
        )
        sql = f"DELETE FROM announcements WHERE {_SUBSCRIPTION} AND finished_at < ?"
        self._database.execute(sql, values)

    def rewind(self, seconds_ago: float = 0.0) -> None:
        """Let files that have finished since `seconds_ago` be announced, after a clock step back.

        Files dated later than now are from before the step, so each is marked as announced.
        """
        now = time.time()
        start = now - seconds_ago
        self._database.execute(
            "INSERT INTO announcements (rule, kind, transfer, finished_at, message)"
            " SELECT subscriptions.rule, kind, id, finished_at, 0 FROM subscriptions"
            " JOIN transfers ON transfers.rule = subscriptions.rule"
            " WHERE announced_until > ? AND finished_at > ? AND finished_at < announced_until"
            " ON CONFLICT DO NOTHING",
            [now, now],
        )
        sql = "UPDATE subscriptions SET announced_until = ? WHERE announced_until > ?"
        self._database.execute(sql, [start, start])

    def count_changes(self, rule: int, retries: int) -> int:
        """Count the transfers that have begun or ceased to fail since the last message."""
        (row,) = self._database.rows(
            f"SELECT (SELECT COUNT(*) FROM transfers WHERE {_UNALERTED})"
            f" + (SELECT COUNT(*) FROM alerts WHERE {_ENDED})",
            [rule, retries, rule],
        )
        return int(row[0])

    def alert(self, subscription: Subscription, retries: int) -> Files:
        """Mark and return the transfers that have begun to fail, or now fail in another step."""
        self._database.execute(
            "INSERT INTO alerts (rule, transfer, topic, message)"
            f" SELECT rule, id, {_TOPIC}, ? FROM transfers WHERE {_UNALERTED}",
            [subscription.last_message, subscription.rule, retries],
        )
        return self._files(
            "id IN (SELECT transfer FROM alerts WHERE rule = ? AND message = ?)",
            [subscription.rule, subscription.last_message],
            by="state",
        )

    def still_failing(self, rule: int, before_message: int) -> Files:
        return self._files(
            f"{_IN_TROUBLE} AND EXISTS ({_ALERTED}) AND NOT EXISTS ({_ALERTED} AND message >= ?)",
            [rule, before_message],
            by="state",
        )

    def end_alerts(self, subscription: Subscription) -> Files:
        """Drop the ended alerts, and return their transfers that succeeded or were skipped."""
        mark = [subscription.rule, -subscription.last_message]
        self._database.execute(f"UPDATE alerts SET message = ? WHERE {_ENDED}", mark[::-1])
        marked = "SELECT transfer FROM alerts WHERE rule = ? AND message = ?"
        files = self._files(f"id IN ({marked}) AND NOT {_LOST}", mark)
        self._database.execute("DELETE FROM alerts WHERE rule = ? AND message = ?", mark)
        return files

    def alerted_troubles(self, rule: int) -> dict[str, float]:
        """Return the step and the `since` of each trouble that has been reported."""
        sql = "SELECT topic, since FROM alerts WHERE rule = ? AND transfer = 0"
        return dict(self._database.rows(sql, [rule]))

    def set_alerted_troubles(self, rule: int, troubles: Collection[Trouble]) -> None:
        self._database.execute("DELETE FROM alerts WHERE rule = ? AND transfer = 0", [rule])
        self._database.execute_many(
            "INSERT INTO alerts (rule, transfer, topic, since, message) VALUES (?, 0, ?, ?, 0)",
            [(rule, each.step, each.since) for each in troubles],
        )

    def _files(self, condition: str, values: Sequence[object], by: str = _OUTCOME) -> Files:
        rows = self._database.rows(
            f"SELECT {by}, COUNT(*), COALESCE(SUM(size), 0) FROM transfers WHERE {condition}"
            " GROUP BY 1 ORDER BY 1",
            values,
        )
        # One of each kind comes first, so that a thousand alike cannot hide a different one.
        first = Transfers(self._database).select(
            f"{condition} ORDER BY ROW_NUMBER() OVER"
            f" (PARTITION BY state, outcome, error_step, reason_step ORDER BY id),"
            f" id LIMIT {_MOST_LISTED}",
            values,
        )
        return Files(first, {row[0]: row[1] for row in rows}, sum(int(row[2]) for row in rows))


def _unannounced(subscription: Subscription) -> tuple[str, list[object]]:
    return (
        f"rule = ? AND finished_at >= ? AND {_ANNOUNCED[subscription.kind]} AND NOT EXISTS"
        " (SELECT 1 FROM announcements AS known WHERE known.rule = transfers.rule AND kind = ?"
        " AND transfer = id AND known.finished_at = transfers.finished_at)",
        [subscription.rule, subscription.announced_until, subscription.kind],
    )
