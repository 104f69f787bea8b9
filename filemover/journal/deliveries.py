"""The `deliveries` table."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from filemover.core.delivery import Delivery, Role
from filemover.journal.changes import Changes, insert
from filemover.journal.database import Database, Table, placeholders
from filemover.journal.host import ALONE, Host
from filemover.text.names import from_bytes, to_bytes

_NAMES = [field.name for field in fields(Delivery)[:-1]]
_ROWS_AT_ONCE = 1000
# The rows of a zip with more members are written whole each time, which saves memory.
_MOST_SNAPSHOTS = 10_000
_STAGING = _NAMES.index("staging")
_COLUMNS = ", ".join(f"deliveries.{name}" for name in _NAMES)
_KEY = "transfer = ? AND target = ? AND member = ? AND role = ?"
_CHANGES = Changes(
    "deliveries",
    key=_NAMES[:4],
    mutable=_NAMES[6:],
    encoders={
        **dict.fromkeys(("member", "path", "staging"), to_bytes),
        **dict.fromkeys(("in_place", "replaces", "ours"), int),
    },
)
# A new delivery with an old key may have a new name for its connection.
_OVERWRITE = f"({', '.join(_NAMES[:4])}) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in _NAMES[5:]
)


def _from_row(row: Sequence[Any]) -> Delivery:
    member, path = from_bytes(row[2]), from_bytes(row[6])
    delivery = Delivery(row[0], row[1], member, row[3], row[4], row[5], path, *row[7:])
    delivery.stage_at(from_bytes(row[_STAGING] or b""))
    delivery.note_stored(_CHANGES.snapshot(delivery))
    return delivery


class Deliveries(Table):
    def __init__(self, database: Database, host: Host = ALONE) -> None:
        super().__init__(database)
        self._host = host

    def _select(self, rest: str, values: Sequence[object]) -> list[Delivery]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM deliveries {rest}", values)
        return list(map(_from_row, rows))

    def of(self, transfers: Sequence[int]) -> list[Delivery]:
        if not transfers:
            return []
        return self._select(f"WHERE transfer IN ({placeholders(transfers)})", transfers)

    def last_at(self, connection: str, path: str, ours: Delivery) -> Delivery | None:
        """Return what filemover, under any rule, last delivered to this name.

        The copies at the target of `ours` count even if its connection had another name then.
        """
        condition = "path = ? AND delivered_at IS NOT NULL"
        condition += " AND (connection = ? OR rule = ? AND target = ?)"
        values = [to_bytes(path), connection, ours.rule, ours.target]
        if self._host.owns(connection, path):
            condition += " AND rule IN (SELECT id FROM rules WHERE host = ?)"
            values.append(self._host.name)
        order = "delivered_at DESC, transfer DESC"
        found = self._select(f"WHERE {condition} ORDER BY {order} LIMIT 1", values)
        return found[0] if found else None

    def any_output_at(self, connection: str, path: str, size: int | None) -> bool:
        """Return True if filemover has ever delivered an output of this size to the name."""
        condition = "path = ? AND delivered_at IS NOT NULL AND connection = ? AND role = 'output'"
        values = [to_bytes(path), connection, size]
        return self._any(f"deliveries WHERE {condition} AND size = ?", values)

    def last_to(self, rule: int, target: str, role: Role) -> Delivery | None:
        """Return the rule's latest file at a target, unless filemover has removed it."""
        found = self._select(
            "WHERE rule = ? AND ours = 1 AND delivered_at IS NOT NULL AND target = ?"
            " AND role = ? ORDER BY delivered_at DESC LIMIT 1",
            [rule, target, role],
        )
        return found[0] if found else None

    def unconfirmed_paths(self) -> set[str]:
        """Return the final names at which a file may be that is not yet recorded as delivered."""
        rows = self._database.rows(
            "SELECT path FROM deliveries WHERE state IN ('publishing', 'published')"
            " AND transfer IN (SELECT id FROM transfers WHERE state <> 'done')"
        )
        return {from_bytes(path) for (path,) in rows}

    def has_sidecar(self, rule: int, target: str, name: str, md5: str) -> bool:
        """Return True if this version of a sidecar is in the archive or the quarantine."""
        return self._any(
            "deliveries WHERE role IN ('archive', 'quarantine') AND LENGTH(member) > 0"
            " AND rule = ? AND md5 = ? AND target = ? AND member = ?"
            " AND state IN ('publishing', 'published', 'delivered')",
            [rule, md5, target, to_bytes(name)],
        )

    def first_unfinished_at(self, rule: int, targets: Sequence[str]) -> int | None:
        """Return the id of the first undelivered transfer that has published at such a target."""
        ((first,),) = self._database.rows(
            "SELECT MIN(id) FROM transfers JOIN deliveries ON deliveries.transfer = transfers.id"
            " WHERE transfers.rule = ? AND transfers.state <> 'done' AND outcome IS NULL"
            f" AND deliveries.state <> 'staging' AND target IN ({placeholders(targets)})",
            [rule, *targets],
        )
        return int(first) if first else None

    def save(self, deliveries: Sequence[Delivery]) -> None:
        _CHANGES.update(self._database, [each for each in deliveries if each.stored])
        new = [each for each in deliveries if not each.stored]
        for start in range(0, len(new), _ROWS_AT_ONCE):
            page = new[start : start + _ROWS_AT_ONCE]
            columns = {name: _CHANGES.column(name, page) for name in _NAMES}
            insert(self._database, "deliveries", columns, _OVERWRITE)
            for delivery in page if len(new) <= _MOST_SNAPSHOTS else ():
                delivery.note_stored(_CHANGES.snapshot(delivery))

    def note_published(self, transfer: int, token: str) -> None:
        """Mark the delivery with this token as published, unless it has been resolved since."""
        condition = "WHERE transfer = ? AND token = ? AND state = 'publishing'"
        for delivery in self._select(condition, [transfer, token]):
            delivery.note_published()
            self.save([delivery])

    def delete(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            delivery.note_stored(None)
        self._database.execute_many(
            f"DELETE FROM deliveries WHERE {_KEY}",
            [(each.transfer, each.target, to_bytes(each.member), each.role) for each in deliveries],
        )
