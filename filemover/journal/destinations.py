"""The `destinations` table: each destination's id, which outlasts edits of the rules."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from filemover.journal.database import Table, placeholders


class DestinationRecord(NamedTuple):
    id: str
    """The id that deliveries have as their `target`."""
    location: str
    place: str
    """The location with links and connection names resolved."""
    selector: str
    """The destination's `match` and `exclude`."""
    own_steps: str
    """A hash of the destination's own steps."""
    all_steps: str
    """A hash of the rule's steps and the destination's, which together make its files."""
    steps_since: float = 0.0
    """When `all_steps` or the selector last changed."""
    is_current: bool = True

    def is_at(self, other: "DestinationRecord") -> bool:
        return self.location == other.location or self.place == other.place

    def is_below(self, other: "DestinationRecord", subfolder: str) -> bool:
        is_top = other.place.endswith((":", "/"))
        return self.place == other.place + ("" if is_top else "/") + subfolder

    def makes_same_files(self, other: "DestinationRecord") -> bool:
        return self.is_at(other) and self.all_steps == other.all_steps


_COLUMNS = ", ".join(DestinationRecord._fields)
_Similarity = Callable[[DestinationRecord], object]


class Destinations(Table):
    def of(self, rule: int) -> list[DestinationRecord]:
        sql = f"SELECT {_COLUMNS} FROM destinations WHERE rule = ? ORDER BY is_current DESC, id"
        return list(map(DestinationRecord._make, self._database.rows(sql, [rule])))

    def register(
        self, rule: int, wanted: Sequence[DestinationRecord], now: float
    ) -> list[DestinationRecord]:
        """Return `wanted` with the stored ids. A new destination keeps its proposed id if free."""
        stored = self.of(rule)
        known, taken = _recognise(wanted, stored), {each.id for each in stored}
        records = []
        for index, record in enumerate(wanted):
            if earlier := known.get(index):
                has_same_steps = earlier.all_steps == record.all_steps
                is_same = has_same_steps and earlier.selector == record.selector
                since = earlier.steps_since if is_same else now
                record = record._replace(id=earlier.id, steps_since=since)
                if earlier.location != record.location:
                    self._pass_on_clearing(rule, earlier.location, record.location)
            while not earlier and record.id in taken:
                record = record._replace(id=f"{record.id}'")
            taken.add(record.id)
            records.append(record)
        if set(records) != {each for each in stored if each.is_current}:
            self._store(rule, records)
        return records

    def remember(self, rule: int, record: DestinationRecord) -> None:
        """Give the rule a former destination, at which a file that it takes over has been."""
        row = [rule, *record[:-1], 0]
        self._database.execute(
            f"INSERT INTO destinations (rule, {_COLUMNS}) VALUES ({placeholders(row)})"
            " ON CONFLICT DO NOTHING",
            row,
        )

    def _pass_on_clearing(self, rule: int, old: str, new: str) -> None:
        """Keep a folder from being cleared again because its path is now spelt another way."""
        self._database.execute(
            "INSERT INTO clears (rule, folder, run, cleared_at)"
            " SELECT rule, ?, run, cleared_at FROM clears WHERE rule = ? AND folder = ?"
            " ON CONFLICT (rule, folder)"
            " DO UPDATE SET run = excluded.run, cleared_at = excluded.cleared_at",
            [new, rule, old],
        )

    def _store(self, rule: int, records: list[DestinationRecord]) -> None:
        self._database.execute("UPDATE destinations SET is_current = 0 WHERE rule = ?", [rule])
        for record in records:
            row = [rule, *record[:-1], int(record.is_current)]
            self._database.execute("DELETE FROM destinations WHERE rule = ? AND id = ?", row[:2])
            self._database.execute(
                f"INSERT INTO destinations (rule, {_COLUMNS}) VALUES ({placeholders(row)})", row
            )


def _recognise(
    wanted: Sequence[DestinationRecord], stored: list[DestinationRecord]
) -> dict[int, DestinationRecord]:
    """Pair each wanted destination, by its index, with the stored destination that it continues.

    Position does not count, or after a reordering retention would remove another destination's
    files.
    """
    known: dict[int, DestinationRecord] = {}
    similarities: list[_Similarity] = [
        lambda each: (each.selector, each.own_steps),
        lambda each: (each.is_current, each.selector),
        lambda each: (each.is_current, each.own_steps),
        lambda each: each.is_current,
    ]
    for similarity in similarities:
        for index, record in enumerate(wanted):
            if index in known:
                continue
            free = [each for each in stored if each not in known.values()]
            unpaired = [each for number, each in enumerate(wanted) if number not in known]
            candidates = _similar(record, free, similarity)
            is_only_pair = len(candidates + _similar(record, unpaired, similarity)) == 2
            # One part of a divided destination must not prune the files of the other parts.
            is_divided = _count_at(record, unpaired) > _count_at(record, free)
            if is_divided and any(each.selector != record.selector for each in candidates):
                continue
            if candidates and (similarity is similarities[0] or is_only_pair):
                known[index] = candidates[0]
    return known


def _count_at(record: DestinationRecord, others: Sequence[DestinationRecord]) -> int:
    return sum(each.is_current and each.is_at(record) for each in others)


def _similar(
    record: DestinationRecord, others: Sequence[DestinationRecord], similarity: _Similarity
) -> list[DestinationRecord]:
    return [it for it in others if similarity(it) == similarity(record) and it.is_at(record)]
