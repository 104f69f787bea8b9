"""The `transfers` table."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from filemover.core.records import Sighting, Transfer
from filemover.journal.changes import Changes, insert
from filemover.journal.database import Database, marks
from filemover.model import Entry
from filemover.text.names import from_bytes, printable, to_bytes

COLUMNS = ", ".join(f"transfers.{field.name}" for field in fields(Transfer)[:-1])
_PAGE = 500
_FINISHED = "rule = ? AND latest = 1 AND state = 'done'"
_RECONSIDER = f"UPDATE transfers SET state = 'waiting', due = ? WHERE {_FINISHED}"
_IS_QUIET = "step = 'quiet' AND quiet_at <= ?"
_CHANGES = Changes(
    "transfers",
    key=["id"],
    mutable=[
        *("size", "mtime", "mode", "stamp", "seen", "md5", "state", "outcome", "due", "latest"),
        *("accepted", "claim", "failures", "waits", "taken_at", "finished_at", "removed"),
        *("has_failed", "marker", "step", "cause", "remedy", "reason", "reason_step"),
        *("readiness", "quiet_at", "samples", "served_once"),
    ],
    encoders=dict.fromkeys(("latest", "accepted", "removed", "has_failed", "served_once"), int)
    | dict.fromkeys(("cause", "remedy", "reason"), printable),
    # Another rule may have removed the file meanwhile, so it never goes back to 1.
    expressions={"latest": "latest * ?"},
)


def from_row(row: Sequence[Any]) -> Transfer:
    key, source, path = map(from_bytes, row[3:6])
    transfer = Transfer(row[0], row[1], row[2], key, source, path, *row[6:])
    transfer.stored = _CHANGES.snapshot(transfer)
    return transfer


class Known(NamedTuple):
    """As much of a file's latest transfer as a scan needs."""

    id: int
    seen: str
    state: str
    claim: str | None
    source: bytes | None
    """Its path, where that is not its key and so can change."""
    connection: str
    is_settling: bool
    """It waits, and has not yet been seen to be ready."""


class Transfers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def select(self, condition: str, values: Sequence[object] = ()) -> list[Transfer]:
        rows = self._database.rows(f"SELECT {COLUMNS} FROM transfers WHERE {condition}", values)
        return list(map(from_row, rows))

    def each(self, condition: str, values: Sequence[object] = ()) -> Iterator[Transfer]:
        """As `select`, a page at a time. Only the ids are all in memory."""
        ids = self._database.ids(f"SELECT id FROM transfers WHERE {condition}", values)
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE].tolist()
            yield from self.select(f"id IN ({marks(page)}) ORDER BY id", page)

    def known(self, rule: int, keys: Sequence[str]) -> dict[str, Known]:
        rows = self._database.rows(
            "SELECT key, id, seen, state, claim, NULLIF(source, key), connection,"
            " state = 'waiting' AND readiness = '' AND outcome IS NULL FROM transfers"
            f" WHERE rule = ? AND latest = 1 AND key IN ({marks(keys)})",
            [rule, *map(to_bytes, keys)],
        )
        return {from_bytes(row[0]): Known._make(row[1:]) for row in rows}

    def get(self, transfer: int) -> Transfer | None:
        return next(iter(self.select("id = ?", [transfer])), None)

    def nearest(self, transfer: int) -> Transfer | None:
        around = self.select("id <= ? ORDER BY id DESC LIMIT 1", [transfer])
        around += self.select("id > ? ORDER BY id LIMIT 1", [transfer])
        return min(around, key=lambda each: abs(each.id - transfer), default=None)

    def latest(self, rule: int, key: str) -> Transfer | None:
        found = self.select("rule = ? AND latest = 1 AND key = ?", [rule, to_bytes(key)])
        return found[0] if found else None

    def latest_of(self, rule: int, keys: Sequence[str]) -> dict[str, Transfer]:
        condition = f"rule = ? AND latest = 1 AND key IN ({marks(keys)})"
        found = self.select(condition, [rule, *map(to_bytes, keys)]) if keys else []
        return {each.key: each for each in found}

    def kept(self, rule: int) -> Iterator[Transfer]:
        """Yield the delivered transfers whose sources were left in place."""
        return self.each("rule = ? AND latest = 1 AND outcome = 'delivered' AND step = ''", [rule])

    def any_unfinished(self, rule: int) -> bool:
        sql = "SELECT 1 FROM transfers WHERE rule = ? AND state <> 'done' LIMIT 1"
        return bool(self._database.rows(sql, [rule]))

    def settling(self, rule: int, now: float) -> Iterator[Transfer]:
        """Yield the unclaimed transfers that should be ready by now, but were not seen to be."""
        return self.each(
            "rule = ? AND due <= ? AND state = 'waiting' AND readiness = '' AND claim IS NULL"
            " AND outcome IS NULL AND resends IS NULL",
            [rule, now],
        )

    def already_removed(self, rule: int, transfers: Sequence[Transfer]) -> set[int]:
        """Return the ids of those whose very file filemover had removed before they were recorded.

        That happens if a scan lists a file just before its removal. No index helps, so ask rarely.
        """
        keys = [to_bytes(each.key) for each in transfers]
        sql = f"SELECT key, stamp FROM transfers WHERE rule = ? AND key IN ({marks(keys)})"
        rows = self._database.rows(f"{sql} AND removed = 1", [rule, *keys]) if keys else []
        removed = {(from_bytes(key), stamp) for key, stamp in rows}
        return {each.id for each in transfers if (each.key, each.stamp) in removed}

    def resends_of(self, transfer: int) -> list[int]:
        return self._database.ids("SELECT id FROM transfers WHERE resends = ?", [transfer]).tolist()

    def has_spent(self, rule: int, key: str, marker: str) -> bool:
        """Return True if a marker with this stamp outlasted an earlier file of this key."""
        sql = "SELECT 1 FROM transfers WHERE rule = ? AND key = ? AND marker = ? AND removed = 1"
        return bool(self._database.rows(sql, [rule, to_bytes(key), marker]))

    def held(self, rule: int) -> Iterator[Transfer]:
        """Those that wait for a marker or an operator."""
        return self.each("rule = ? AND due IS NULL AND state <> 'done'", [rule])

    def unfinished(self, rule: int) -> Iterator[Transfer]:
        return self.each("rule = ? AND state <> 'done'", [rule])

    def finished_since(self, rule: int, moment: float) -> Iterator[Transfer]:
        return self.each("rule = ? AND finished_at >= ?", [rule, moment])

    def unfinished_totals(self, rule: int) -> dict[str, tuple[int, int]]:
        """Files and bytes for each state but `done`."""
        rows = self._database.rows(
            "SELECT state, COUNT(*), COALESCE(SUM(size), 0) FROM transfers"
            " WHERE rule = ? AND state <> 'done' GROUP BY state",
            [rule],
        )
        return {state: (files, int(size)) for state, files, size in rows}

    def any_found_after(self, rule: int, moment: float) -> bool:
        """Whether a file that came after `moment` is still on its way."""
        sql = "SELECT 1 FROM transfers WHERE rule = ? AND state <> 'done' AND outcome IS NULL"
        sql += " AND resends IS NULL AND found_at > ? LIMIT 1"
        return bool(self._database.rows(sql, [rule, moment]))

    def count_stuck(self) -> int:
        sql = "SELECT COUNT(*) FROM transfers WHERE state IN ('failed', 'in_doubt')"
        return int(self._database.rows(sql)[0][0])

    def last_id(self) -> int:
        return int(self._database.rows("SELECT COALESCE(MAX(id), 0) FROM transfers")[0][0])

    def add(self, rule: int, connection: str, sightings: Sequence[Sighting], now: float) -> None:
        if not sightings:
            return
        entries, paths, due, readiness, quiet_at, spent_markers = zip(*sightings, strict=True)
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
        if any(quiet_at):
            columns["quiet_at"] = quiet_at
        if any(spent_markers):
            columns["spent_marker"] = spent_markers
        insert(self._database, "transfers", columns, "DO NOTHING")

    def look_again(self, changes: Sequence[tuple[str, float, int]]) -> None:
        """For each (stamp seen, due, id), have a worker find out whether it is a new version."""
        self._database.execute_many(
            "UPDATE transfers SET seen = ?, due = ?, waits = 0,"
            " state = CASE state WHEN 'done' THEN 'waiting' ELSE state END"
            " WHERE id = ? AND claim IS NULL",
            changes,
        )

    def note_settled(self, sightings: Sequence[tuple[str | None, int, str, float]]) -> None:
        """For each (marker's stamp, id, stamp, time), note that the file was then seen ready."""
        self._database.execute_many(
            "UPDATE transfers SET readiness = 'settled', marker = ?"
            " WHERE id = ? AND stamp = ? AND due <= ? AND claim IS NULL",
            sightings,
        )

    def follow(self, connection: str, moves: Sequence[tuple[Entry, str, int]]) -> None:
        """For each (file, relative path, id), note the file's new name or new spelling."""
        self._database.execute_many(
            "UPDATE transfers SET connection = ?, key = ?, source = ?, path = ?"
            " WHERE id = ? AND claim IS NULL",
            [
                (connection, to_bytes(entry.key), to_bytes(entry.path), to_bytes(path), transfer)
                for entry, path, transfer in moves
            ],
        )

    def respell(self, transfer: Transfer) -> None:
        self._database.execute(
            "UPDATE transfers SET connection = ?, key = ?, source = ? WHERE id = ?",
            [transfer.connection, to_bytes(transfer.key), to_bytes(transfer.source), transfer.id],
        )

    def distrust_stamp(self, transfer: int, now: float) -> None:
        """Have a worker compare the file's content, although its stamp is unchanged."""
        self._database.execute(
            "UPDATE transfers SET stamp = '' WHERE id = ? AND claim IS NULL", [transfer]
        )
        self.look_again([("", now, transfer)])

    def reconsider_removals(self, rule: int, now: float) -> None:
        """Make the transfers due whose sources had to stay, since the reason may be gone."""
        for step in ("share", "quiet"):
            self._database.execute(f"{_RECONSIDER} AND step = '{step}'", [now, rule])

    def any_quiet(self, rule: int, now: float) -> bool:
        sql = f"SELECT 1 FROM transfers WHERE {_FINISHED} AND {_IS_QUIET} LIMIT 1"
        return bool(self._database.rows(sql, [rule, now]))

    def reconsider_quiet(self, rule: int, now: float) -> None:
        """Make the transfers due whose sources have been quiet for long enough to remove."""
        self._database.execute(f"{_RECONSIDER} AND {_IS_QUIET}", [now, rule, now])

    def rearm(self, rule: int, now: float, *, commands: bool) -> None:
        """Give a new round of attempts to what was not ready or has failed, if so in a command."""
        self._database.execute(
            "UPDATE transfers SET failures = 0, waits = 0,"
            " due = CASE state WHEN 'waiting' THEN due ELSE ? END"
            " WHERE rule = ? AND state <> 'done' AND claim IS NULL AND failures + waits > 0"
            + ("" if commands else " AND step NOT IN ('before', 'after')"),
            [now, rule],
        )

    def hasten(self, rule: int, latest: float) -> None:
        """Let no transfer wait beyond `latest`, as after an edit of `settle` or a clock change."""
        self._database.execute(
            "UPDATE transfers SET due = ? WHERE rule = ? AND due > ? AND claim IS NULL",
            [latest, rule, latest],
        )

    def add_resend(self, original: Transfer, connection: str, copy: Entry, now: float) -> int:
        """A transfer that delivers `copy` as if it were the original's source."""
        (row,) = self._database.rows(
            "INSERT INTO transfers (rule, connection, key, source, path, size, mtime, mode, md5,"
            " stamp, seen, found_at, due, taken_at, latest, resends)"
            " SELECT rule, ?, ?, ?, path, size, mtime, mode, md5, ?, ?, ?, ?, taken_at, 0, id"
            " FROM transfers WHERE id = ? RETURNING id",
            [
                *(connection, to_bytes(copy.key), to_bytes(copy.path), copy.stamp, copy.stamp),
                *(now, now, original.id),
            ],
        )
        return int(row[0])

    def relocate(self, transfer: int, connection: str, path: str) -> None:
        """Make a copy the transfer's source. Without a stamp, its content will be compared."""
        self._database.execute(
            "UPDATE transfers SET connection = ?, key = ?, source = ?, stamp = '', seen = '',"
            " latest = 0, served_once = 0 WHERE id = ?",
            [connection, to_bytes(path), to_bytes(path), transfer],
        )

    def forget_markers(self, ids: Sequence[int]) -> None:
        """Note that the markers of these are gone, so that the next of any stamp is new."""
        self._database.execute_many(
            "UPDATE transfers SET marker = NULL WHERE id = ? AND marker IS NOT NULL",
            [(each,) for each in ids],
        )

    def forget_shared_markers(self, rule: int, stamps: Sequence[str]) -> None:
        """Likewise for the files that were removed while such a marker had to stay."""
        if stamps:
            self._database.execute(
                "UPDATE transfers SET marker = NULL WHERE rule = ? AND marker IS NOT NULL"
                f" AND removed = 1 AND marker IN ({marks(stamps)})",
                [rule, *stamps],
            )

    def save(self, transfers: Sequence[Transfer]) -> None:
        _CHANGES.update(self._database, transfers)

    def retire(self, ids: Sequence[int], *, removed: bool = False) -> None:
        """Whatever is found in the place of these from now on is new."""
        self._database.execute_many(
            "UPDATE transfers SET latest = 0, removed = ? WHERE id = ? AND latest = 1",
            [(int(removed), each) for each in ids],
        )

    def delete(self, ids: Sequence[int]) -> None:
        rows = [(each,) for each in ids]
        self._database.execute_many("DELETE FROM deliveries WHERE transfer = ?", rows)
        self._database.execute_many("DELETE FROM commands WHERE transfer = ?", rows)
        self._database.execute_many("DELETE FROM transfers WHERE id = ?", rows)
