"""Decides the outcomes that depend on how the deliveries went: `left` and `quarantined`."""

from filemover.engine.pipeline.attempt import Attempt, Failure
from filemover.engine.pipeline.parts import is_companions
from filemover.errors import BadContent
from filemover.model import Item
from filemover.system.secrets import mask


def is_left(attempt: Attempt) -> bool:
    return "left" in [each.state for each in attempt.deliveries.values()]


def is_cut_off(attempt: Attempt) -> bool:
    """Return True if the source has just gone, after some of its outputs were written."""
    transfer = attempt.transfer
    is_gone = transfer.outcome in ("vanished", "superseded")
    return is_gone and bool(attempt.deliveries) and not transfer.finished_at


def reason_to_leave(attempt: Attempt, outputs: list[Item]) -> str | None:
    """Return why the source must stay although nothing failed, and log each unrouted output."""
    context, transfer = attempt.context, attempt.transfer
    if transfer.resend_to and not attempt.deliveries:
        return "that destination takes none of its outputs"
    unrouted = _unrouted(attempt, outputs)
    for item in unrouted:
        context.log.warning("unrouted", **attempt.about, output=item.path)
    if would_go_nowhere(attempt, unrouted):
        return "no destination takes it"
    is_name_taken = is_left(attempt) and not transfer.accepted
    return "its name is taken by other content" if is_name_taken else None


def has_unpacked_to_nothing(attempt: Attempt, outputs: list[Item]) -> bool:
    """Return True if destinations have taken the file, and their steps found no files in it."""
    has_output = any(each.role == "output" for each in attempt.deliveries.values())
    if has_output or not attempt.transfer.has_source:
        return False
    return any(it.takes(item, attempt) for it in attempt.context.destinations for item in outputs)


def would_go_nowhere(attempt: Attempt, outputs: list[Item]) -> bool:
    """Return True if no destination takes these outputs, and nothing else gets any of the file."""
    is_unrouted = bool(outputs) and _unrouted(attempt, outputs) == outputs
    return is_unrouted and not _has_any_taker(attempt)


def _unrouted(attempt: Attempt, outputs: list[Item]) -> list[Item]:
    context, transfer = attempt.context, attempt.transfer
    if not context.may_leave_outputs or transfer.resend_to or transfer.origin == "manifest":
        return []
    targets = context.destinations
    return [item for item in outputs if not any(it.takes(item, attempt) for it in targets)]


def _has_any_taker(attempt: Attempt) -> bool:
    """Return True if a destination, the archive or a command gets some of this very file."""
    context, is_bundle = attempt.context, attempt.transfer.origin == "bundle"
    has_copy = any(it.is_finished and not is_companions(it) for it in attempt.deliveries.values())
    has_command = context.rule.after or (context.rule.before and not is_bundle)
    # A resend is neither archived nor given to a command.
    return bool(has_copy or (not attempt.transfer.resend_of and (context.archive or has_command)))


def take_bad_content_failures(attempts: list[Attempt]) -> dict[Attempt, list[Failure]]:
    """Remove and return the failures of the attempts with bad content, to let them be copied."""
    bad_files = {}
    for attempt in attempts:
        errors = [failure.error for failure in attempt.failures]
        is_bad = errors and all(isinstance(error, BadContent) for error in errors)
        if is_bad and attempt.transfer.has_source and not attempt.transfer.outcome:
            bad_files[attempt], attempt.failures = attempt.failures, []
    return bad_files


def decide_quarantined(bad_files: dict[Attempt, list[Failure]]) -> None:
    """Mark the copied files as quarantined, and give the other attempts their failures back."""
    for attempt, failures in bad_files.items():
        if attempt.failures:
            attempt.failures += failures
        else:
            attempt.transfer.decide("quarantined", mask(failures[0].error.cause), failures[0].step)
