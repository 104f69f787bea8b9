"""The failed transfers and those in doubt, grouped by cause. One index answers each query."""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.core.transfer import State
from filemover.journal.database import Table, placeholders

_STUCK = "state IN ('failed', 'in_doubt')"


class StuckGroup(NamedTuple):
    rule: int
    state: State
    error_kind: str
    step: str
    files: int
    size: int
    first_id: int


class Stuck(Table):
    def groups(self) -> list[StuckGroup]:
        rows = self._database.rows(
            "SELECT rule, state, error_kind, error_step, COUNT(*),"
            " CAST(COALESCE(SUM(size), 0) AS BIGINT), MIN(id)"
            f" FROM transfers WHERE {_STUCK} GROUP BY 1, 2, 3, 4"
        )
        return list(map(StuckGroup._make, rows))

    def ids(self, rule: int) -> Sequence[int]:
        return self._database.ids(f"SELECT id FROM transfers WHERE rule = ? AND {_STUCK}", [rule])

    def ids_in(self, groups: Sequence[StuckGroup], limit: int | None = None) -> list[int]:
        """Return the lowest ids in groups that share their state and kind of error."""
        rules = list({each.rule for each in groups})
        # `+ 0` keeps the planner from reading all transfers in the order of their ids.
        rows = self._database.rows(
            f"SELECT id FROM transfers WHERE {_STUCK} AND rule IN ({placeholders(rules)})"
            " AND state = ? AND error_kind = ? ORDER BY id + 0 LIMIT ?",
            [*rules, groups[0].state, groups[0].error_kind, limit or 2**62],
        )
        return [number for (number,) in rows]
