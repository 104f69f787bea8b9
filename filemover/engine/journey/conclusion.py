"""Ends a batch: each transfer's new state, and when it is due again."""

import time
from collections.abc import Callable

from filemover.engine.journey import news, versions
from filemover.engine.journey.attempt import Attempt, Batch, Failure
from filemover.engine.journey.companions import AwaitsCompanion
from filemover.engine.pacing import backoff
from filemover.engine.pool import LOGIN_PAUSE
from filemover.errors import (
    BadContent,
    InDoubt,
    LoginRefused,
    NotReady,
    SourceChanged,
    Stopping,
    TryLater,
)
from filemover.journal.records import Sighting, Transfer
from filemover.names import printable
from filemover.secrets import mask

_COMMANDS = ("before", "after")
_SHORTEST_WAIT = 1.0

News = Callable[[Attempt], None] | None
"""What to log after the commit, if anything."""


def conclude(batch: Batch, also_retired: list[int]) -> None:
    route, now = batch.route, time.time()
    to_tell = [(attempt, _update(attempt, now)) for attempt in batch.attempts]
    successors = [
        Sighting(
            attempt.successor,
            attempt.transfer.path,
            now,
            attempt.transfer.marker or attempt.transfer.spent_marker,
        )
        for attempt in batch.attempts
        if attempt.successor
    ]
    transfers = route.journal.transfers
    with batch.commit():
        transfers.save([attempt.transfer for attempt in batch.attempts])
        transfers.delete([attempt.transfer.id for attempt in batch.attempts if attempt.forgotten])
        transfers.retire(also_retired, removed=True)
        transfers.add(route.id, route.source.name, successors, now)
        route.journal.claims.end(batch.token)
    for attempt, tell in to_tell:
        if tell:
            tell(attempt)
    news.removed(batch)
    batch.attempts.clear()  # They refer to it, and would otherwise wait for the collector.


def _update(attempt: Attempt, now: float) -> News:
    transfer = attempt.transfer
    transfer.claim = None
    attempt.take_md5()
    errors = [failure.error for failure in attempt.failures]
    if transfer.resends and errors and all(isinstance(each, SourceChanged) for each in errors):
        transfer.outcome, transfer.cause, errors = "vanished", "the copy to resend has changed", []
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
        return _fail(attempt, real, now)
    if any(isinstance(error, Stopping) for error in errors):
        transfer.due = now
        return None
    return _wait(attempt, now)


def _expect_change(attempt: Attempt, error: SourceChanged, now: float) -> None:
    """The next attempt looks at once, unless the change has failed to show the times before."""
    transfer = attempt.transfer
    is_unchanged = transfer.stamp == attempt.first_stamp
    if is_unchanged and transfer.cause == _as_journalled(error.cause) and transfer.waits > 1:
        unreadable = TryLater(error.cause, "it is listed as before; check the server and its cache")
        attempt.failures.insert(0, Failure("read", None, unreadable))
    else:
        transfer.seen, attempt.wake_at = "", now


def _finish(attempt: Attempt, now: float) -> News:
    transfer = attempt.transfer
    is_news = transfer.finished_at is None
    transfer.state, transfer.due = "done", None
    transfer.finished_at = transfer.finished_at or now
    transfer.failures = transfer.waits = 0
    transfer.remedy = ""
    if transfer.seen:
        transfer.seen = transfer.stamp  # If a scan saw another version meanwhile, it must again.
    if transfer.outcome in ("delivered", "empty"):
        transfer.step, transfer.cause = "share" if attempt.kept_for else "", attempt.kept_for
    return news.finished if is_news else None


def _wait(attempt: Attempt, now: float) -> News:
    transfer, error = attempt.transfer, attempt.failures[0].error
    cause = _as_journalled(error.cause)
    is_news = transfer.cause != cause and not isinstance(error, SourceChanged)
    if isinstance(error, AwaitsCompanion):
        transfer.due = None
    else:
        settle = attempt.route.rule.settle_time(writers_visible=True)
        transfer.due = attempt.wake_at or now + max(settle, _SHORTEST_WAIT)
    if versions.is_pristine(attempt) and not transfer.resends:
        transfer.taken_at = None
    transfer.state, transfer.failures = "waiting", 0
    transfer.waits += 1
    _note_cause(transfer, "", cause, "")
    return news.waiting if is_news else None


def _fail(attempt: Attempt, failures: list[Failure], now: float) -> News:
    transfer, retries = attempt.transfer, attempt.route.rule.retries
    failures.sort(key=lambda failure: not isinstance(failure.error, InDoubt))
    step, _, error = failures[0]
    cause = _as_journalled(error.cause)
    if step in _COMMANDS and transfer.step != step:
        transfer.failures = 0  # A command has its own retries.
    before = transfer.failures
    transfer.failures += 1
    transfer.has_failed = True
    attempt.route.tally.failed_attempts += 1
    delays = [_delay(attempt, failure) for failure in failures]
    soonest = min((delay for delay in delays if delay is not None), default=None)
    if soonest is None or soonest >= LOGIN_PAUSE:
        transfer.failures = max(transfer.failures, retries + 1)
    transfer.due = None if soonest is None else now + soonest
    is_news = before == 0 or cause != transfer.cause or before <= retries < transfer.failures
    transfer.state = "in_doubt" if isinstance(error, InDoubt) else "failed"
    _note_cause(transfer, step, cause, mask(error.remedy))
    return news.failed if is_news else None


def _as_journalled(cause: str) -> str:
    return printable(mask(cause))


def _note_cause(transfer: Transfer, step: str, cause: str, remedy: str) -> None:
    if transfer.step != "share":  # That it stays for another rule must outlast any failure.
        transfer.step = step
    transfer.cause, transfer.remedy = cause, remedy


def _delay(attempt: Attempt, failure: Failure) -> float | None:
    """How long until trying again could help, or None if only an operator may decide that."""
    failures = attempt.transfer.failures
    if isinstance(failure.error, InDoubt | BadContent):
        return None
    if failure.step in _COMMANDS and failures > attempt.route.rule.retries:
        return None
    return LOGIN_PAUSE if isinstance(failure.error, LoginRefused) else backoff(failures)
