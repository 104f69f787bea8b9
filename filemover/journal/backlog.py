"""Groups the unfinished transfers by why they wait, for `status` and `/metrics`."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from filemover.core.transfer import Transfer
from filemover.journal.claims import ORDER_BY, OUTSIDE_ORDER
from filemover.journal.database import Database, placeholders
from filemover.journal.transfers import IS_MEMBER, Transfers
from filemover.text.names import from_bytes

Reason = Literal[
    "in_doubt",
    "failed",
    "interrupted",
    "working",
    "marker",
    "member",
    "behind",
    "settling",
    "queued",
]

WHOLE_SERVICE = 0
"""The rule id of troubles that belong to no rule."""

_UNFINISHED = "rule = ? AND state <> 'done'"


class Group(NamedTuple):
    reason: Reason
    step: str
    """The step at which these transfers failed, if they did."""
    files: int
    size: int
    found_at: float
    """When the group's first transfer was found."""
    oldest_mtime: float


class Backlog:
    """One rule's unfinished transfers, at one moment."""

    def __init__(
        self,
        database: Database,
        rule: int,
        now: float,
        order: str | None = None,
        lapsed_claims: Collection[str] = (),
    ) -> None:
        self._database = database
        self._transfers = Transfers(database)
        self._rule = rule
        self.head = self._first_in(order) if order else None
        """Under `order`, the transfer that the others wait for."""
        lapsed = ["", *lapsed_claims]
        self._reason = (
            "CASE WHEN state <> 'waiting' THEN state"
            f" WHEN claim IS NOT NULL AND claim IN ({placeholders(lapsed)}) THEN 'interrupted'"
            f" WHEN claim IS NOT NULL THEN 'working' WHEN due IS NULL AND {IS_MEMBER} THEN 'member'"
            f" WHEN due IS NULL THEN 'marker' WHEN id <> ? AND NOT {OUTSIDE_ORDER} THEN 'behind'"
            " WHEN due > ? THEN 'settling' ELSE 'queued' END"
        )
        self._values = [*lapsed, self.head.id if self.head else None, now]

    def _first_in(self, order: str) -> Transfer | None:
        condition = f"{_UNFINISHED} AND NOT {OUTSIDE_ORDER} ORDER BY {ORDER_BY[order]} LIMIT 1"
        return next(iter(self._transfers.select(condition, [self._rule])), None)

    def groups(self) -> list[Group]:
        rows = self._database.rows(
            f"SELECT {self._reason}, error_step, COUNT(*), CAST(COALESCE(SUM(size), 0) AS BIGINT),"
            f" MIN(found_at), MIN(mtime) FROM transfers WHERE {_UNFINISHED} GROUP BY 1, 2",
            [*self._values, self._rule],
        )
        return list(map(Group._make, rows))

    def first(self, group: Group, limit: int | None) -> list[Transfer]:
        # The count and the mtime keep a small group's query from reading the whole backlog.
        count = min(group.files, limit or group.files)
        return self._transfers.select(
            f"{_UNFINISHED} AND mtime >= ? AND error_step = ? AND {self._reason} = ?"
            " ORDER BY mtime, id LIMIT ?",
            [self._rule, group.oldest_mtime, group.step, *self._values, group.reason, count],
        )


def count_unfinished(database: Database) -> dict[int, int]:
    """Return each rule's number of unfinished transfers, which an index alone tells."""
    sql = "SELECT rule, COUNT(*) FROM transfers WHERE state <> 'done' GROUP BY rule"
    return dict(database.rows(sql))


class Delivered(NamedTuple):
    id: int
    path: str
    at: float


def last_deliveries(database: Database, only: int | None = None) -> dict[int, Delivered]:
    """Return the last delivered transfer of each rule that has one, or of `only` one rule."""
    one = [only] if only else []
    rows = database.rows(
        "SELECT rule, id, path, finished_at FROM transfers WHERE id IN (SELECT ("
        " SELECT id FROM transfers WHERE rule = rules.id AND finished_at IS NOT NULL"
        " AND outcome = 'delivered' AND origin NOT IN ('bundle', 'manifest')"
        " ORDER BY finished_at DESC, id DESC LIMIT 1)"
        f" FROM rules{' WHERE id = ?' * len(one)})",
        one,
    )
    return {rule: Delivered(number, from_bytes(path), at) for rule, number, path, at in rows}
