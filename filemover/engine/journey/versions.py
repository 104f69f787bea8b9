"""Decides whether the file in the source is still the version that a transfer is for."""

import time

from filemover.engine.content import SourceContent
from filemover.engine.journey.attempt import Attempt
from filemover.engine.journey.rescue import is_rescued
from filemover.engine.listing import ready_at
from filemover.errors import NameTaken, NotReady
from filemover.journal.records import Transfer
from filemover.model import Entry
from filemover.streams import drain


def confirm(attempt: Attempt) -> bool:
    """Whether it is. If not, the attempt is given its outcome and any successor."""
    transfer = attempt.transfer
    if _is_unwanted(attempt):
        attempt.forgotten = not (attempt.deliveries or attempt.kept or attempt.route.rule.commands)
        return _gone(attempt, "the rule no longer takes it")
    # Reading checks the stamp by itself, but what was tried before may never get that far.
    if transfer.attempts == 1 and transfer.seen == transfer.stamp != "":
        return True
    return compare(attempt)


def _is_unwanted(attempt: Attempt) -> bool:
    transfer, route = attempt.transfer, attempt.route
    if transfer.resends or transfer.outcome or transfer.found_at >= route.loaded_at:
        return False
    if transfer.connection != route.source.name:
        return not is_rescued(attempt)
    return not route.selection.could_take(transfer.source)


def compare(attempt: Attempt) -> bool:
    """As `confirm`, but always by a fresh look at the file."""
    transfer = attempt.transfer
    entry = _look(attempt)
    if entry is None:
        return _gone(attempt, "it is no longer in the source")
    if entry.stamp != transfer.seen:
        _let_settle(attempt, entry)
    content = SourceContent(attempt.route, attempt.content.pool, entry, None)
    if is_pristine(attempt):
        transfer.size, transfer.marker = entry.size, None
    elif entry.stamp == transfer.stamp or _is_same_version(content, transfer):
        content.md5 = transfer.md5
    else:
        return _replaced(attempt, entry)
    transfer.adopt(entry)
    attempt.content = content
    if transfer.outcome == "vanished":
        # It is back, so the destinations that it has reached must not get it again.
        transfer.outcome = transfer.finished_at = None
    return True


def is_pristine(attempt: Attempt) -> bool:
    """Nothing has been done or said about this version, so the next may take over its transfer."""
    transfer = attempt.transfer
    is_known = transfer.has_failed or transfer.accepted or transfer.outcome
    return not (is_known or transfer.md5 or attempt.deliveries)


def _look(attempt: Attempt) -> Entry | None:
    transfer = attempt.transfer
    with attempt.route.pool(transfer.connection).source() as source:
        try:
            return source.stat(transfer.source, transfer.key)
        except NameTaken:
            return None


def _let_settle(attempt: Attempt, entry: Entry) -> None:
    attempt.transfer.seen = entry.stamp
    now = time.time()
    ready = ready_at(attempt.route.rule, attempt.content.pool.traits, entry, now)
    if ready > now:
        attempt.wake_at = ready
        raise NotReady("it is still changing")


def _is_same_version(content: SourceContent, transfer: Transfer) -> bool:
    entry, md5 = content.entry, transfer.md5
    if entry.size is not None and entry.size != transfer.size:
        return False
    if md5 is None:
        # It was never read, and a mere `chown` must not undo what an operator has decided.
        return entry.mtime == transfer.mtime
    if entry.md5:
        return entry.md5 == md5
    drain(content.open())
    return content.md5 == md5


def _gone(attempt: Attempt, cause: str) -> bool:
    transfer = attempt.transfer
    transfer.seen = ""
    if attempt.failures or attempt.forgotten:
        return False  # It cannot be closed while a delivery of it is unaccounted for.
    if is_pristine(attempt) and not transfer.resends:
        attempt.forgotten = True
    elif transfer.outcome is None:
        transfer.outcome, transfer.cause = "vanished", cause
    return False


def _replaced(attempt: Attempt, entry: Entry) -> bool:
    transfer = attempt.transfer
    if transfer.resends:
        return _gone(attempt, "the file to resend has changed")
    # The next version waits for this one's open deliveries, so that they publish in order.
    if all(failure.step == "doubt" for failure in attempt.failures):
        attempt.successor = entry if transfer.latest else None
        transfer.latest = False
    if transfer.outcome is None and not attempt.failures:
        transfer.outcome, transfer.cause = "superseded", "a newer version took its place"
    return False
