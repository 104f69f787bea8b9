"""Lets the operator find out what an id stands for, and what the other side really has.

A person would read `history ID` and telephone. This reads the journal, so the oracle never uses it.
"""

import hashlib
from typing import NamedTuple

from filemover.rules.location import format_location
from filemover.text.names import from_bytes
from tests.simulator.database import connection
from tests.simulator.host import CONNECTIONS

STUCK = "state IN ('failed', 'in_doubt')"


class Transfer(NamedTuple):
    id: int
    rule: str
    path: bytes
    size: int
    md5: str | None
    state: str
    cause: str
    found_at: float


def transfers(condition):
    rows = connection.execute(
        "SELECT transfers.id, name, path, size, md5, state, error_cause, found_at"
        f" FROM transfers JOIN rules ON rules.id = rule WHERE {condition} ORDER BY transfers.id"
    )
    return list(map(Transfer._make, rows))


def parent_of(transfer):
    """Return the bundle or lead that a transfer has gone with, or else the transfer itself."""
    parents = transfers(
        f"transfers.id IN (SELECT parent FROM members WHERE transfer = {transfer.id})"
    )
    return parent_of(parents[0]) if parents else transfer


def contents_of(ledger, transfer):
    """Return the numbers of the contents in a transfer's version, and in its members."""
    original = f"SELECT COALESCE(resend_of, id) FROM transfers WHERE id = {transfer.id}"
    members = transfers(
        f"transfers.id IN (SELECT transfer FROM members WHERE parent IN ({original}))"
    )
    return _own_contents(ledger, transfer).union(*(contents_of(ledger, it) for it in members))


def _own_contents(ledger, transfer):
    source = ledger.source_of(ledger.families[transfer.rule])
    return {
        number
        for offer in ledger.offers_at(source, from_bytes(transfer.path))
        for data in offer.states
        if transfer.size in (None, len(data))
        and transfer.md5 in (None, hashlib.md5(data).hexdigest())
        for number in offer.numbers
    }


def doubts(world, transfer):
    """Return, for each delivery or command in doubt, whether it did happen."""
    found, ledger = {}, world.ledger
    numbers, family = contents_of(ledger, transfer), ledger.families[transfer.rule]
    for name, path, token in connection.execute(
        "SELECT connection, path, token FROM deliveries"
        " WHERE transfer = ? AND state IN ('in_doubt', 'publishing')",
        [transfer.id],
    ):
        server = world.servers[CONNECTIONS.get(name, "disk")]
        path = from_bytes(path)
        # A doubt that one rule has inherited from another has a token that no upload had.
        has_come = any(
            path.endswith(each.path) and each.place.server == server.name
            for each in ledger.arrivals.values()
            if {part.number for part in each.parts} <= numbers
        )
        found[format_location(name, path)] = server.is_published.get(token, has_come)
    # The same content may have come before, and an inherited command ran before it was found.
    offers = [it for number in numbers for it in ledger.offers_of(number, ledger.source_of(family))]
    since = max(
        (it.came_at for it in offers if it.counts_as_new and it.came_at <= transfer.found_at + 1),
        default=0,
    )
    for key, succeeded in connection.execute(
        "SELECT command, SUM(succeeded) FROM commands WHERE transfer = ?"
        " GROUP BY command HAVING MIN(succeeded) = 0",
        [transfer.id],
    ):
        runs = [it for it in ledger.commands if it[:2] == (family, key) and it.at > since]
        if transfers(f"transfers.id = {transfer.id} AND origin = 'bundle'"):
            # The rest of a stalled upload has the same number, and goes in another bundle.
            runs = [it for it in runs if from_bytes(transfer.path) in it.name]
        found[key] = sum(bool(numbers & {*run.numbers}) for run in runs) > succeeded
    return found
