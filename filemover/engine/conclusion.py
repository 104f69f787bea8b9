"""Ends a batch: each transfer's new state, when it is due again, and its line in the log."""

import time

from filemover.engine import versions
from filemover.engine.attempt import Attempt, Batch, Failure
from filemover.engine.companions import AwaitsCompanion
from filemover.engine.pacing import backoff
from filemover.engine.pool import LOGIN_PAUSE
from filemover.errors import BadContent, InDoubt, LoginRefused, NotReady, SourceChanged, Stopping
from filemover.journal.records import Sighting, Transfer
from filemover.secrets import mask

_COMMANDS = ("before", "after")
_SHORTEST_WAIT = 1.0


def conclude(batch: Batch, also_retired: list[tuple[int, str]]) -> None:
    route, now = batch.route, time.time()
    news = [attempt for attempt in batch.attempts if _update(attempt, now)]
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
    for attempt in news:
        _log(attempt)


def _update(attempt: Attempt, now: float) -> bool:
    """Says whether there is news for the log."""
    transfer = attempt.transfer
    transfer.claim = None
    attempt.take_md5()
    errors = [failure.error for failure in attempt.failures]
    if transfer.resends and errors and all(isinstance(each, SourceChanged) for each in errors):
        transfer.outcome, transfer.cause, errors = "vanished", "the copy to resend has changed", []
    if attempt.content.contradicted:
        transfer.stamp = ""
    if any(isinstance(error, SourceChanged) for error in errors):
        transfer.seen, attempt.wake_at = "", now
    if attempt.forgotten:
        return False
    if not errors:
        return _finish(attempt, now)
    if real := [
        each for each in attempt.failures if not isinstance(each.error, NotReady | Stopping)
    ]:
        return _fail(attempt, real, now)
    if any(isinstance(error, Stopping) for error in errors):
        transfer.due = now
        return False
    return _wait(attempt, now)


def _finish(attempt: Attempt, now: float) -> bool:
    transfer = attempt.transfer
    is_news = transfer.finished_at is None
    transfer.state, transfer.due = "done", None
    transfer.finished_at = transfer.finished_at or now
    transfer.failures = transfer.waits = 0
    transfer.remedy = ""
    if transfer.outcome in ("delivered", "empty"):
        transfer.step, transfer.cause = "share" if attempt.kept_for else "", attempt.kept_for
    if transfer.removed and not is_news:
        attempt.route.log.info("removed", id=transfer.id, file=transfer.path)
    return is_news


def _wait(attempt: Attempt, now: float) -> bool:
    transfer, error = attempt.transfer, attempt.failures[0].error
    is_news = transfer.cause != error.cause and not isinstance(error, SourceChanged)
    if isinstance(error, AwaitsCompanion):
        transfer.due = None
    else:
        settle = attempt.route.rule.settle_time(writers_visible=True)
        transfer.due = attempt.wake_at or now + max(settle, _SHORTEST_WAIT)
    if versions.is_pristine(attempt) and not transfer.resends:
        transfer.taken_at = None
    transfer.state, transfer.failures = "waiting", 0
    transfer.waits += 1
    transfer.step, transfer.cause, transfer.remedy = "", error.cause, ""
    return is_news


def _fail(attempt: Attempt, failures: list[Failure], now: float) -> bool:
    transfer, retries = attempt.transfer, attempt.route.rule.retries
    failures.sort(key=lambda failure: not isinstance(failure.error, InDoubt))
    step, _, error = failures[0]
    cause = mask(error.cause)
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
    transfer.step, transfer.cause, transfer.remedy = step, cause, mask(error.remedy)
    return is_news


def _delay(attempt: Attempt, failure: Failure) -> float | None:
    """How long until trying again could help, or None if only an operator may decide that."""
    failures = attempt.transfer.failures
    if isinstance(failure.error, InDoubt | BadContent):
        return None
    if failure.step in _COMMANDS and failures > attempt.route.rule.retries:
        return None
    return LOGIN_PAUSE if isinstance(failure.error, LoginRefused) else backoff(failures)


def way_out(transfer: Transfer) -> str:
    """The commands that resolve a failed or doubtful transfer."""
    number = transfer.id
    if transfer.state == "in_doubt":
        return (
            f"if it happened: filemover skip --delivered {number}; if not: filemover retry {number}"
        )
    return f"filemover retry {number}, or give up: filemover skip {number}"


def _log(attempt: Attempt) -> None:
    transfer, route = attempt.transfer, attempt.route
    about = {"id": transfer.id, "file": transfer.path}
    if transfer.state == "waiting":
        route.log.info("waiting", **about, cause=transfer.cause)
    elif transfer.state == "done":
        _log_outcome(attempt, about)
    else:
        _log_failures(attempt, about)


def _log_outcome(attempt: Attempt, about: dict[str, object]) -> None:
    transfer, route = attempt.transfer, attempt.route
    assert transfer.outcome
    route.tally.outcomes[transfer.outcome] += 1
    route.tally.bytes_finished += transfer.size or 0
    if transfer.outcome == "quarantined":
        route.log.error("quarantined", **about, cause=transfer.cause)
    elif transfer.outcome in ("vanished", "superseded"):
        route.log.warning(transfer.outcome, **about, cause=transfer.cause)
    elif transfer.outcome in ("empty", "skipped"):
        route.log.info(transfer.outcome, **about)
    if transfer.removed:
        route.log.info("removed", **about)


def _log_failures(attempt: Attempt, about: dict[str, object]) -> None:
    transfer, route = attempt.transfer, attempt.route
    distinct = {each.error.cause: each for each in reversed(attempt.failures)}
    for step, destination, error in reversed(distinct.values()):
        if isinstance(error, NotReady | Stopping):
            continue
        details = {"step": step, "to": destination, "cause": error.cause, "remedy": error.remedy}
        if isinstance(error, InDoubt):
            route.log.error("in_doubt", **about, **details, resolve=way_out(transfer))
        elif transfer.failures > route.rule.retries:
            route.log.error("failed", **about, **details, resolve=way_out(transfer))
        else:
            route.log.warning("retrying", **about, **details)
