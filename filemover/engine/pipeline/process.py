"""The journey of a batch, the same for `once`, the service, and recovery after a crash.

claim → stage, verify, sync → commit → publish, sync → commit → after, archive → commit → remove
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from filemover.core.records import Claim
from filemover.engine import mounts
from filemover.engine.pipeline import source_sidecars
from filemover.engine.pipeline.attempt import Attempt, Batch, Guard
from filemover.engine.pipeline.commands import run_hook
from filemover.engine.pipeline.finalize import finalize
from filemover.engine.pipeline.inheritance import inherit
from filemover.engine.pipeline.preparation import prepare
from filemover.engine.pipeline.recovery import clear_useless_copies, recover
from filemover.engine.pipeline.removal import Removal, wants_removal
from filemover.engine.pipeline.rescue import rescue_if_gone
from filemover.engine.pipeline.respelling import follow_respelling
from filemover.engine.pipeline.target_writer import TargetWriter
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import BadContent
from filemover.model import Item
from filemover.system.secrets import mask


def process_batch(context: RuleContext, claim: Claim) -> None:
    """Take each transfer as far as it can go now. Raises only JournalError."""
    follow_respelling(context, claim)
    batch = Batch(context, claim)
    with batch.resources:
        inherit(batch)
        with Guard(batch.attempts, "read"):
            mounts.require(context, context.rule.source)
        attempts = [attempt for attempt in batch.attempts if not attempt.failures]
        recover(batch, attempts)
        _deliver_everywhere(batch, [attempt for attempt in attempts if prepare(attempt)])
        # What arrived of a source that is gone still gets its markers.
        _deliver(batch, context.destinations, list(filter(_is_cut_off, attempts)), lambda _: [])
        if context.quarantine:
            _quarantine(batch, context.quarantine, attempts)

        removable = [each for each in attempts if not each.failures and wants_removal(each)]
        _commit_outcomes(batch, removable)
        removed = Removal(batch, removable).run()
        for attempt in attempts:
            if attempt.kept or attempt.failures or attempt.transfer.outcome == "left":
                rescue_if_gone(attempt)
                clear_useless_copies(attempt)
    finalize(batch, removed)


def _deliver_everywhere(batch: Batch, attempts: list[Attempt]) -> None:
    """Each stage is only for those that have come through all before it."""
    context = batch.context
    first = [target for target in context.destinations if not target.options.publish_last]
    last = [target for target in context.destinations if target.options.publish_last]
    _deliver(batch, first, attempts, _outputs)
    if last:
        complete = [each for each in _unhindered(attempts) if not _is_left(each)]
        _deliver(batch, last, complete, _outputs)
    for attempt in _unhindered(attempts):
        _finish_outputs(attempt)
    if context.archive:
        originals = [each for each in _unhindered(attempts) if not each.transfer.resends]
        _keep_originals(batch, context.archive, originals)
    for attempt in _unhindered(attempts):
        attempt.transfer.outcome = "empty" if attempt.is_empty else "delivered"


def _is_left(attempt: Attempt) -> bool:
    return "left" in [each.state for each in attempt.deliveries.values()]


def _is_cut_off(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    is_gone = transfer.outcome in ("vanished", "superseded")
    return is_gone and bool(attempt.deliveries) and not transfer.finished_at


def _unhindered(attempts: list[Attempt]) -> list[Attempt]:
    return [each for each in attempts if not each.failures and each.transfer.outcome is None]


def _outputs(attempt: Attempt) -> list[Item]:
    context = attempt.context
    if len(context.destinations) + bool(context.rule.after) < 2:
        return attempt.outputs
    # Not teed: the slowest destination would hold the rest.
    return [
        item if item.size is not None or attempt.is_source(item) else attempt.via_spool(item)
        for item in attempt.outputs
    ]


def _keep_originals(batch: Batch, target: Target, attempts: list[Attempt]) -> None:
    """Copy the files as they arrived, with their sidecars, to the archive or the quarantine."""
    context, lacks_shared = batch.context, False
    for attempt in attempts if context.rule.sidecars else ():
        with attempt.doing("deliver", target.id):
            lacks_shared = lacks_shared or source_sidecars.lacks_shared(attempt, target)
    # Or batches side by side would each bring a copy of a checksum list.
    with context.journal.owners.exclusive(context.id) if lacks_shared else nullcontext():
        _deliver(
            batch, [target], attempts, lambda it: [it.item, *source_sidecars.as_items(it, target)]
        )


def _deliver(
    batch: Batch,
    targets: list[Target],
    attempts: list[Attempt],
    items_of: Callable[[Attempt], list[Item]],
) -> None:
    def deliver_to(target: Target) -> None:
        TargetWriter(batch, target).deliver(attempts, items_of)

    if len(targets) == 1:
        deliver_to(targets[0])
    elif targets and attempts:
        # Side by side, so that one that hangs does not hold the others.
        with ThreadPoolExecutor(len(targets)) as threads:
            list(threads.map(deliver_to, targets))


def _finish_outputs(attempt: Attempt) -> None:
    context, transfer = attempt.context, attempt.transfer
    with attempt.doing("after"):
        unrouted = _unrouted(attempt) if context.may_leave_outputs else []
        for item in unrouted:
            context.log.warning("unrouted", id=transfer.id, file=transfer.path, output=item.path)
        if transfer.accepted:
            return
        went_nowhere = unrouted and not (
            attempt.deliveries or context.archive or context.rule.commands
        )
        if went_nowhere:
            transfer.decide("left", "no destination takes it")
        elif _is_left(attempt):
            transfer.decide("left", "its name is taken by other content")
        elif context.rule.after and not transfer.resends:
            run_hook(attempt, "after", context.rule.after, attempt.outputs)


def _unrouted(attempt: Attempt) -> list[Item]:
    targets = attempt.context.destinations
    return [it for it in attempt.outputs if not any(each.takes(it, attempt) for each in targets)]


def _quarantine(batch: Batch, target: Target, attempts: list[Attempt]) -> None:
    hopeless = {
        attempt: attempt.failures
        for attempt in attempts
        if attempt.failures
        and not attempt.transfer.resends
        and all(isinstance(failure.error, BadContent) for failure in attempt.failures)
    }
    for attempt in hopeless:
        attempt.failures = []
    _keep_originals(batch, target, list(hopeless))
    for attempt, failures in hopeless.items():
        if attempt.failures:
            attempt.failures += failures
        else:
            attempt.transfer.decide("quarantined", mask(failures[0].error.cause), failures[0].step)


def _commit_outcomes(batch: Batch, attempts: list[Attempt]) -> None:
    """No source is touched until the journal on disk says that it is no longer needed."""
    for transfer in (attempt.transfer for attempt in attempts):
        # From here on a later date may come from filemover's own rename, and not from an upload.
        transfer.step = "share" if transfer.step == "quiet" else transfer.step
    if attempts:
        with batch.commit():
            batch.save_content()
            batch.context.journal.transfers.save([attempt.transfer for attempt in attempts])
