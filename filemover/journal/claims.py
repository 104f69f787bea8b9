"""Hands out due transfers in batches, and takes them back from dead processes."""

import secrets
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from filemover.core.records import Claim
from filemover.core.variables import Variables
from filemover.journal.database import Database, JournalError, Table, placeholders
from filemover.journal.owners import Owners
from filemover.journal.receipts import Receipts
from filemover.journal.transfers import IS_MEMBER, NEXT_VARIABLES, Transfers
from filemover.journal.variables import and_fit

ORDER_BY = {"oldest": "mtime, id", "name": "path, id"}
OUTSIDE_ORDER = f"(origin IN ('bundle', 'manifest') OR {IS_MEMBER})"
"""The transfers that neither wait behind others under `order`, nor hold them up."""
_UNLIMITED = 2**31 - 1


class Queue(NamedTuple):
    """The choice and order of a rule's transfers that a worker takes."""

    rule: int
    variables: Variables
    """The run's values. It takes no transfer that awaits another `--set`."""
    order: Literal["oldest", "name"] | None = None
    most_failures: int = _UNLIMITED
    most_waits: int = _UNLIMITED
    only: Sequence[int] = ()
    oldest_first: bool = False
    """True for one batch at a time, oldest first. Unlike `order`, a stuck file blocks nothing."""
    has_groups: bool = False
    """True if the rule has bundles, pairs or manifests, which costs `order` a slower query."""


class Candidate(NamedTuple):
    id: int
    size: int | None
    due: float


class Claims(Table):
    def __init__(self, database: Database, owners: Owners, receipts: Receipts, host: str) -> None:
        super().__init__(database)
        self._owners = owners
        self._receipts = receipts
        self._host = host
        self._transfers = Transfers(database)
        self._active: set[str] = set()

    def upcoming(
        self, queue: Queue, limit: int = 1, skip: int = 0, *, due_by: float | None = None
    ) -> list[Candidate]:
        """Return the next unclaimed transfers, even if not yet due, unless `due_by` is given."""
        sql = (
            "SELECT id, size, due FROM transfers WHERE rule = ? AND due IS NOT NULL"
            " AND claim IS NULL AND failures <= ? AND waits <= ?"
        )
        values: list[object] = [queue.rule, queue.most_failures, queue.most_waits]
        fit, fit_values = and_fit(queue.variables, NEXT_VARIABLES)
        if fit:
            # Any run may remove the source of a finished transfer.
            fit = f" AND (finished_at IS NOT NULL AND seen_with IS NULL OR 1 = 1{fit})"
            sql += fit
            values += fit_values
        if self._host:
            # Any host may look for a new version of a file that has its outcome.
            sql += " AND (host IN ('', ?) OR origin = 'file' AND outcome IS NOT NULL)"
            values.append(self._host)
        if queue.only:
            sql += f" AND id IN ({placeholders(queue.only)})"
            values += queue.only
        if due_by is not None:
            sql += " AND due <= ?"
            values.append(due_by)
        if queue.order or queue.oldest_first:
            ours, our_values = and_fit(queue.variables, "claims.variables")
            sql += f" AND NOT EXISTS (SELECT 1 FROM claims WHERE rule = ?{ours})"
            values += [queue.rule, *our_values]
        if queue.order:
            # What is left of groups that an edit has taken out goes in turn, unless it is held.
            passed = OUTSIDE_ORDER if queue.has_groups else f"(due IS NULL AND {OUTSIDE_ORDER})"
            first = (
                "id = (SELECT id FROM transfers WHERE rule = ? AND state <> 'done'"
                f" AND NOT {passed}{fit} ORDER BY {ORDER_BY[queue.order]} LIMIT 1)"
            )
            sql += f" AND ({first} OR {OUTSIDE_ORDER})" if queue.has_groups else f" AND {first}"
            values += [queue.rule, *fit_values]
        order = "due"
        if queue.oldest_first and due_by is not None:
            # Taking one scan's files at a time lets the index on their age give the order.
            first_scan = sql.replace("id, size, due", "found_at", 1) + " ORDER BY due, id LIMIT 1"
            sql += f" AND state <> 'done' AND found_at = ({first_scan})"
            order, values = "mtime, path", values * 2
        sql += f" ORDER BY {order} LIMIT ? OFFSET ?"
        return list(map(Candidate._make, self._database.rows(sql, [*values, limit, skip])))

    def take(
        self,
        queue: Queue,
        now: float,
        limit: int,
        divide: Callable[[list[Candidate]], Sequence[Sequence[int]]],
    ) -> list[Claim]:
        """Claim each batch of ids that `divide` makes of up to `limit` due transfers."""
        claims: list[Claim] = []
        try:
            with self._database.transaction(durable=False):
                batches = divide(self.upcoming(queue, limit, due_by=now))
                for ids in batches[:1] if queue.oldest_first else batches:
                    claims.append(self._claim(queue, ids, now))
                    self._active.add(claims[-1].token)
        except JournalError:
            self._active.difference_update(claim.token for claim in claims)
            raise
        return claims

    def _claim(self, queue: Queue, ids: Sequence[int], now: float) -> Claim:
        token = secrets.token_hex(6)
        self._database.execute(
            "INSERT INTO claims (token, rule, owner, variables) VALUES (?, ?, ?, ?)",
            [token, queue.rule, self._owners.me, queue.variables.stored],
        )
        transfers = self._transfers.select(f"id IN ({placeholders(ids)}) ORDER BY id", ids)
        for transfer in transfers:
            transfer.take(token, now)
        self._transfers.save(transfers)
        return Claim(token, transfers)

    def confirm(self, token: str) -> None:
        if not self._any("claims WHERE token = ?", [token]):
            raise JournalError("another worker has taken over these files")

    def end(self, token: str) -> None:
        self._database.execute("DELETE FROM claims WHERE token = ?", [token])

    def stop_working(self, token: str) -> None:
        """Note that this process has left a claim. If it has not ended, `recover` frees it."""
        self._receipts.close(token, has_ended=False)
        self._active.discard(token)

    def tokens(self) -> set[str]:
        return {token for (token,) in self._database.rows("SELECT token FROM claims")}

    def any_open(self, rule: int, variables: Variables) -> bool:
        fit, values = and_fit(variables)
        return self._any(f"claims WHERE rule = ?{fit}", [rule, *values])

    def any_here(self, rule: int) -> bool:
        """Return True if this process is working on any of the rule's claims."""
        rows = self._database.rows("SELECT token FROM claims WHERE rule = ?", [rule])
        return any(token in self._active for (token,) in rows)

    def recover(self, rule: int) -> int:
        """Free the transfers that nobody is working on any more, and return their number."""
        freed, is_alive = 0, cache(self._owners.is_alive)
        claims = self._database.rows("SELECT token, owner FROM claims WHERE rule = ?", [rule])
        for token, owner in claims:
            if token in self._active or (owner != self._owners.me and is_alive(owner)):
                continue
            with self._database.transaction():
                self._receipts.apply(token)
                self.end(token)
                freed += self._transfers.release(rule, token)
            self._receipts.close(token, has_ended=True)
        return freed
