"""Finds out whether a transfer may be delivered now, runs `before`, and applies the steps."""

from filemover.engine.pipeline import deselected, source_sidecars, versions
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.commands import run_hook
from filemover.engine.pipeline.removal import is_set_aside
from filemover.engine.pipeline.rescue import is_rescued, take_up_download
from filemover.errors import BadContent, Stopping
from filemover.steps.base import apply_steps
from filemover.system.streams import drain

_EMPTY_ZIP_SIZE = 22


def prepare(attempt: Attempt) -> bool:
    """Whether it is ready to be delivered, with its outputs known."""
    context, transfer = attempt.context, attempt.transfer
    if transfer.outcome and (not transfer.finished_at or transfer.awaits_removal):
        with attempt.doing("remove"):
            attempt.is_set_aside = is_set_aside(attempt)
        if attempt.is_set_aside or attempt.failures or not transfer.finished_at:
            return False  # Only the removal is left.
    with attempt.doing("read"):
        if context.engine.stopping.is_set():
            raise Stopping("filemover is stopping")
        if transfer.attempts > 1:
            take_up_download(attempt)
        if deselected.is_unwanted(attempt):
            deselected.hold(attempt)
            return False
        if not versions.confirm(attempt) or transfer.outcome:
            return False
        if context.engine.fixed_now and not attempt.deliveries:
            transfer.taken_at = context.engine.fixed_now.timestamp()
        if context.rule.sidecars and not transfer.resends:
            _gather_sidecars(attempt)
        if transfer.accepted:
            return True
        _require_only_destination(attempt)
        if not _skips_empty(attempt, _looks_empty(attempt)):
            _make_outputs(attempt)
    return attempt.may_go_to(None)


def _gather_sidecars(attempt: Attempt) -> None:
    transfer = attempt.transfer
    if is_rescued(attempt):
        is_unchecked = attempt.context.rule.verify_against and transfer.readiness != "verified"
        if is_unchecked and not transfer.accepted:
            raise BadContent(
                "its server no longer has it, and it was not seen to fit its checksum",
                f"have it sent again, or check {transfer.source} and deliver it by hand",
            )
    elif transfer.accepted:
        source_sidecars.collect_present(attempt)
    else:
        _require_only_destination(attempt)
        source_sidecars.wait_for_all(attempt)


def _require_only_destination(attempt: Attempt) -> None:
    """Some servers remove a file once it is read, so it is left unread while it cannot go."""
    context = attempt.context
    if not attempt.content.pool.is_local and len(context.destinations) == 1:
        with context.pool_of(context.destinations[0]).store():
            return


def _looks_empty(attempt: Attempt) -> bool:
    if attempt.context.rule.empty == "deliver":
        return False
    is_zip = attempt.transfer.path.lower().endswith(".zip")
    if attempt.content.size not in (None, 0, _EMPTY_ZIP_SIZE if is_zip else 0):
        return False
    # Read it all the same: only that shows that nobody is about to write more.
    attempt.fetch()
    drain(attempt.content.open())
    return attempt.content.size in (0, _EMPTY_ZIP_SIZE if is_zip else 0)


def _skips_empty(attempt: Attempt, is_empty: bool) -> bool:
    if is_empty and attempt.context.rule.empty == "fail":
        raise BadContent("it is empty", "have it sent again, or set empty to skip or deliver")
    attempt.is_empty = is_empty
    return is_empty


def _make_outputs(attempt: Attempt) -> None:
    context, item = attempt.context, attempt.item
    if context.rule.before and not attempt.transfer.resends:
        with attempt.doing("before"):
            run_hook(attempt, "before", context.rule.before, [item])
        if not attempt.may_go_to(None):
            return
    attempt.outputs = apply_steps(context.rule.steps, item, attempt)
    _skips_empty(attempt, not attempt.outputs)
