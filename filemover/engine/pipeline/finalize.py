"""Turns each attempt's result and failures into its transfer's next state and due time."""

import re
from typing import Literal, NamedTuple

from filemover.core.records import Sighting
from filemover.core.transfer import Readiness, Transfer
from filemover.engine.connection_pool import LOGIN_PAUSE
from filemover.engine.error_kinds import error_kind
from filemover.engine.listing import quiet_at, ready_at
from filemover.engine.pacing import backoff
from filemover.engine.pipeline import commands, log_events
from filemover.engine.pipeline.attempt import Attempt, Failure
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.groups import generated, manifests, membership
from filemover.engine.pipeline.groups.bundling import OddHeader
from filemover.engine.pipeline.new_time import take_new_time
from filemover.engine.pipeline.prepare import rescue, versions
from filemover.engine.pipeline.prepare.deselected import NoLongerTaken
from filemover.engine.pipeline.prepare.duplicate_content import HeldDuplicate
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.pipeline.remove.removal import Removed
from filemover.engine.pipeline.results import Ended, Kept, Result
from filemover.engine.tally import add_to_totals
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

Kind = Literal["finished", "joined", "waiting", "failed", "stopped", "forgotten"]


class Ending(NamedTuple):
    attempt: Attempt
    result: Result
    kind: Kind
    is_new: bool
    """False if the job log has already reported this ending of the transfer."""


def end_attempts(
    attempts: list[Attempt],
    results: dict[Attempt, Result],
    inherited_ends: dict[Attempt, float | None],
    now: float,
) -> list[Ending]:
    return [
        Ending(it, results.get(it), *_end(it, results.get(it), inherited_ends.get(it), now))
        for it in attempts
    ]


def _end(
    attempt: Attempt, result: Result, inherited_end: float | None, now: float
) -> tuple[Kind, bool]:
    transfer = attempt.transfer
    attempt.content.note_in(transfer)
    if attempt.content.has_hidden_change:
        transfer.distrust_stamp()
    # A hidden copy that could not be removed keeps its transfer on record.
    if isinstance(result, Ended) and result.leaves_no_trace and not attempt.deliveries:
        return "forgotten", False
    if attempt.failures and not _has_lost_copy_to_resend(attempt):
        return _end_unfinished(attempt, now)
    if not transfer.outcome:
        return "joined", membership.park(attempt)
    # If another rule had done everything, the file keeps that rule's time and is not logged again.
    if inherited_end and any(
        (each.delivered_at or 0) > inherited_end for each in attempt.deliveries.values()
    ):
        inherited_end = None
    is_new = not (transfer.finished_at or inherited_end)
    transfer.finish(inherited_end or now, *(result if isinstance(result, Kept) else ()))
    return "finished", is_new


def _has_lost_copy_to_resend(attempt: Attempt) -> bool:
    """Return True, and make the outcome `vanished`, if a resend's source has changed."""
    transfer = attempt.transfer
    has_changed = all(isinstance(it.error, SourceChanged) for it in attempt.failures)
    if not (transfer.resend_of and has_changed):
        return False
    if not transfer.outcome:
        transfer.decide("vanished", "the copy to resend has changed")
    return True


def _end_unfinished(attempt: Attempt, now: float) -> tuple[Kind, bool]:
    transfer, errors = attempt.transfer, [failure.error for failure in attempt.failures]
    if changed := next((it for it in errors if isinstance(it, SourceChanged)), None):
        _expect_change(attempt, changed)
    commands.keep_doubt(attempt)
    if real := [it for it in attempt.failures if not isinstance(it.error, NotReady | Stopping)]:
        is_first_clash = not (transfer.has_failed or transfer.wait_reason == _NEW_TIME)
        if take_new_time(attempt, real, now) and is_first_clash:
            transfer.wait(_NEW_TIME, transfer.taken_at)
            return "waiting", True
        return "failed", _fail(attempt, real, now)
    if any(isinstance(error, Stopping) for error in errors):
        transfer.release(now)
        return "stopped", False
    settling = (it.until for it in errors if isinstance(it, versions.StillChanging))
    return "waiting", _wait(attempt, now if changed else next(settling, None), now)


def _expect_change(attempt: Attempt, error: SourceChanged) -> None:
    """Make the next attempt look for the change, or fail if listings never show a change."""
    transfer = attempt.transfer
    is_unchanged = transfer.stamp == attempt.first_stamp
    if is_unchanged and transfer.cause == _cause(attempt, error) and transfer.waits > 1:
        unreadable = TryLater(error.cause, "it is listed as before; check the server and its cache")
        attempt.failures.insert(0, Failure("read", None, unreadable))
    else:
        transfer.see("")


def _wait(attempt: Attempt, due: float | None, now: float) -> bool:
    """Let the transfer wait, by default for one `settle`. Return True if the reason is new."""
    transfer, error = attempt.transfer, attempt.failures[0].error
    reason = _cause(attempt, error)
    is_new = transfer.cause != reason and not isinstance(error, SourceChanged)
    if versions.is_untouched(attempt) and not transfer.resend_of:
        transfer.set_time(None)
        if error.step == "read" and not isinstance(error, SourceChanged):
            transfer.note_unsettled()  # Someone still has the file open for writing.
    due = due or now + max(attempt.context.rule.settle_time(writers_visible=True), _SHORTEST_WAIT)
    transfer.wait(reason, None if isinstance(error, WaitsWithoutTimer) else due)
    return is_new


def _fail(attempt: Attempt, failures: list[Failure], now: float) -> bool:
    """Fail the transfer. Return True if the cause is new, or the retries have just run out."""
    transfer, retries = attempt.transfer, attempt.context.rule.retries
    step, _, error = min(failures, key=lambda failure: not isinstance(failure.error, InDoubt))
    cause = _cause(attempt, error)
    kind = error_kind(error, cause, transfer.path)
    doubts = sum(each.state == "in_doubt" for each in attempt.deliveries.values())
    if doubts > 1:  # A further doubt must not pass for a repeat of the first.
        cause += f" ({doubts} deliveries are in doubt)"
    # A command has retries of its own.
    earlier = 0 if step in _COMMANDS and transfer.error_step != step else transfer.failures
    count = earlier + 1
    delays = (_delay(failure, count, retries) for failure in failures)
    delay = min((each for each in delays if each is not None), default=None)
    if delay is None or delay >= LOGIN_PAUSE:
        count = max(count, retries + 1)
    is_new = earlier == 0 or cause != transfer.cause or earlier <= retries < count
    due = None if delay is None else now + delay
    in_doubt = doubts > 0 or isinstance(error, InDoubt)
    transfer.fail(step, cause, mask(error.remedy), count, due, in_doubt, kind)
    attempt.context.stats.failed_attempts += 1
    return is_new


def _delay(failure: Failure, count: int, retries: int) -> float | None:
    """Return the seconds until a retry could help, or None if an operator must act."""
    if isinstance(failure.error, InDoubt | BadContent | NoLongerTaken | HeldDuplicate | OddHeader):
        return None
    if failure.step in _COMMANDS and count > retries:
        return None
    usual = LOGIN_PAUSE if isinstance(failure.error, LoginRefused) else backoff(count)
    return max(usual, failure.error.retry_after)


def _cause(attempt: Attempt, error: MoverError) -> str:
    """Return the error's cause without hidden names, which differ from attempt to attempt."""
    return printable(mask(re.sub(rf"{attempt.batch.token}(-\d+)?", "…", error.cause)))


def save(batch: Batch, endings: list[Ending], removed: Removed, now: float) -> None:
    """Write the batch's transfers, and what they mean for others. Call it in a transaction."""
    context = batch.context
    transfers, events = context.journal.transfers, context.journal.events
    transfers.save([it.attempt.transfer for it in endings if it.kind != "forgotten"])
    transfers.delete([it.attempt.transfer.id for it in endings if it.kind == "forgotten"])
    transfers.change(removed.others, Transfer.note_removed_by_another)
    transfers.change(removed.others_without_markers, Transfer.forget_marker)
    transfers.forget_shared_markers(context.id, removed.shared_markers)
    new = [it.attempt.transfer for it in endings if it.is_new and it.kind != "joined"]
    add_to_totals(context, [it for it in new if not (it.is_generated and it.outcome)], now)
    if context.rule.duplicates != "deliver":
        context.journal.contents.note_delivered([it for it in new if it.outcome == "delivered"])
    if context.manifests:
        # A file that is only looked at again may date from before the rule had a manifest.
        worked_on = (it.attempt for it in endings if it.attempt.transfer.finished_at in (None, now))
        deliveries = (each for it in worked_on for each in it.deliveries.values())
        manifests.note_delivered(context, deliveries)
    if context.has_groups or any(
        it.attempt.member or it.attempt.transfer.is_generated for it in endings
    ):
        joined = [it.attempt for it in endings if it.kind == "joined"]
        batch.woken = membership.save(batch, [it.attempt for it in endings], joined, now)
    for attempt, result, kind, _ in endings:
        if kind == "failed":
            failed = attempt.transfer
            events.add_failure(context.id, failed.id, failed.error_step, failed.cause)
        if isinstance(result, Ended) and result.successor:
            _add_successor(attempt, result.successor, result.has_read_successor, now)


def _add_successor(attempt: Attempt, successor: Entry, was_read: bool, now: float) -> None:
    context, transfer = attempt.context, attempt.transfer
    traits = attempt.content.pool.traits
    # A retry or a reload makes a failed transfer due even while its next version is settling.
    due = max(now, ready_at(context.rule, traits, successor, now)) if transfer.has_failed else now
    readiness: Readiness = (
        "settled" if was_read and due == now and not context.rule.sidecars else ""
    )
    quiet = quiet_at(traits, successor, now, transfer.found_at)
    marker = transfer.marker or transfer.previous_marker
    is_taken = context.takes(transfer)
    # An edit of `from` may have given the file another path since the earlier version.
    path = (is_taken and context.selection.relative(transfer.source)) or transfer.path
    sighting = Sighting(successor, path, due, readiness, quiet, marker)
    # The rest of a paused upload belongs to the run that found its start, which `clear` goes by.
    found_at = transfer.found_at if transfer.readiness == "partial" else now
    was_held = transfer.outcome in (None, "superseded") and transfer.readiness != "partial"
    if not (was_held or is_taken):
        return
    variables = transfer.variables if transfer.readiness == "partial" else context.variables.stored
    context.journal.transfers.add(context.id, transfer.connection, [sighting], found_at, variables)


def clean_up_and_log(batch: Batch, endings: list[Ending]) -> None:
    """Remove the receipts and downloads, and log the endings. Call it after the last commit."""
    batch.context.journal.receipts.close(batch.token, has_ended=True)
    for attempt, _, kind, is_new in endings:
        if attempt.has_download:
            rescue.drop_unneeded_download(attempt)
        if attempt.transfer.is_generated:
            generated.drop_unless_needed(attempt)
        if is_new and kind != "joined" and attempt.transfer.id not in batch.woken:
            log_events.ENDINGS[kind](attempt)
    if batch.context.has_groups:
        new = [each for each in endings if each.is_new]
        log_events.members(batch, [it.attempt for it in new if it.kind in ("joined", "finished")])
    gone = [it.attempt.about for it in endings if it.result == "removed"]
    batch.context.log.info_for_each("removed", gone)
