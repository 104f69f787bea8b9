"""Writes many rows at once, and only the columns that have changed.

A batch's rows mostly change alike, so a few statements are enough. One statement for each row, with
all its columns, would cost more than moving the file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress, starmap
from operator import attrgetter, ne
from typing import Any

from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.journal.database import Database, placeholders

_ROWS_IN_AN_UPDATE = 500  # So few rows stay in the processor's cache while they are compared.
# The driver caches a compiled statement for each number of rows, and long statements are large.
_ROWS_IN_AN_INSERT = 25

Record = Transfer | Delivery


def insert(
    database: Database, table: str, columns: Mapping[str, Sequence[object]], on_conflict: str
) -> None:
    """Insert rows, which `columns` gives as one list of values for each column."""
    rows = list(zip(*columns.values(), strict=True))
    for start in range(0, len(rows), _ROWS_IN_AN_INSERT):
        page = rows[start : start + _ROWS_IN_AN_INSERT]
        database.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES"
            f" {','.join([f'({placeholders(page[0])})'] * len(page))} ON CONFLICT {on_conflict}",
            list(chain.from_iterable(page)),
        )


class Changes:
    def __init__(
        self,
        table: str,
        key: Sequence[str],
        mutable: Sequence[str],
        encoders: Mapping[str, Callable[[Any], object]],
        expressions: Mapping[str, str] = {},
    ) -> None:
        """Describe a table. `expressions` has the SQL for a column that is not set to `?`."""
        self._table = table
        self._key = key
        self._mutable = mutable
        self._encoders = encoders
        self._expressions = expressions
        self.snapshot = attrgetter(*mutable)

    def column(self, name: str, records: Sequence[Record]) -> Sequence[object]:
        return self._encoded(name, map(attrgetter(name), records))

    def _encoded(self, name: str, values: Iterable[object]) -> Sequence[object]:
        encode = self._encoders.get(name)
        return list(map(encode, values) if encode else values)

    def update(self, database: Database, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _ROWS_IN_AN_UPDATE):
            self._update(database, records[start : start + _ROWS_IN_AN_UPDATE])

    def _update(self, database: Database, records: Sequence[Record]) -> None:
        new, old = list(map(self.snapshot, records)), [each.stored or () for each in records]
        if not all(has_changed := list(map(ne, new, old))):
            self.update(database, list(compress(records, has_changed)))
            return
        pairs = zip(self._mutable, zip(*old, strict=True), zip(*new, strict=True), strict=True)
        changed = {name: after for name, before, after in pairs if before != after}
        settings = ", ".join(f"{name} = {self._expressions.get(name, '?')}" for name in changed)
        sql = f"UPDATE {self._table} SET {settings} WHERE "
        keys = [self.column(name, records) for name in reversed(self._key)]
        *others, ids = *starmap(self._encoded, changed.items()), *keys
        sql += "".join(f"{name} = ? AND " for name in reversed(self._key[1:])) + self._key[0]
        if all(column.count(column[0]) == len(ids) for column in others):
            shared = [column[0] for column in others]
            database.execute(f"{sql} IN ({placeholders(ids)})", [*shared, *ids])
        else:
            database.execute_many(f"{sql} = ?", list(zip(*others, ids, strict=True)))
        for record, values in zip(records, new, strict=True):
            record.note_stored(values)
