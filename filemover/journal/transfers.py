"""The `transfers` table. SQL adds, picks and wakes rows. `core` makes every other change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import chain
from typing import Any, NamedTuple

from filemover.core.records import Sighting
from filemover.core.transfer import Origin, Transfer
from filemover.core.variables import Variables
from filemover.journal.changes import Changes, insert
from filemover.journal.database import Table, placeholders
from filemover.journal.variables import and_fit
from filemover.model import Entry
from filemover.text.names import from_bytes, printable, to_bytes

LATEST = "source_state = 'present' AND origin = 'file'"
"""`Transfer.is_latest`, in SQL."""
IS_MEMBER = "EXISTS (SELECT 1 FROM members WHERE members.transfer = transfers.id)"
NEXT_VARIABLES = "COALESCE(seen_with, variables)"
"""`Transfer.next_variables`, in SQL."""

_NAMES = [field.name for field in fields(Transfer)[:-1]]
_COLUMNS = ", ".join(f"transfers.{name}" for name in _NAMES)
_PAGE = 500
_AWAITING_REMOVAL = f"rule = ? AND removal_wait <> '' AND {LATEST} AND state = 'done'"
_HAS_BEEN_QUIET = f"{_AWAITING_REMOVAL} AND removal_wait = 'quiet' AND quiet_at <= ?"
# As a query of its own, this reads only the index of the paths.
_OPEN_AT = "id IN (SELECT id FROM transfers WHERE rule = ? AND state <> 'done' AND ({}))"
_FIXED = ("id", "rule", "resend_of", "resend_to", "found_at")
_MUTABLE = [each for each in _NAMES if each not in _FIXED]
_TEXTS = ("error_cause", "error_remedy", "reason", "wait_reason", "rescued_from")
_ENCODERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("key", "source", "path"), to_bytes),
    **dict.fromkeys(("accepted", "has_failed", "served_once"), int),
    **dict.fromkeys(_TEXTS, printable),
}
_CHANGES = Changes(
    "transfers",
    ["id"],
    _MUTABLE,
    _ENCODERS,
    # If another rule has removed the file while a worker had this row, `removed` must stay.
    expressions={
        "source_state": "CASE source_state WHEN 'removed' THEN source_state"
        " ELSE COALESCE(NULLIF(?, 'present'), source_state) END"
    },
)
_REINSTATEMENTS = Changes("transfers", ["id"], _MUTABLE, _ENCODERS)

Transition = Callable[[Transfer], None]


def _from_row(row: Sequence[Any]) -> Transfer:
    transfer = Transfer(*row[:6], *map(from_bytes, row[6:9]), *row[9:])
    transfer.note_stored(_CHANGES.snapshot(transfer))
    return transfer


class KnownFile(NamedTuple):
    """The columns of a file's latest transfer that a scan needs."""

    id: int
    seen: str
    state: str
    claim: str | None
    source: bytes | None
    """The file's path, where that is not its key and so can change."""
    connection: str
    is_settling: bool
    """True if the transfer waits, and its file has not yet been seen to be ready."""


class Transfers(Table):
    def select(self, condition: str, values: Sequence[object] = ()) -> list[Transfer]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM transfers WHERE {condition}", values)
        return list(map(_from_row, rows))

    def each(self, condition: str, values: Sequence[object] = ()) -> Iterator[Transfer]:
        """Yield the matching transfers by id, with only a page of them in memory."""
        for page in self._pages(self._ids(condition, values)):
            yield from page

    def in_order(self, ids: Sequence[int]) -> Iterator[Transfer]:
        """Yield these transfers in the order of `ids`, with only a page of them in memory."""
        return chain.from_iterable(self.pages_in_order(ids))

    def pages_in_order(self, ids: Sequence[int]) -> Iterator[list[Transfer]]:
        """Yield these transfers in the order of `ids`, a page at a time."""
        for start, page in zip(range(0, len(ids), _PAGE), self._pages(ids), strict=True):
            by_id = {each.id: each for each in page}
            yield [by_id[each] for each in ids[start : start + _PAGE] if each in by_id]

    def original(self, transfer: Transfer | None) -> Transfer | None:
        """Return the transfer itself or, for a resend, the first transfer of its file."""
        while transfer and transfer.resend_of:
            transfer = self.get(transfer.resend_of)
        return transfer

    def _ids(self, condition: str, values: Sequence[object]) -> Sequence[int]:
        return self._database.ids(f"SELECT id FROM transfers WHERE {condition}", values)

    def _pages(self, ids: Sequence[int]) -> Iterator[list[Transfer]]:
        for start in range(0, len(ids), _PAGE):
            page = list(ids[start : start + _PAGE])
            yield self.select(f"id IN ({placeholders(page)}) ORDER BY id", page)

    def known(self, rule: int, keys: Sequence[str]) -> dict[str, KnownFile]:
        rows = self._database.rows(
            "SELECT key, id, seen, state, claim, NULLIF(source, key), connection,"
            " state = 'waiting' AND readiness = '' AND outcome IS NULL FROM transfers"
            f" WHERE rule = ? AND {LATEST} AND key IN ({placeholders(keys)})",
            [rule, *map(to_bytes, keys)],
        )
        return {from_bytes(row[0]): KnownFile._make(row[1:]) for row in rows}

    def are_finished(self, rule: int, connection: str, entries: Sequence[Entry]) -> bool:
        """Return True if each of these files has a finished transfer, and has not changed since.

        It is quicker than `known`, since no row leaves the database.
        """
        values = [part for it in entries for part in (to_bytes(it.path), it.stamp)]
        return not self._any(
            f"(VALUES {','.join(['(?,?)'] * len(entries))}) AS listed WHERE NOT EXISTS ("
            f"SELECT 1 FROM transfers WHERE rule = ? AND {LATEST} AND key = column1"
            " AND source = key AND seen = column2 AND state = 'done' AND connection = ?)",
            [*values, rule, connection],
        )

    def get(self, transfer: int) -> Transfer | None:
        return next(iter(self.select("id = ?", [transfer])), None)

    def nearest(self, transfer: int) -> Transfer | None:
        around = self.select("id <= ? ORDER BY id DESC LIMIT 1", [transfer])
        around += self.select("id > ? ORDER BY id LIMIT 1", [transfer])
        return min(around, key=lambda each: abs(each.id - transfer), default=None)

    def latest(self, rule: int, key: str) -> Transfer | None:
        return self.latest_of(rule, [key]).get(key)

    def latest_of(self, rule: int, keys: Sequence[str]) -> dict[str, Transfer]:
        condition = f"rule = ? AND {LATEST} AND key IN ({placeholders(keys)})"
        found = self.select(condition, [rule, *map(to_bytes, keys)]) if keys else []
        return {each.key: each for each in found}

    def with_kept_sources(self, rule: int) -> Iterator[Transfer]:
        """Yield the delivered transfers whose sources were left in place."""
        is_kept = "outcome = 'delivered' AND removal_wait = '' AND error_step = ''"
        return self.each(f"rule = ? AND {LATEST} AND {is_kept}", [rule])

    def settling(self, rule: int, now: float) -> Iterator[Transfer]:
        """Yield the unclaimed transfers that should be ready by now, but were not seen to be."""
        return self.each(
            "rule = ? AND due <= ? AND state = 'waiting' AND readiness = '' AND claim IS NULL"
            " AND outcome IS NULL AND resend_of IS NULL",
            [rule, now],
        )

    def held(
        self, rule: int, *, with_free_members: bool = True, stem: str = "", like: Sequence[str] = ()
    ) -> Iterator[Transfer]:
        """Yield the transfers that wait for a sidecar or an operator, and not for their parent.

        To save time, it may leave out those whose paths are not `stem` with or without an
        extension, or match none of the patterns in `like`.
        """
        awaits_parent = (
            "SELECT 1 FROM members LEFT JOIN transfers AS parents ON parents.id = parent"
            " WHERE transfer = transfers.id AND (parents.id > 0 AND parents.outcome IS NULL"
            + (")" if with_free_members else " OR parent = 0 AND LENGTH(name) = 0)")
        )
        is_held = "due IS NULL AND state <> 'done'"
        is_held += f" AND (state <> 'waiting' OR NOT EXISTS ({awaits_parent}))"
        if stem:
            # "/" comes right after ".".
            bounds = to_bytes(stem), to_bytes(f"{stem}/")
            return self.each(
                f"{_OPEN_AT.format('path >= ? AND path < ?')} AND {is_held}", [rule, *bounds]
            )
        if like:
            return self.each(f"{self._open_like(like)} AND {is_held}", [rule, *like])
        return self.each(f"rule = ? AND {is_held}", [rule])

    def _open_like(self, patterns: Sequence[str]) -> str:
        return _OPEN_AT.format(" OR ".join([self._database.like.format("path")] * len(patterns)))

    def last_bundle(self, rule: int, variables: Variables) -> Transfer | None:
        fit, values = and_fit(variables)
        condition = f"rule = ? AND origin = 'bundle' AND resend_of IS NULL{fit}"
        last = self.select(f"{condition} ORDER BY found_at DESC, id DESC LIMIT 1", [rule, *values])
        return next(iter(last), None)

    def last_found_of_waiting(self, rule: int) -> float:
        """Return when the last file was found that has yet to settle, or else 0."""
        condition = "rule = ? AND due IS NOT NULL AND state = 'waiting' AND outcome IS NULL"
        sql = f"SELECT COALESCE(MAX(found_at), 0) FROM transfers WHERE {condition}"
        return float(self._database.rows(sql, [rule])[0][0])

    def unfinished(self, rule: int, like: Sequence[str] = ()) -> Iterator[Transfer]:
        """Yield the unfinished transfers or, with `like`, those whose paths match a pattern."""
        if like:
            return self.each(self._open_like(like), [rule, *like])
        return self.each("rule = ? AND state <> 'done'", [rule])

    def finished_since(self, rule: int, moment: float) -> Iterator[Transfer]:
        return self.each("rule = ? AND finished_at >= ?", [rule, moment])

    def delivered_but_unfinished(self, rule: int) -> Iterator[Transfer]:
        return self.each("rule = ? AND state <> 'done' AND outcome = 'delivered'", [rule])

    def resends_of(self, transfer: int) -> Iterator[Transfer]:
        return self.each("resend_of = ?", [transfer])

    def already_removed(self, rule: int, transfers: Sequence[Transfer]) -> set[int]:
        """Return the ids of the transfers whose files filemover had removed before it added them.

        That happens if a scan lists a file just before its removal. No index helps, so ask rarely.
        """
        keys = [to_bytes(each.key) for each in transfers]
        sql = "SELECT key, stamp FROM transfers WHERE source_state = 'removed' AND rule = ?"
        sql += f" AND key IN ({placeholders(keys)})"
        rows = self._database.rows(sql, [rule, *keys]) if keys else []
        removed = {(from_bytes(key), stamp) for key, stamp in rows}
        return {each.id for each in transfers if (each.key, each.stamp) in removed}

    def last_replaced(self, rule: int, connection: str, keys: Sequence[str]) -> list[Transfer]:
        """Return each key's last transfer from that connection, if it has ended and is replaced.

        No index helps, so ask rarely.
        """
        last = "SELECT MAX(id) FROM transfers WHERE rule = ? AND connection = ? AND origin = 'file'"
        last += f" AND key IN ({placeholders(keys)}) GROUP BY key"
        condition = f"id IN ({last}) AND source_state = 'replaced' AND state = 'done'"
        return self.select(condition, [rule, connection, *map(to_bytes, keys)]) if keys else []

    def has_used_marker(self, transfer: Transfer, marker: str) -> bool:
        """Return True if the marker with this stamp came with an earlier file of the same key.

        One of the same size must have been removed, since `once --again` takes the same file anew.
        """
        condition = "rule = ? AND key = ? AND marker = ?"
        # Where a server states no sizes, only the time tells two files apart.
        fact, ours = ("mtime", transfer.mtime) if transfer.size is None else ("size", transfer.size)
        condition += f" AND (source_state = 'removed' OR source_state = 'replaced' AND {fact} <> ?)"
        values = [transfer.rule, to_bytes(transfer.key), marker, ours]
        return self._any(f"transfers WHERE {condition}", values)

    def has_rescued_with_marker(self, rule: int, folder: str, path: str, marker: str) -> bool:
        """Return True if the marker came with a file of this path that was rescued to `folder`."""
        # The range of keys lets an index find the few rescued files. "0" comes right after "/".
        condition = "rule = ? AND key > ? AND key < ? AND path = ? AND marker = ?"
        values = map(to_bytes, (f"{folder}/", f"{folder}0", path))
        return self._any(f"transfers WHERE {condition}", [rule, *values, marker])

    def any_unfinished(self, rule: int) -> bool:
        return self._any("transfers WHERE rule = ? AND state <> 'done'", [rule])

    def any_found_after(self, rule: int, moment: float, variables: Variables) -> bool:
        """Return True if a file that came after `moment` is still to be delivered.

        A bundle does not count, since it may hold only older files or resends.
        """
        is_open = "state <> 'done' AND outcome IS NULL AND origin IN ('file', 'rescued')"
        fit, values = and_fit(variables)
        condition = f"rule = ? AND {is_open} AND found_at > ?{fit}"
        return self._any(f"transfers WHERE {condition}", [rule, moment, *values])

    def any_quiet(self, rule: int, now: float) -> bool:
        return self._any(f"transfers WHERE {_HAS_BEEN_QUIET}", [rule, now])

    def unfinished_totals(self, rule: int, variables: Variables) -> dict[str, tuple[int, int]]:
        """Return the numbers of files and bytes in each state but `done`."""
        fit, values = and_fit(variables, NEXT_VARIABLES)
        rows = self._database.rows(
            "SELECT state, COUNT(*), COALESCE(SUM(size), 0) FROM transfers"
            f" WHERE rule = ? AND state <> 'done'{fit} GROUP BY state",
            [rule, *values],
        )
        return {state: (files, int(size)) for state, files, size in rows}

    def unfinished_by_variables(self, rule: int) -> list[tuple[str, int, int]]:
        """Return each `--set` that has unfinished transfers, their number and the first id."""
        return self._database.rows(
            f"SELECT {NEXT_VARIABLES}, COUNT(*), MIN(id) FROM transfers"
            " WHERE rule = ? AND state <> 'done' AND (finished_at IS NULL OR seen_with IS NOT NULL)"
            " GROUP BY 1 ORDER BY 1",
            [rule],
        )

    def count_stuck(self) -> int:
        sql = "SELECT COUNT(*) FROM transfers WHERE state IN ('failed', 'in_doubt')"
        return int(self._database.rows(sql)[0][0])

    def last_id(self) -> int:
        return int(self._database.rows("SELECT COALESCE(MAX(id), 0) FROM transfers")[0][0])

    def add(
        self,
        rule: int,
        connection: str,
        sightings: Sequence[Sighting],
        now: float,
        variables: str,
        parked: str = "",
    ) -> None:
        """Add transfers. With `parked`, they wait for that reason, as after an attempt."""
        if not sightings:
            return
        entries, paths, due, readiness, quiet_at, previous_markers = zip(*sightings, strict=True)
        keys, sources, sizes, mtimes, stamps, _, modes, *_ = zip(*entries, strict=True)
        count = len(sightings)
        columns: dict[str, Sequence[object]] = {
            "rule": [rule] * count,
            "connection": [connection] * count,
            "key": list(map(to_bytes, keys)),
            "source": list(map(to_bytes, sources)),
            "path": list(map(to_bytes, paths)),
            "size": sizes,
            "mtime": mtimes,
            "mode": modes,
            "stamp": stamps,
            "seen": stamps,
            "found_at": [now] * count,
            "due": due,
            "readiness": readiness,
        }
        if parked:
            columns |= {"due": [None] * count, "wait_reason": [parked] * count}
            columns["attempts"] = [1] * count
        if variables:
            columns["variables"] = [variables] * count
        if any(quiet_at):
            columns["quiet_at"] = quiet_at
        if any(previous_markers):
            columns["previous_marker"] = previous_markers
        insert(self._database, "transfers", columns, "DO NOTHING")

    def add_generated(
        self, rule: int, origin: Origin, key: str, size: int, now: float, variables: str
    ) -> Transfer:
        """Add a bundle or a manifest, which is due at once and has yet to be named."""
        (row,) = self._database.rows(
            "INSERT INTO transfers (rule, origin, connection, key, source, path, size, mtime,"
            " stamp, seen, found_at, due, variables)"
            " VALUES (?, ?, '', ?, ?, ?, ?, ?, '', '', ?, ?, ?)"
            f" RETURNING {_COLUMNS}",
            [rule, origin, to_bytes(key), b"", b"", size, now, now, now, variables],
        )
        return _from_row(row)

    def add_resend(
        self, original: Transfer, connection: str, copy: Entry, now: float, to: str = ""
    ) -> int:
        """Add a transfer that delivers `copy` as if it were the original's source."""
        key, source = to_bytes(copy.key), to_bytes(copy.path)
        (row,) = self._database.rows(
            "INSERT INTO transfers (rule, connection, key, source, path, size, mtime, mode, md5,"
            " stamp, seen, found_at, due, taken_at, seq, origin, resend_of, resend_to,"
            " variables)"
            " SELECT rule, ?, ?, ?, path, size, mtime, mode, md5, ?, ?, ?, ?, taken_at, seq,"
            " CASE WHEN origin IN ('bundle', 'manifest') THEN origin ELSE 'resend' END,"
            " id, ?, variables FROM transfers WHERE id = ? RETURNING id",
            [connection, key, source, copy.stamp, copy.stamp, now, now, to, original.id],
        )
        return int(row[0])

    def save(self, transfers: Sequence[Transfer]) -> None:
        _CHANGES.update(self._database, transfers)

    def save_reinstated(self, transfers: Sequence[Transfer]) -> None:
        """Save transfers whose sources are `present` again, which `save` never writes."""
        _REINSTATEMENTS.update(self._database, transfers)

    def change(self, ids: Sequence[int], transition: Transition) -> None:
        """Apply a transition to these transfers as the journal now has them, and save them."""
        for page in self._pages(ids):
            for transfer in page:
                transition(transfer)
            self.save(page)

    def change_unclaimed(self, transitions: Mapping[int, Transition]) -> None:
        """Apply to each id its own transition, unless a worker has that transfer."""
        self.change(list(transitions), lambda it: None if it.claim else transitions[it.id](it))

    def wake(self, ids: Sequence[int], now: float) -> None:
        """Make those of these transfers due that are parked, as `Transfer.look_again` would.

        The rows are not loaded, since a bundle wakes all its members while the journal is locked.
        """
        for start in range(0, len(ids), _PAGE):
            page = list(ids[start : start + _PAGE])
            self._database.execute(
                "UPDATE transfers SET due = ?, waits = 0"
                f" WHERE id IN ({placeholders(page)}) AND state = 'waiting' AND due IS NULL",
                [now, *page],
            )

    def release(self, rule: int, claim: str) -> int:
        """Free the transfers of an abandoned claim, and return their number."""
        ids = self._ids("rule = ? AND due IS NOT NULL AND claim = ?", [rule, claim])
        self.change(ids, lambda it: it.release(it.due))
        return len(ids)

    def reconsider_removals(self, rule: int, now: float) -> None:
        """Make the transfers due whose sources had to stay, since the reason may be gone."""
        # Without the list of values, SQLite reads every source that the rule has kept.
        ids = self._ids(f"{_AWAITING_REMOVAL} AND removal_wait IN ('share', 'quiet')", [rule])
        self.change(ids, lambda it: it.look_again(it.seen, now))

    def reconsider_quiet(self, rule: int, now: float) -> None:
        """Make the transfers due whose sources have been quiet for long enough to remove."""
        ids = self._ids(_HAS_BEEN_QUIET, [rule, now])
        self.change(ids, lambda it: it.look_again(it.seen, now))

    def reset_retries(self, rule: int, now: float, variables: Variables, *, commands: bool) -> None:
        """Renew the retries of unfinished transfers, and with `commands` of failed commands."""
        condition = "rule = ? AND state <> 'done' AND claim IS NULL AND failures + waits > 0"
        condition += "" if commands else " AND error_step NOT IN ('before', 'after')"
        fit, values = and_fit(variables, NEXT_VARIABLES)
        self.change(self._ids(condition + fit, [rule, *values]), lambda it: it.reset_retries(now))

    def limit_due(self, rule: int, latest: float) -> None:
        """Let no transfer wait beyond `latest`, as after an edit of `settle` or a clock change."""
        ids = self._ids("rule = ? AND due > ? AND claim IS NULL", [rule, latest])
        self.change(ids, lambda it: it.release(latest))

    def forget_shared_markers(self, rule: int, stamps: Sequence[str]) -> None:
        """Note that these markers are gone, for the files that were removed before them."""
        if stamps:
            condition = "rule = ? AND marker IS NOT NULL AND source_state = 'removed'"
            ids = self._ids(f"{condition} AND marker IN ({placeholders(stamps)})", [rule, *stamps])
            self.change(ids, Transfer.forget_marker)

    def delete(self, ids: Sequence[int]) -> None:
        rows = [(each,) for each in ids]
        for table in ("deliveries", "commands", "members", "manifest_inputs", "former_owners"):
            self._database.execute_many(f"DELETE FROM {table} WHERE transfer = ?", rows)
        self._database.execute_many("DELETE FROM bundle_entries WHERE bundle = ?", rows)
        self._database.execute_many("DELETE FROM transfers WHERE id = ?", rows)
