"""Keeps the spooled copy of a source that is gone before all its deliveries are made.

Some servers hand a file out only once. From then on the copy is the transfer's source.
"""

import os
from contextlib import suppress

from filemover import names
from filemover.backends.base import Upload
from filemover.engine.journey.attempt import Attempt
from filemover.errors import MoverError
from filemover.rules.location import LOCAL


def is_rescued(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    folder = str(attempt.route.journal.rescued)
    return transfer.connection == LOCAL and names.split(transfer.source)[0] == folder


def rescue_if_gone(attempt: Attempt) -> None:
    route, transfer, content = attempt.route, attempt.transfer, attempt.content
    is_undelivered = transfer.outcome == "left" or (attempt.failures and not transfer.outcome)
    if content.pool.is_local or not content.spooled or not is_undelivered or transfer.resends:
        return
    path = str(route.journal.rescued / str(transfer.id))
    with suppress(MoverError, OSError):  # Then it is no worse off than before.
        with content.pool.source() as source:
            if source.stat(transfer.source, transfer.key):
                return
        route.journal.rescued.mkdir(0o700, exist_ok=True)
        os.replace(content.spooled, path)
        with route.pool(LOCAL).store() as disk:
            disk.sync([Upload(path, "", in_place=True)])
            copy = disk.stat(path)
        assert copy
        transfer.stamp = transfer.seen = copy.stamp
        transfer.latest = False
        with attempt.batch.commit():
            attempt.batch.save_content()
            route.journal.transfers.relocate(transfer.id, LOCAL, copy)
            route.journal.claims.keep_here(transfer.id)
        route.log.warning("rescued", id=transfer.id, file=transfer.path, path=path)
