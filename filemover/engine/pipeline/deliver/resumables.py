"""Decides which broken uploads and downloads are resumed, and which are removed."""

from functools import partial

from filemover.backends.base import StartOver
from filemover.core.delivery import Delivery
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.checkpoints import LARGE
from filemover.engine.pipeline.deliver import leftovers
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.targets import Target
from filemover.errors import (
    LoginRefused,
    MoverError,
    SourceChanged,
    Stopping,
    TryLater,
    Unreachable,
)
from filemover.model import Item


def is_resumable(attempt: Attempt, target: Target, item: Item) -> bool:
    if ((attempt.content.size if item.size is None else item.size) or 0) < LARGE:
        return False
    options, traits = target.options, attempt.context.pool_of(target).traits
    # Only a hidden copy may stay unfinished, and only an MD5 shows that the pieces are right.
    return traits.resumes and traits.writable and options.atomic and options.verify == "md5"


def resume_or_remove(attempt: Attempt, target: Target, item: Item, delivery: Delivery) -> None:
    """Let `delivery` resume an earlier attempt's partial copy, or else remove that copy."""
    if not (earlier := attempt.resumables.get(delivery.key)):
        return
    has_same_path = earlier.path == delivery.path and not delivery.is_finished
    has_same_staging = earlier.staging == delivery.staging.replace(delivery.token, earlier.token)
    if has_same_path and has_same_staging and is_resumable(attempt, target, item):
        delivery.use_upload(earlier.token, earlier.handle, earlier.progress)
    else:
        leftovers.remove(attempt.context, earlier, Copy(attempt, earlier).upload)
    del attempt.resumables[delivery.key]


def of(attempt: Attempt) -> list[Delivery]:
    """Return the partial copies that this attempt and earlier ones have left."""
    broken = [d for d in attempt.deliveries.values() if d.progress and d.state == "staging"]
    return [*attempt.resumables.values(), *broken]


def give_up_useless(attempt: Attempt) -> tuple[list[Delivery], list[Delivery]]:
    """Return an attempt's partial copies, and a list of the ones that will not be resumed."""
    copies = of(attempt)
    useless = [each for each in copies if _is_useless(attempt, each)]
    for each in useless:
        each.note_progress("")
        attempt.deliveries[each.key] = each
    return copies, useless


def _is_useless(attempt: Attempt, delivery: Delivery) -> bool:
    context = attempt.context
    is_wanted = delivery.role == "download" or delivery.target in context.targets
    if attempt.transfer.outcome or not (is_wanted and delivery.progress):
        return True
    decisive = [
        error
        for _, target_id, error in attempt.failures
        if target_id in (None, delivery.target) or isinstance(error, SourceChanged)
    ]
    pool = context.engine.pools.get(delivery.connection)
    is_break = partial(_is_break, on_disk=pool is None or pool.traits.file_system)
    goes_on = any(is_break(failure.error) for failure in attempt.failures)
    return not (goes_on and all(map(is_break, decisive)))


def _is_break(error: MoverError, *, on_disk: bool) -> bool:
    """Return True if the error only interrupted the upload, so that resuming can help."""
    if isinstance(error, Unreachable | LoginRefused | Stopping):
        return True
    if isinstance(error, StartOver):
        return False
    # On a disk the remedy is to free space, which a partial copy would only take from other files.
    return isinstance(error, TryLater) and not (on_disk and error.remedy)
