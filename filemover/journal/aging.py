"""Pruning's queries: old transfers that nothing depends on, and sources that have gone missing."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from filemover.core.transfer import Transfer
from filemover.journal.database import Table, placeholders
from filemover.journal.kept import IS_REPLACED
from filemover.journal.transfers import LATEST, Transfers

_OLD = "rule = ? AND finished_at < ?"
# A rule may replace only its own earlier copy, and knows that copy by its transfer: the last
# version to be delivered, or else a resend of it.
_MAY_BE_REPLACED = (
    "EXISTS (SELECT 1 FROM transfers AS other WHERE other.rule = transfers.rule"
    " AND other.key = transfers.key AND other.source_state = 'present' AND other.origin = 'file'"
    " AND other.id <> transfers.id"
    " AND COALESCE(other.outcome, '') <> 'delivered')"
    " OR EXISTS (SELECT 1 FROM transfers AS other"
    " WHERE other.id = transfers.resend_of AND other.source_state = 'present'"
    " AND other.origin = 'file')"
)
# A parent, a manifest and a resend are made from other rows, and an unfinished member follows its
# parent. A kept source keeps its resends, so only an unfinished one may keep it in turn.
_IS_LINKED = (
    "EXISTS (SELECT 1 FROM members JOIN transfers AS other ON other.id = parent"
    " WHERE transfer = transfers.id)"
    " OR EXISTS (SELECT 1 FROM members JOIN transfers AS other ON other.id = transfer"
    " WHERE parent = transfers.id AND other.state <> 'done')"
    " OR EXISTS (SELECT 1 FROM manifest_inputs JOIN transfers AS other ON other.id = manifest"
    " WHERE transfer = transfers.id)"
    " OR EXISTS (SELECT 1 FROM transfers AS other WHERE other.resend_of = transfers.id"
    " AND (other.state <> 'done' OR transfers.origin <> 'file'"
    " OR transfers.source_state <> 'present'))"
)
# The next bundle must know whose only copy it would replace.
_IS_LAST_BUNDLE = (
    "origin = 'bundle' AND NOT EXISTS (SELECT 1 FROM transfers AS other"
    " WHERE other.origin = 'bundle' AND other.rule = transfers.rule"
    " AND other.found_at > transfers.found_at AND other.outcome = 'delivered')"
)
# Only `retry` can deliver a file that is nowhere but in the state folder.
_HAS_ONLY_COPY = "outcome IN ('left', 'skipped') AND (origin = 'rescued' OR served_once = 1)"
# Under `if_exists: replace`, this record keeps an older file from taking the name back.
_IS_LAST_AT_A_NAME = (
    "EXISTS (SELECT 1 FROM deliveries WHERE transfer = transfers.id AND replaces = 1"
    f" AND role = 'output' AND state = 'delivered' AND NOT {IS_REPLACED})"
)
_IS_NEEDED = f"{_MAY_BE_REPLACED} OR {_IS_LINKED} OR {_IS_LAST_BUNDLE} OR {_HAS_ONLY_COPY}"


class Expiry(NamedTuple):
    """Which of a rule's transfers are old enough to go."""

    rule: int
    finished_before: float
    without_retention: Sequence[str] | None
    """The targets without retention, or None if the rule has none at all.

    A delivered file at any other target keeps its transfer, even if only another `--set` gives that
    target.
    """
    first_undelivered: int | None = None
    """The oldest transfer that could still replace a later file at a destination."""


class Aging(Table):
    def is_due(self, expiry: Expiry, last_pruned_before: float) -> bool:
        return bool(
            self._database.rows(
                f"SELECT 1 WHERE EXISTS (SELECT 1 FROM transfers WHERE {_OLD})"
                " AND NOT EXISTS (SELECT 1 FROM prunings WHERE rule = ? AND pruned_at >= ?)",
                [expiry.rule, expiry.finished_before, expiry.rule, last_pruned_before],
            )
        )

    def note_pruning(self, rule: int, now: float) -> None:
        self._database.execute(
            "INSERT INTO prunings (rule, pruned_at) VALUES (?, ?)"
            " ON CONFLICT (rule) DO UPDATE SET pruned_at = excluded.pruned_at",
            [rule, now],
        )

    def old(self, expiry: Expiry) -> "array[int]":
        return self._database.ids(
            f"SELECT id FROM transfers WHERE {_OLD}", [expiry.rule, expiry.finished_before]
        )

    def first_undelivered(self, rule: int, *, only_served_once: bool) -> int | None:
        """Return the id of the oldest transfer whose file is still to go, or can be retried."""
        condition = "rule = ? AND COALESCE(outcome, 'left') IN ('left', 'skipped')"
        condition += " AND (origin = 'rescued' OR served_once = 1"
        condition += ")" if only_served_once else f" OR {LATEST})"
        ((first,),) = self._database.rows(
            f"SELECT MIN(id) FROM transfers WHERE {condition}", [rule]
        )
        return int(first) if first else None

    def unneeded(self, expiry: Expiry, ids: Sequence[int]) -> list[Transfer]:
        """Return the transfers among `ids` that nothing in the journal depends on."""
        condition = (
            f"id IN ({placeholders([0, *ids])}) AND finished_at < ? AND state = 'done'"
            f" AND claim IS NULL AND NOT ({_IS_NEEDED})"
        )
        values: list[object] = [0, *ids, expiry.finished_before]
        if expiry.without_retention is not None:
            targets = ["", *expiry.without_retention]
            condition += (
                " AND NOT EXISTS (SELECT 1 FROM deliveries WHERE transfer = transfers.id"
                f" AND ours = 1 AND target NOT IN ({placeholders(targets)}))"
            )
            values += targets
        if expiry.first_undelivered:
            condition += f" AND NOT (id > ? AND {_IS_LAST_AT_A_NAME})"
            values.append(expiry.first_undelivered)
        return Transfers(self._database).select(condition, values)

    def absent_since(self, ids: Sequence[int]) -> dict[int, float]:
        sql = f"SELECT transfer, since FROM absences WHERE transfer IN ({placeholders(ids)})"
        return dict(self._database.rows(sql, ids))

    def note_absent(self, ids: Sequence[int], now: float) -> None:
        self._database.execute_many(
            "INSERT INTO absences (transfer, since) VALUES (?, ?) ON CONFLICT DO NOTHING",
            [(each, now) for each in ids],
        )

    def forget_absence(self, ids: Sequence[int]) -> None:
        self._database.execute_many(
            "DELETE FROM absences WHERE transfer = ?", [(each,) for each in ids]
        )
