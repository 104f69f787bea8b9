"""The table `members`: the files that a bundle, or the file that they travel with, delivers."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from filemover.core.records import ListedFile, Member
from filemover.core.transfer import Transfer
from filemover.core.variables import Variables
from filemover.journal.changes import insert
from filemover.journal.database import Table, placeholders
from filemover.journal.variables import and_fit
from filemover.text.names import from_bytes, to_bytes

_COLUMNS = "transfer, parent, name, members.stamp, members.size, members.md5"
_JOINED = "members JOIN transfers ON transfers.id = members.transfer"
_PARKED = "state = 'waiting' AND due IS NULL AND outcome IS NULL"
# The members of a bundle can have companions.
_BELOW = "(parent = ? OR parent IN (SELECT transfer FROM members WHERE parent = ?))"
_ORDER_BY = {"oldest": "mtime, path, id", "name": "path, id"}
_PAGE = 500


def _from_row(row: Sequence[Any]) -> Member:
    return Member(row[0], row[1], from_bytes(row[2]), *row[3:])


def _free(rule: int, variables: Variables, name: str = "") -> tuple[str, list[object]]:
    """Return the SQL and values for this run's members that are ready and have no parent yet."""
    fit, values = and_fit(variables)
    sql = f"{_JOINED} WHERE parent = 0 AND members.rule = ? AND name = ? AND {_PARKED}{fit}"
    return sql, [rule, to_bytes(name), *values]


class Gathered(NamedTuple):
    """The files that wait for a rule's next bundle."""

    files: int
    size: int
    last_joined: float
    have_all_failed: bool
    """True if each of them has failed before, and so has missed the run that found it."""


class Members(Table):
    def of(self, transfers: Sequence[int]) -> dict[int, Member]:
        sql = f"SELECT {_COLUMNS} FROM members WHERE transfer IN ({placeholders(transfers)})"
        rows = self._database.rows(sql, transfers) if transfers else []
        return {row[0]: _from_row(row) for row in rows}

    def read_md5s(self, transfers: Sequence[int]) -> dict[int, str]:
        """Return the MD5 of each of these members that its parent has already read."""
        sql = "SELECT transfer, md5 FROM members WHERE md5 IS NOT NULL"
        sql += f" AND transfer IN ({placeholders(transfers)})"
        return dict(self._database.rows(sql, transfers) if transfers else [])

    def ids_of(self, parent: int, order: str = "name") -> "array[int]":
        """Return the ids of a transfer's members, by name or with the oldest first.

        Those that another rule has inherited are left out, as they stand for the same files.
        """
        sql = f"SELECT id FROM {_JOINED} WHERE parent = ? AND members.rule ="
        sql += f" (SELECT rule FROM transfers WHERE id = ?) ORDER BY {_ORDER_BY[order]}"
        return array("q", (row[0] for row in self._database.rows(sql, [parent, parent])))

    def parked_ids_of(self, parent: int) -> "array[int]":
        sql = f"SELECT id FROM {_JOINED} WHERE parent = ? AND {_PARKED}"
        return self._database.ids(sql, [parent])

    def ended_ids_of(self, parent: int) -> "array[int]":
        sql = f"SELECT id FROM {_JOINED} WHERE {_BELOW} AND outcome IN ('skipped', 'left')"
        return self._database.ids(sql, [parent, parent])

    def ids_below(self, parents: Sequence[int]) -> "array[int]":
        sql = f"SELECT transfer AS id FROM members WHERE parent IN ({placeholders(parents)})"
        return self._database.ids(sql, parents)

    def any_found_after(self, parent: int, moment: float) -> bool:
        """Return True if a member that is no resend was found after that moment."""
        condition = "parent = ? AND resend_of IS NULL AND found_at > ?"
        return self._any(f"{_JOINED} WHERE {condition}", [parent, moment])

    def unarchived_ids_of(self, parent: int) -> "array[int]":
        """Return the members that a transfer has read, and their own, which no archive has."""
        return self._database.ids(
            f"SELECT transfer AS id FROM members WHERE md5 IS NOT NULL AND {_BELOW}"
            " AND NOT EXISTS (SELECT 1 FROM deliveries WHERE deliveries.transfer = members.transfer"
            " AND role = 'archive' AND state = 'delivered' AND LENGTH(member) = 0)",
            [parent, parent],
        )

    def free(self, rule: int, variables: Variables, name: str) -> list[Member]:
        """Return the files of `with` that have this name, are ready and lack a parent."""
        free, values = _free(rule, variables, name)
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM {free} ORDER BY id", values)
        return list(map(_from_row, rows))

    def gathered(self, rule: int, variables: Variables) -> Gathered:
        free, values = _free(rule, variables)
        (row,) = self._database.rows(
            "SELECT COUNT(*), COALESCE(SUM(transfers.size), 0), COALESCE(MAX(joined_at), 0),"
            f" MIN(has_failed) FROM {free}",
            values,
        )
        return Gathered(row[0], int(row[1]), row[2], bool(row[3]))

    def gathered_sizes(self, rule: int, variables: Variables, order: str) -> list[tuple[int, int]]:
        """Return the id and size of each file that waits for a bundle. Call it in a transaction."""
        free, values = _free(rule, variables)
        sql = f"SELECT id, COALESCE(transfers.size, 0) FROM {free} ORDER BY {_ORDER_BY[order]}"
        return self._database.rows(sql, values)

    def join(self, rule: int, names: dict[int, str], now: float) -> None:
        """Let these transfers wait for a parent, unless they have one."""
        columns: dict[str, Sequence[object]] = {
            "transfer": list(names),
            "name": list(map(to_bytes, names.values())),
            "rule": [rule] * len(names),
            "parent": [0] * len(names),
            "joined_at": [now] * len(names),
        }
        insert(self._database, "members", columns, "DO NOTHING")

    def join_added(self, rule: int, after: int, now: float) -> None:
        """Let the parked transfers whose ids are above `after` wait for a bundle."""
        self._database.execute(
            "INSERT INTO members (transfer, rule, parent, name, joined_at)"
            " SELECT id, rule, 0, ?, ? FROM transfers"
            " WHERE id > ? AND rule + 0 = ? AND due IS NULL",
            [b"", now, after, rule],
        )

    def assign(self, transfers: Sequence[int], parent: int) -> None:
        ids = sorted(transfers)  # The rows lie in this order.
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            sql = f"UPDATE members SET parent = ? WHERE transfer IN ({placeholders(page)})"
            self._database.execute(sql, [parent, *page])

    def note_read(self, versions: Sequence[tuple[str, int | None, str | None, int]]) -> None:
        """Record the stamp, size and MD5 with which a parent has read each of these ids."""
        sql = "UPDATE members SET stamp = ?, size = ?, md5 = ? WHERE transfer = ?"
        self._database.execute_many(sql, versions)

    def inherit(self, transfer: Transfer, theirs: int) -> None:
        """Count a file as delivered by the bundle or pair of another rule's transfer."""
        self.remove([transfer.id])
        self._database.execute(
            "INSERT INTO members (transfer, rule, parent, name, joined_at, stamp, size, md5)"
            " SELECT ?, ?, parent, name, joined_at, ?, size, md5 FROM members WHERE transfer = ?",
            [transfer.id, transfer.rule, transfer.stamp, theirs],
        )

    def remove(self, transfers: Sequence[int]) -> None:
        rows = [(each,) for each in transfers]
        self._database.execute_many("DELETE FROM members WHERE transfer = ?", rows)


class BundleEntries(Table):
    """The files in each bundle, as the steps before `bundle` have made them."""

    def clear(self, bundle: int) -> None:
        self._database.execute("DELETE FROM bundle_entries WHERE bundle = ?", [bundle])

    def put(self, bundle: int, first_position: int, files: Sequence[ListedFile]) -> None:
        if files:
            self._database.execute(
                "DELETE FROM bundle_entries WHERE bundle = ? AND position >= ? AND position < ?",
                [bundle, first_position, first_position + len(files)],
            )
            columns: dict[str, Sequence[object]]
            columns = dict(zip(ListedFile._fields, zip(*files, strict=True), strict=True))
            columns["name"] = [to_bytes(each.name) for each in files]
            columns["bundle"] = [bundle] * len(files)
            columns["position"] = range(first_position, first_position + len(files))
            insert(self._database, "bundle_entries", columns, "DO NOTHING")

    def of(self, bundle: int) -> Iterator[ListedFile]:
        """Yield a bundle's files in their order, with only a page of them in memory."""
        sql = f"SELECT {', '.join(ListedFile._fields)} FROM bundle_entries"
        sql += " WHERE bundle = ? AND position >= ? ORDER BY position LIMIT ?"
        position = 0
        while rows := self._database.rows(sql, [bundle, position, _PAGE]):
            yield from (ListedFile(from_bytes(row[0]), *row[1:]) for row in rows)
            position += len(rows)
