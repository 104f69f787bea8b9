"""Ends a batch: each transfer's new state, and when it is due again."""

import re
import time
from collections.abc import Callable

from filemover.core.records import Sighting, Transfer
from filemover.engine.connection_pool import LOGIN_PAUSE
from filemover.engine.listing import quiet_at
from filemover.engine.pacing import backoff
from filemover.engine.pipeline import log_events, versions
from filemover.engine.pipeline.attempt import Attempt, Batch, Failure
from filemover.engine.pipeline.deselected import NoLongerTaken
from filemover.engine.pipeline.new_time import take_new_time
from filemover.engine.pipeline.removal import Removed
from filemover.engine.pipeline.rescue import drop_spent_download
from filemover.engine.pipeline.source_sidecars import AwaitsSidecar
from filemover.errors import (
    BadContent,
    InDoubt,
    LoginRefused,
    MoverError,
    NotReady,
    SourceChanged,
    Stopping,
    TryLater,
)
from filemover.model import Entry
from filemover.system.secrets import mask
from filemover.text.names import printable

_COMMANDS = ("before", "after")
_SHORTEST_WAIT = 1.0
_NEW_TIME = "its name is taken, so it gets a later time"

News = Callable[[Attempt], None] | None
"""What to log after the commit, if anything."""


def finalize(batch: Batch, removed: Removed) -> None:
    context, now = batch.context, time.time()
    to_tell = [(attempt, _update(attempt, now)) for attempt in batch.attempts]
    transfers = context.journal.transfers
    with batch.commit():
        transfers.save([attempt.transfer for attempt in batch.attempts])
        transfers.delete([attempt.transfer.id for attempt in batch.attempts if attempt.forgotten])
        transfers.retire(removed.transfers, removed=True)
        transfers.forget_markers(removed.without_markers)
        transfers.forget_shared_markers(context.id, removed.shared_markers)
        for attempt in batch.attempts:
            if attempt.successor:
                _add_successor(attempt, attempt.successor, now)
        context.journal.claims.end(batch.token)
    context.journal.receipts.close(batch.token, has_ended=True)
    for attempt, tell in to_tell:
        if attempt.has_download:
            drop_spent_download(attempt)
        if tell:
            tell(attempt)
    log_events.removed(batch)
    batch.attempts.clear()  # They refer to it, and would otherwise wait for the collector.


def _add_successor(attempt: Attempt, successor: Entry, now: float) -> None:
    context, transfer = attempt.context, attempt.transfer
    is_settled = attempt.has_read_successor and not context.rule.sidecars
    sighting = Sighting(
        *(successor, transfer.path, now, "settled" if is_settled else ""),
        quiet_at=quiet_at(attempt.content.pool.traits, successor, now, transfer.found_at),
        spent_marker=transfer.marker or transfer.spent_marker,
    )
    # The rest of a paused upload belongs to the run that found its start, which `clear` goes by.
    found_at = transfer.found_at if transfer.readiness == "partial" else now
    if not context.takes(transfer):
        if transfer.outcome not in (None, "superseded") or transfer.readiness == "partial":
            return
        found_at = min(transfer.found_at, context.loaded_at)  # It is held, as this version was.
    context.journal.transfers.add(context.id, transfer.connection, [sighting], found_at)


def _update(attempt: Attempt, now: float) -> News:
    transfer = attempt.transfer
    transfer.claim = None
    attempt.take_md5()
    errors = [failure.error for failure in attempt.failures]
    if transfer.resends and errors and all(isinstance(each, SourceChanged) for each in errors):
        transfer.decide("vanished", "the copy to resend has changed")
        errors = []
    if attempt.content.contradicted:
        transfer.stamp = ""
    if changed := [error for error in errors if isinstance(error, SourceChanged)]:
        _expect_change(attempt, changed[0], now)
    if attempt.forgotten:
        return None
    if not errors:
        return _finish(attempt, now)
    if real := [
        each for each in attempt.failures if not isinstance(each.error, NotReady | Stopping)
    ]:
        is_first_clash = not (transfer.has_failed or transfer.cause == _NEW_TIME)
        if take_new_time(attempt, real, now) and is_first_clash:
            return _wait_for_new_time(transfer)
        return _fail(attempt, real, now)
    if any(isinstance(error, Stopping) for error in errors):
        transfer.due = now
        return None
    return _wait(attempt, now)


def _wait_for_new_time(transfer: Transfer) -> News:
    transfer.state, transfer.due = "waiting", transfer.taken_at
    transfer.waits += 1
    _note_cause(transfer, "", _NEW_TIME, "")
    return log_events.waiting


def _expect_change(attempt: Attempt, error: SourceChanged, now: float) -> None:
    """The next attempt looks at once, unless the change has failed to show the times before."""
    transfer = attempt.transfer
    is_unchanged = transfer.stamp == attempt.first_stamp
    if is_unchanged and transfer.cause == _as_journalled(attempt, error) and transfer.waits > 1:
        unreadable = TryLater(error.cause, "it is listed as before; check the server and its cache")
        attempt.failures.insert(0, Failure("read", None, unreadable))
    else:
        transfer.seen, attempt.wake_at = "", now


def _finish(attempt: Attempt, now: float) -> News:
    transfer = attempt.transfer
    is_news = transfer.finished_at is None
    transfer.state, transfer.due = "done", None
    transfer.finished_at = (
        transfer.finished_at or (attempt.inherited_at and _inherited_end(attempt)) or now
    )
    transfer.failures = transfer.waits = 0
    transfer.remedy = ""
    if transfer.seen:
        transfer.seen = transfer.stamp  # If a scan saw another version meanwhile, it must again.
    step, cause = attempt.kept_for
    transfer.step, transfer.cause = step or transfer.reason_step, transfer.reason or cause
    return log_events.finished if is_news and transfer.finished_at == now else None


def _inherited_end(attempt: Attempt) -> float | None:
    """Return when another rule finished the file, if there was nothing left to deliver."""
    end = attempt.inherited_at
    if end and all((each.delivered_at or 0) <= end for each in attempt.deliveries.values()):
        return end
    return None


def _wait(attempt: Attempt, now: float) -> News:
    transfer, error = attempt.transfer, attempt.failures[0].error
    cause = _as_journalled(attempt, error)
    is_news = transfer.cause != cause and not isinstance(error, SourceChanged)
    if isinstance(error, AwaitsSidecar):
        transfer.due = None
    else:
        settle = attempt.context.rule.settle_time(writers_visible=True)
        transfer.due = attempt.wake_at or now + max(settle, _SHORTEST_WAIT)
    if versions.is_untouched(attempt) and not transfer.resends:
        transfer.taken_at = None
        if error.step == "read" and not isinstance(error, SourceChanged):
            transfer.readiness = ""  # Someone still has it open for writing.
    transfer.state, transfer.failures = "waiting", 0
    transfer.waits += 1
    _note_cause(transfer, "", cause, "")
    return log_events.waiting if is_news else None


def _fail(attempt: Attempt, failures: list[Failure], now: float) -> News:
    transfer, retries = attempt.transfer, attempt.context.rule.retries
    failures.sort(key=lambda failure: not isinstance(failure.error, InDoubt))
    step, _, error = failures[0]
    cause = _as_journalled(attempt, error)
    if step in _COMMANDS and transfer.step != step:
        transfer.failures = 0  # A command has its own retries.
    before = transfer.failures
    transfer.failures += 1
    transfer.has_failed = True
    attempt.context.stats.failed_attempts += 1
    delays = [_delay(attempt, failure) for failure in failures]
    soonest = min((delay for delay in delays if delay is not None), default=None)
    if soonest is None or soonest >= LOGIN_PAUSE:
        transfer.failures = max(transfer.failures, retries + 1)
    transfer.due = None if soonest is None else now + soonest
    is_news = before == 0 or cause != transfer.cause or before <= retries < transfer.failures
    has_doubt = any(each.state == "in_doubt" for each in attempt.deliveries.values())
    transfer.state = "in_doubt" if has_doubt or isinstance(error, InDoubt) else "failed"
    _note_cause(transfer, step, cause, mask(error.remedy))
    return log_events.failed if is_news else None


def _as_journalled(attempt: Attempt, error: MoverError) -> str:
    """Leave out the temporary names, or each attempt would seem to fail for a new cause."""
    return printable(mask(re.sub(rf"{attempt.batch.token}(-\d+)?", "…", error.cause)))


def _note_cause(transfer: Transfer, step: str, cause: str, remedy: str) -> None:
    if not transfer.awaits_removal:  # That must outlast any failure.
        transfer.step = step
    transfer.cause, transfer.remedy = cause, remedy


def _delay(attempt: Attempt, failure: Failure) -> float | None:
    """How long until trying again could help, or None if only an operator may decide that."""
    failures = attempt.transfer.failures
    if isinstance(failure.error, InDoubt | BadContent | NoLongerTaken):
        return None
    if failure.step in _COMMANDS and failures > attempt.context.rule.retries:
        return None
    return LOGIN_PAUSE if isinstance(failure.error, LoginRefused) else backoff(failures)
