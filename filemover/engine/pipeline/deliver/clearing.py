"""`clear`: empties a destination once for each run, when the run's first copy is ready."""

import math
import time
from contextlib import suppress

from filemover.backends.base import Store
from filemover.backends.renaming import is_temporary
from filemover.core.delivery import Delivery
from filemover.engine.next_rules import NextRules
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.deliver import loop_guard
from filemover.engine.targets import Target
from filemover.errors import NotFound, NotReady, SourceChanged, TryLater
from filemover.model import Entry, Subfolder
from filemover.text.names import printable

# As the time of a clearing, this stands for the end of its run. The next run fills that in.
_END_OF_RUN = math.inf


def pending(attempt: Attempt, target: Target) -> list[Target]:
    """Return the destinations that must be cleared before this file is published there."""
    return [each for each in _around(attempt.batch, target) if _is_due(attempt, each)]


def note_arrivals(attempts: list[Attempt], target: Target) -> None:
    """Keep the rest of this run, and its late files, from clearing away what has just arrived."""
    batch = attempts[0].batch
    context, rules = batch.context, batch.context.journal.rules
    for each in _around(batch, target):
        folder = printable(str(each.options.path))
        cleared_at = rules.cleared_at(context.id, folder)
        if any(_came_after(it, cleared_at) for it in attempts):
            batch.commits.commit_cleared(folder, _END_OF_RUN)
        elif not rules.is_cleared(context.id, folder):
            batch.commits.commit_cleared(folder, cleared_at)


def _came_after(attempt: Attempt, moment: float) -> bool:
    """Return True if the file, or any new file in a bundle, was found after that moment."""
    transfer = attempt.transfer
    if transfer.origin == "bundle":
        return attempt.context.journal.members.any_found_after(transfer.id, moment)
    return transfer.found_at > moment


def _around(batch: Batch, target: Target) -> list[Target]:
    """Return the destinations with `clear` whose folders are, or contain, the target's."""
    return [it for it in batch.context.clearing if target.options.path.is_within(it.options.path)]


def _is_due(attempt: Attempt, target: Target) -> bool:
    context, folder = attempt.context, printable(str(target.options.path))
    journal, transfer, within = context.journal, attempt.transfer, _within(attempt, target)
    # A file that an earlier run began here must not clear away its own earlier outputs.
    begun_at = {it.target for it in list(attempt.deliveries.values()) if it.has_begun}
    if (
        begun_at & {*within}
        or not attempt.transfer.is_new_content
        or journal.rules.is_cleared(context.id, folder)
    ):
        return False
    with journal.owners.exclusive(context.id):
        if journal.rules.is_cleared(context.id, folder):
            return False
        cleared_at = journal.rules.cleared_at(context.id, folder)
        # A file that is partly delivered here may in turn wait for this one: behind it under
        # `order`, or at another folder to be cleared.
        partial = journal.deliveries.first_unfinished_at(context.id, within)
        may_block = begun_at & {each.id for each in context.clearing}
        is_joining = partial and (context.rule.order or (may_block and transfer.id < partial))
        if not is_joining and _came_after(attempt, cleared_at):
            _require_nothing_partial(attempt, target)
            return True
        may_wait = not (is_joining or context.rule.order or transfer.waits)
        newer = context.id, cleared_at, context.variables
        if may_wait and journal.transfers.any_found_after(*newer):
            raise NotReady(f"it lets a newer file go first, which is to clear {folder}")
        # A file that failed in an earlier run joins the files that that run delivered.
        attempt.batch.commits.commit_cleared(folder, cleared_at)
    return False


def clear(attempt: Attempt, target: Target) -> None:
    """Empty the folder, at most once in a run. Call it when a verified copy is ready for it."""
    context, location = attempt.context, target.options.path
    journal, folder = context.journal, printable(str(location))
    with journal.owners.exclusive(context.id):
        if journal.rules.is_cleared(context.id, folder):
            return
        _require_nothing_partial(attempt, target)
        context.log.info("cleared", folder=str(location), files=_empty(attempt, target))
        if context.manifests:
            _unlist(attempt.batch, _within(attempt, target))
        attempt.batch.commits.commit_cleared(folder, _END_OF_RUN)


def _unlist(batch: Batch, targets: list[str]) -> None:
    """Keep the cleared files out of manifests, and wake the held ones so that they end."""
    journal, now = batch.context.journal, time.time()
    with batch.lazy_commit():
        emptied = journal.manifests.remove_pending(batch.context.id, targets)
        journal.transfers.change_unclaimed(dict.fromkeys(emptied, lambda it: it.make_due(now)))


def _within(attempt: Attempt, target: Target) -> list[str]:
    """Return the ids of the rule's targets, past or present, that lie in this target's folder."""
    context, folder = attempt.context, target.options.path
    ids = [each.id for each in context.targets.values() if each.options.path.is_within(folder)]
    return ids + [former for each in ids for former in context.former_ids.get(each, ())]


def _require_nothing_partial(attempt: Attempt, target: Target) -> None:
    context, folder = attempt.context, target.options.path
    if context.journal.deliveries.first_unfinished_at(context.id, _within(attempt, target)):
        raise TryLater(
            f"{folder} cannot be cleared while an earlier file is only partly delivered",
            "see filemover status",
        )


def _empty(attempt: Attempt, target: Target) -> int:
    pool = attempt.context.pool_of(target)
    files: list[Entry] = []
    folders = [target.options.path.root]
    every = (it for rule in attempt.context.engine.rulebook.rules.values() for it in rule.to)
    staging = {it.staging.folder for it in every if it.staging and it.path.connection == pool.name}
    with pool.store() as store:
        for folder in folders:
            with suppress(NotFound):
                for child in store.list(folder, True):
                    if is_temporary(child.path) or child.path in staging:
                        continue
                    if isinstance(child, Subfolder):
                        folders.append(child.path)
                    else:
                        files.append(child)
    transfer, token = attempt.transfer, attempt.batch.new_token()
    # The loader refuses another rule's source, but cannot tell which folders two users share.
    readers = NextRules(attempt.context, target)
    for file in files:
        if cause := readers.objection(file):
            raise TryLater(
                f"{file.path} cannot be cleared away, as {cause}",
                "let that rule deliver it, or remove the file",
            )
        here = (target.id, token, target.role, transfer.rule, target.connection, file.path)
        loop_guard.refuse_existing_file(attempt, Delivery(transfer.id, *here, token=token), file)
    with pool.store() as store:
        for file in files:
            with suppress(NotFound):
                attempt.batch.fence()
                _delete(store, file)
        for folder in reversed(folders[1:]):
            store.delete_folder(folder)
        store.sync_folders(folders[:1])
    return len(files)


def _delete(store: Store, file: Entry) -> None:
    with suppress(SourceChanged):
        return store.delete(file)
    # Removing one hard link of a file changes the stamp of its other links.
    try:
        if now := store.stat(file.path, file.key):
            store.delete(now)
    except SourceChanged:
        raise TryLater(f"{file.path} cannot be cleared away while it is being written") from None
