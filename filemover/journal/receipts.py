"""Notes each publication as soon as its store has confirmed it.

A batch commits its deliveries together. Without receipts, a crash would leave in doubt every file
of the batch that a consumer had already taken.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from filemover.core.delivery import Delivery
from filemover.journal.database import Database, Table
from filemover.journal.deliveries import Deliveries


class Receipts(Table):
    """Commits each receipt, so that every host sees it."""

    def note(self, claim: str, delivery: Delivery) -> None:
        with self._database.transaction(durable=False):
            Deliveries(self._database).note_published(delivery.transfer, delivery.token)

    def apply(self, claim: str) -> None:
        """Bring an abandoned claim's deliveries up to date. Call it in a transaction."""

    def close(self, claim: str, *, has_ended: bool) -> None:
        """Close a claim's receipts, and delete them if the claim has ended."""


class ReceiptFiles(Receipts):
    """Appends to a file for each claim, which costs far less than a commit.

    Nothing is flushed: the file outlasts a dead process, and a lost receipt only leaves a doubt.
    """

    def __init__(self, database: Database, folder: Path) -> None:
        super().__init__(database)
        self._folder = folder
        self._open: dict[str, int] = {}

    def note(self, claim: str, delivery: Delivery) -> None:
        try:
            descriptor = self._open.get(claim) or self._start(claim)
            os.write(descriptor, b"%d %s\n" % (delivery.transfer, delivery.token.encode()))
        except OSError:
            return

    def _start(self, claim: str) -> int:
        descriptor = os.open(self._path(claim), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        # Each destination has a thread, so another thread may have opened the file first.
        if self._open.setdefault(claim, descriptor) != descriptor:
            os.close(descriptor)
        return self._open[claim]

    def _path(self, claim: str) -> Path:
        return self._folder / f"{claim}.receipts"

    def apply(self, claim: str) -> None:
        with suppress(OSError):
            lines = re.findall(rb"(?m)^(\d{1,18}) ([\w-]+)\n", self._path(claim).read_bytes())
            for transfer, token in lines:
                Deliveries(self._database).note_published(int(transfer), token.decode())

    def close(self, claim: str, *, has_ended: bool) -> None:
        if descriptor := self._open.pop(claim, None):
            os.close(descriptor)
        if has_ended:
            with suppress(OSError):
                self._path(claim).unlink()
