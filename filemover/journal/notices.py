"""What each rule's recipients have been told, and so what is news to them.

A message is made in one transaction, which begins with `take_turn`. What it tells is marked
with that turn first and read back by the mark, so that nothing is marked and left out.
"""

import time
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from filemover.core.records import Transfer, Trouble
from filemover.journal.database import Table
from filemover.journal.transfers import Transfers

Kind = Literal["success", "failure"]

# A transfer is dated before it is committed, so a time alone cannot say what has been told.
# Those that finished this recently are remembered one by one.
_OVERLAP_SECONDS = 180.0
_MOST_LISTED = 10

_ALERTED = "SELECT 1 FROM alerts WHERE alerts.rule = transfers.rule AND alerts.transfer = id"
_LOST = "outcome IN ('quarantined', 'vanished', 'superseded')"
_NEWS = {
    "success": "outcome IN ('delivered', 'empty', 'left')",
    "failure": f"{_LOST} AND (outcome <> 'superseded' OR readiness <> '')",
}
_OUTCOME = "CASE WHEN outcome = 'delivered' AND size = 0 THEN 'empty' ELSE outcome END"
_TOPIC = "state || ' ' || step"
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
    horizon: float
    """What finished before this is no news."""
    told_at: float
    pause: float
    """How long after `told_at` the next message may come."""
    turn: int
    """The number of its last message."""


class Files(NamedTuple):
    """Some transfers, however many."""

    first: list[Transfer]
    totals: dict[str, int]
    """By outcome, or for those that fail by state."""
    size: int

    @property
    def number(self) -> int:
        return sum(self.totals.values())


class Notices(Table):
    def register(self, rule: int, kind: Kind, now: float) -> None:
        self._database.execute(
            "INSERT INTO audiences (rule, kind, horizon) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            [rule, kind, now],
        )

    def dismiss(self, rule: int, kind: Kind) -> None:
        for table in ("audiences", "announcements"):
            self._database.execute(f"DELETE FROM {table} WHERE rule = ? AND kind = ?", [rule, kind])
        if kind == "failure":
            self._database.execute("DELETE FROM alerts WHERE rule = ?", [rule])

    def audiences(self, rule: int) -> list[Subscription]:
        rows = self._database.rows(
            f"SELECT {', '.join(Subscription._fields)} FROM audiences WHERE rule = ? ORDER BY kind",
            [rule],
        )
        return list(map(Subscription._make, rows))

    def take_turn(
        self, subscription: Subscription, now: float, pause: float
    ) -> Subscription | None:
        """None if another process has been first."""
        taken = self._database.execute(
            "UPDATE audiences SET turn = turn + 1, told_at = ?, pause = ?"
            " WHERE rule = ? AND kind = ? AND turn = ?",
            [now, pause, subscription.rule, subscription.kind, subscription.turn],
        )
        return subscription._replace(turn=subscription.turn + 1, told_at=now) if taken else None

    def last_unannounced(self, subscription: Subscription) -> float | None:
        """When the latest transfer finished that this audience has yet to hear of."""
        condition, values = _unannounced(subscription)
        rows = self._database.rows(
            f"SELECT finished_at FROM transfers WHERE {condition}"
            " ORDER BY finished_at DESC LIMIT 1",
            values,
        )
        return rows[0][0] if rows else None

    def announce(self, subscription: Subscription) -> Files:
        """The deliveries, or for `failure` the losses, since its last message."""
        condition, values = _unannounced(subscription)
        self._database.execute(
            "INSERT INTO announcements (rule, kind, transfer, finished_at, turn)"
            f" SELECT rule, ?, id, finished_at, ? FROM transfers WHERE {condition}",
            [subscription.kind, subscription.turn, *values],
        )
        files = self._files(
            "id IN (SELECT transfer FROM announcements WHERE rule = ? AND kind = ? AND turn = ?)",
            [subscription.rule, subscription.kind, subscription.turn],
        )
        self._move_horizon(subscription, subscription.told_at - _OVERLAP_SECONDS)
        return files

    def tidy(self, subscription: Subscription, now: float) -> None:
        """For one that has no news. It makes its own transaction."""
        if subscription.horizon < subscription.told_at < now - _OVERLAP_SECONDS:
            with self._database.transaction(durable=False):
                self._move_horizon(subscription, subscription.told_at)

    def _move_horizon(self, subscription: Subscription, horizon: float) -> None:
        whose = [subscription.rule, subscription.kind, horizon]
        self._database.execute(
            "UPDATE audiences SET horizon = ? WHERE rule = ? AND kind = ? AND horizon < ?",
            [horizon, *whose],
        )
        self._database.execute(
            "DELETE FROM announcements WHERE rule = ? AND kind = ? AND finished_at < ?", whose
        )

    def rewind(self, seconds_ago: float = 0.0) -> None:
        """Let files that have finished since `seconds_ago` be announced, after a clock step back.

        Files dated later than now are from before the step, so each is marked as announced.
        """
        now = time.time()
        start = now - seconds_ago
        self._database.execute(
            "INSERT INTO announcements (rule, kind, transfer, finished_at, turn)"
            " SELECT audiences.rule, kind, id, finished_at, 0 FROM audiences"
            " JOIN transfers ON transfers.rule = audiences.rule"
            " WHERE horizon > ? AND finished_at > ? AND finished_at < horizon"
            " ON CONFLICT DO NOTHING",
            [now, now],
        )
        self._database.execute("UPDATE audiences SET horizon = ? WHERE horizon > ?", [start, start])

    def count_changes(self, rule: int, retries: int) -> int:
        """The transfers that have begun or ceased to fail since the last message."""
        (row,) = self._database.rows(
            f"SELECT (SELECT COUNT(*) FROM transfers WHERE {_UNALERTED})"
            f" + (SELECT COUNT(*) FROM alerts WHERE {_ENDED})",
            [rule, retries, rule],
        )
        return int(row[0])

    def alert(self, subscription: Subscription, retries: int) -> Files:
        """The transfers that have begun to fail, or now fail in another step."""
        self._database.execute(
            "INSERT INTO alerts (rule, transfer, topic, turn)"
            f" SELECT rule, id, {_TOPIC}, ? FROM transfers WHERE {_UNALERTED}",
            [subscription.turn, subscription.rule, retries],
        )
        return self._files(
            "id IN (SELECT transfer FROM alerts WHERE rule = ? AND turn = ?)",
            [subscription.rule, subscription.turn],
            by="state",
        )

    def still_failing(self, rule: int, before_turn: int) -> Files:
        return self._files(
            f"{_IN_TROUBLE} AND EXISTS ({_ALERTED}) AND NOT EXISTS ({_ALERTED} AND turn >= ?)",
            [rule, before_turn],
            by="state",
        )

    def end_alerts(self, subscription: Subscription) -> Files:
        """The transfers that had failed, and have come to a good end or been skipped."""
        mark = [subscription.rule, -subscription.turn]
        self._database.execute(f"UPDATE alerts SET turn = ? WHERE {_ENDED}", mark[::-1])
        files = self._files(
            f"id IN (SELECT transfer FROM alerts WHERE rule = ? AND turn = ?) AND NOT {_LOST}", mark
        )
        self._database.execute("DELETE FROM alerts WHERE rule = ? AND turn = ?", mark)
        return files

    def alerted_troubles(self, rule: int) -> dict[str, float]:
        """Each one's step, with its `since`."""
        sql = "SELECT topic, since FROM alerts WHERE rule = ? AND transfer = 0"
        return dict(self._database.rows(sql, [rule]))

    def set_alerted_troubles(self, rule: int, troubles: Collection[Trouble]) -> None:
        self._database.execute("DELETE FROM alerts WHERE rule = ? AND transfer = 0", [rule])
        self._database.execute_many(
            "INSERT INTO alerts (rule, transfer, topic, since, turn) VALUES (?, 0, ?, ?, 0)",
            [(rule, each.step, each.since) for each in troubles],
        )

    def _files(self, condition: str, values: Sequence[object], by: str = _OUTCOME) -> Files:
        rows = self._database.rows(
            f"SELECT {by}, COUNT(*), COALESCE(SUM(size), 0) FROM transfers WHERE {condition}"
            " GROUP BY 1 ORDER BY 1",
            values,
        )
        # One of each kind comes first, or a thousand of one would hide the one of another.
        first = Transfers(self._database).select(
            f"{condition} ORDER BY ROW_NUMBER() OVER"
            f" (PARTITION BY state, outcome, step ORDER BY id), id LIMIT {_MOST_LISTED}",
            values,
        )
        return Files(first, {row[0]: row[1] for row in rows}, sum(int(row[2]) for row in rows))


def _unannounced(subscription: Subscription) -> tuple[str, list[object]]:
    return (
        f"rule = ? AND finished_at >= ? AND {_NEWS[subscription.kind]} AND NOT EXISTS"
        " (SELECT 1 FROM announcements AS told WHERE told.rule = transfers.rule AND kind = ?"
        " AND transfer = id AND told.finished_at = transfers.finished_at)",
        [subscription.rule, subscription.horizon, subscription.kind],
    )
