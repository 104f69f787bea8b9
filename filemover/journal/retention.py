"""Tells `keep_last` when each of a destination's files arrived."""

from typing import NamedTuple

from filemover.journal.database import Database


class Arrival(NamedTuple):
    found_at: float
    delivered_at: float


def arrivals(database: Database, rule: int, target: str) -> dict[int, Arrival]:
    """Return, for each transfer with a file there, when it was found and when delivered."""
    rows = database.rows(
        "SELECT transfers.id, found_at, MAX(delivered_at) FROM deliveries"
        " JOIN transfers ON deliveries.transfer = transfers.id"
        " WHERE deliveries.rule = ? AND ours = 1 AND target = ? GROUP BY transfers.id",
        [rule, target],
    )
    return {transfer: Arrival(*times) for transfer, *times in rows}
