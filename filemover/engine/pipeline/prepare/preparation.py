"""Finds out whether a transfer's source may be delivered now, and makes its outputs."""

from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.prepare import deselected, source_sidecars, versions
from filemover.engine.pipeline.prepare.rescue import recover_download
from filemover.engine.pipeline.results import Ended, Ready
from filemover.errors import BadContent, Stopping
from filemover.model import Item
from filemover.steps.base import apply_steps
from filemover.system.streams import drain

_EMPTY_ZIP_SIZE = 22


def check_source(attempt: Attempt) -> Ended | None:
    """Return None if the source is still this version, and raise NotReady if it lacks a sidecar."""
    context, transfer = attempt.context, attempt.transfer
    if context.engine.stopping.is_set():
        raise Stopping("filemover is stopping")
    if transfer.attempts > 1:
        recover_download(attempt)
    if deselected.is_deselected(attempt):
        return deselected.end_or_hold(attempt)
    # Reading checks the stamp by itself, but a later attempt may never get as far as reading.
    is_fresh = transfer.attempts == 1 and transfer.seen == transfer.stamp != ""
    ended = None if is_fresh else versions.compare(attempt)
    if ended or transfer.outcome:
        return ended
    if context.engine.fixed_now and not attempt.deliveries:
        transfer.set_time(context.engine.fixed_now.timestamp())
    if context.rule.sidecars and not transfer.resend_of:
        _gather_sidecars(attempt)
    if not (transfer.accepted or transfer.resend_to):
        _check_sole_destination_is_up(attempt)
    return None


def _gather_sidecars(attempt: Attempt) -> None:
    transfer = attempt.transfer
    if transfer.origin == "rescued":
        is_unchecked = attempt.context.rule.verify_against and transfer.readiness != "verified"
        if is_unchecked and not transfer.accepted:
            raise BadContent(
                "its server no longer has it, and it was not seen to fit its checksum",
                f"have it sent again, or check {transfer.source} and deliver it by hand",
            )
    elif transfer.accepted:
        source_sidecars.collect_present(attempt)
    else:
        _check_sole_destination_is_up(attempt)
        source_sidecars.wait_for_all(attempt)


def _check_sole_destination_is_up(attempt: Attempt) -> None:
    """Raise if the only destination is down, since some servers remove a file once it is read."""
    context = attempt.context
    if not attempt.content.pool.is_local and len(context.destinations) == 1:
        with context.pool_of(context.destinations[0]).store():
            return


def is_empty(attempt: Attempt) -> bool:
    """Return True if the source is empty and is not to be delivered."""
    if attempt.context.rule.empty == "deliver":
        return False
    sizes = (0, _EMPTY_ZIP_SIZE) if attempt.transfer.path.lower().endswith(".zip") else (0,)
    if attempt.content.size is not None and attempt.content.size not in sizes:
        return False
    # Only reading the file shows that nobody is about to write more.
    attempt.fetch()
    drain(attempt.content.open())
    return attempt.content.size in sizes and _skip_or_reject_empty(attempt)


def _skip_or_reject_empty(attempt: Attempt) -> bool:
    """Return True if the rule skips empty files, and raise BadContent under `empty: fail`."""
    if attempt.context.rule.empty == "fail":
        raise BadContent("it is empty", "have it sent again, or set empty to skip or deliver")
    return True


def make_outputs(attempt: Attempt, source: Item) -> Ready:
    outputs = apply_steps(attempt.context.rule.steps, source, attempt)
    return Ready(outputs, not outputs and _skip_or_reject_empty(attempt))


def spooled_if_shared(attempt: Attempt, outputs: list[Item]) -> list[Item]:
    """Spool the outputs that have several readers, so the slowest does not hold up the rest."""
    context = attempt.context
    if len(context.destinations) + bool(context.rule.after) < 2:
        return outputs
    return [
        item if item.size is not None or attempt.is_source(item) else attempt.via_spool(item)
        for item in outputs
    ]
