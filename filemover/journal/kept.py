"""What retention asks about the files that filemover has delivered and may remove."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from filemover.journal.database import Table, placeholders
from filemover.journal.sequences import Sequences
from filemover.text.names import from_bytes

_JOINED = "deliveries JOIN transfers ON deliveries.transfer = transfers.id"
IS_REPLACED = (
    "EXISTS (SELECT 1 FROM deliveries AS later WHERE later.path = deliveries.path"
    " AND later.delivered_at IS NOT NULL"
    " AND (later.connection = deliveries.connection OR later.target = deliveries.target)"
    " AND later.rule = deliveries.rule AND (later.delivered_at, later.transfer)"
    " > (deliveries.delivered_at, deliveries.transfer))"
)
_BETWEEN = "deliveries.rule = ? AND ours = 1 AND delivered_at >= ? AND delivered_at < ?"
# Some files of a zip or pair that was given up must not take the place of a whole one.
_MAY_BE_INCOMPLETE = (
    "outcome IN ('left', 'skipped', 'vanished') AND role = 'output' AND LENGTH(member) > 0"
)
# Nor must these. They are never taken up again, so they can be pruned among themselves.
_IS_DEFECTIVE = (
    "transfers.size = 0 OR outcome IN ('empty', 'quarantined') OR outcome = 'superseded'"
    " AND (readiness = 'partial' OR role = 'output' AND LENGTH(member) > 0)"
)
# The bundle of a file that was left behind is no later arrival than the rest of that file's run.
_CAME_AT = (
    "COALESCE(CASE WHEN origin = 'bundle' THEN (SELECT newest.found_at FROM transfers AS newest"
    " WHERE newest.id = (SELECT MAX(members.transfer) FROM members WHERE parent = transfers.id))"
    " END, found_at)"
)
# The name of a counter in `sequences`.
_REVISIONS = "revisions of kept files"


class Retained(NamedTuple):
    """A finished transfer that still has a file of ours at a target."""

    transfer: int
    path: str
    mtime: float
    found_at: float
    first_delivered_at: float
    last_delivered_at: float
    is_current: bool
    """False if later deliveries have replaced all of the transfer's files."""
    variables: str = ""
    is_defective: bool = False
    """True for an empty, damaged or partial file, and for the members of a superseded zip."""


def _from_row(row: Sequence[Any]) -> Retained:
    number, path, mtime, found_at, first, last, is_current, variables, is_defective = row
    rest = bool(is_current), variables, bool(is_defective)
    return Retained(number, from_bytes(path), mtime, found_at, first, last, *rest)


class KeptFiles(Table):
    def all_at(self, rule: int, target: str, now: float) -> list[Retained]:
        return self._retained("deliveries.rule = ?", [rule], target, now)

    def of(self, transfers: Collection[int], target: str, now: float) -> list[Retained]:
        ids = [0, *transfers]
        return self._retained(f"deliveries.transfer IN ({placeholders(ids)})", ids, target, now)

    def _retained(
        self, condition: str, values: Sequence[object], target: str, now: float
    ) -> list[Retained]:
        rows = self._database.rows(
            f"SELECT transfers.id, transfers.path, mtime, {_CAME_AT}, MIN(delivered_at),"
            f" MAX(delivered_at), MAX(CASE WHEN {IS_REPLACED} THEN 0 ELSE 1 END), variables,"
            f" MAX(CASE WHEN {_IS_DEFECTIVE} THEN 1 ELSE 0 END)"
            f" FROM {_JOINED} WHERE {condition} AND ours = 1 AND target = ?"
            f" AND finished_at IS NOT NULL AND NOT ({_MAY_BE_INCOMPLETE})"
            " GROUP BY transfers.id HAVING MIN(delivered_at) < ? ORDER BY transfers.id",
            [*values, target, now],
        )
        return list(map(_from_row, rows))

    def finished_between(self, rule: int, target: str, start: float, end: float) -> list[int]:
        """Return the finished transfers with a file at the target from that time."""
        sql = f"SELECT DISTINCT id FROM {_JOINED} WHERE {_BETWEEN} AND target = ?"
        sql += " AND finished_at IS NOT NULL"
        return list(self._database.ids(sql, [rule, start, end, target]))

    def earliest_between(self, rule: int, target: str, start: float, end: float) -> float | None:
        """Return when the oldest of the target's files from that time was delivered."""
        sql = f"SELECT delivered_at FROM deliveries WHERE {_BETWEEN} AND target = ?"
        rows = self._database.rows(
            f"{sql} ORDER BY delivered_at LIMIT 1", [rule, start, end, target]
        )
        return rows[0][0] if rows else None

    def open_transfers(self, rule: int) -> dict[int, bool]:
        """Return the transfers that have work left, and whether each has delivered something."""
        rows = self._database.rows(
            "SELECT id, EXISTS (SELECT 1 FROM deliveries WHERE transfer = transfers.id"
            " AND delivered_at IS NOT NULL) FROM transfers WHERE rule = ? AND state <> 'done'",
            [rule],
        )
        return dict(rows)

    def active_since(self, rule: int, last_id: int, moment: float) -> set[int]:
        """Return the transfers after that id, and any others that have ended or delivered since."""
        rows = self._database.rows(
            # `+ 0` keeps SQLite from reading all of the rule's transfers by an index of rules.
            "SELECT id FROM transfers WHERE rule + 0 = ? AND id > ?"
            " UNION ALL SELECT id FROM transfers WHERE rule = ? AND finished_at >= ? UNION ALL"
            " SELECT transfer FROM deliveries WHERE rule = ? AND ours = 1 AND delivered_at >= ?",
            [rule, last_id, rule, moment, rule, moment],
        )
        return {number for (number,) in rows}

    def sharing_names(self, rule: int, transfers: Collection[int]) -> set[int]:
        """Return the rule's transfers with a file at a name to which these have delivered."""
        ids = [0, *transfers]
        rows = self._database.rows(
            "SELECT transfer, rule FROM deliveries WHERE delivered_at IS NOT NULL AND path IN"
            f" (SELECT path FROM deliveries WHERE transfer IN ({placeholders(ids)})) AND ours > 0",
            ids,
        )
        return {number for number, its_rule in rows if its_rule == rule}

    def note_revision(self, rule: int) -> None:
        """Note that kept files were pruned, or got other dates. Call it in a transaction."""
        Sequences(self._database).take(rule, _REVISIONS, "", "", 1)

    def revisions(self, rule: int) -> int:
        return Sequences(self._database).last(rule, _REVISIONS, "") or 0
