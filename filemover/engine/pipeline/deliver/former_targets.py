"""Recognises a delivery that an unfinished file has had under a destination that is now gone.

If `from` and `to` both move up or down by one subfolder, the new destination gives the same path.
"""

import time

from filemover.core.delivery import Delivery
from filemover.engine.pipeline.attempt import Attempt


def adopt(attempt: Attempt, delivery: Delivery) -> bool:
    """Finish the delivery, and return True, if a former destination has made it."""
    if attempt.transfer.attempts == 1 or delivery.role not in ("output", "checksum", "marker"):
        return False
    context = attempt.context
    known = {delivery.target, *context.targets, *context.equivalents.get(delivery.target, ())}
    for row in list(attempt.deliveries.values()):
        is_formers = row.target not in known and row.state in ("delivered", "pruned")
        if is_formers and _identity(row) == _identity(delivery):
            delivery.note_content(row.size, row.md5)
            delivery.note_digest(row.digest)
            delivery.deliver_unsent(time.time(), "already-there", ours=row.ours)
            return True
    return False


def _identity(delivery: Delivery) -> tuple[str, ...]:
    return delivery.connection, delivery.path, delivery.member, delivery.role
