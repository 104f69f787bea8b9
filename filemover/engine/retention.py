"""`keep_for` and `keep_last`: removes files that filemover put there and that are unchanged."""

from collections.abc import Callable
from contextlib import suppress

from filemover.backends.base import Store
from filemover.core.delivery import Delivery
from filemover.engine import empty_folders, mounts
from filemover.engine.hashing import md5_at
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import LoginRefused, MoverError, NameTaken, NotFound, Unreachable
from filemover.model import Entry
from filemover.rules.location import format_location
from filemover.text import names

_TRANSFERS_PER_FLUSH = 200
# A marker is removed before the file that it announces.
_ORDER = {"marker": 0, "checksum": 1}


def prune(
    context: RuleContext,
    target: Target,
    expired: list[int],
    on_saved: Callable[[], None],
) -> None:
    """Remove the files of these transfers. If a removal fails, raise only after the others."""
    if expired:
        mounts.require(context, target.options.path)
    problem: MoverError | None = None
    for start in range(0, len(expired), _TRANSFERS_PER_FLUSH):
        done: list[Delivery] = []
        busy = context.journal.deliveries.unconfirmed_paths()
        try:
            for transfer in expired[start : start + _TRANSFERS_PER_FLUSH]:
                problem = _prune_transfer(context, target, transfer, busy, done) or problem
        finally:
            if done:
                _save_pruned(context, target, done)
                on_saved()
    if problem:
        raise problem


def _prune_transfer(
    context: RuleContext, target: Target, transfer: int, busy: set[str], done: list[Delivery]
) -> MoverError | None:
    """Prune a transfer's files and add them to `done`. Return an error that stops only them."""
    if context.engine.stopping.is_set():
        return None
    deliveries = context.journal.deliveries.of([transfer])
    if any(each.path in busy for each in deliveries):
        return None  # The file there may be a new copy of the same content. A later pass knows.
    try:
        for each in sorted(deliveries, key=lambda each: _ORDER.get(each.role, len(_ORDER))):
            if each.target == target.id and each.ours:
                _prune_one(context, target, each)
                done.append(each)
    except (Unreachable, LoginRefused):
        raise
    except MoverError as error:
        return error
    return None


def _save_pruned(context: RuleContext, target: Target, done: list[Delivery]) -> None:
    pruned = [each for each in done if each.state == "pruned"]
    # The folders are flushed first, so a power cut cannot bring back a file without a record.
    with suppress(MoverError), context.pool_of(target).store() as store:
        store.sync_folders({names.split(each.path)[0] for each in pruned})
    with context.journal.commit(durable=False):
        context.journal.deliveries.save(done)
        context.journal.kept.note_revision(context.id)
    lines = [{"id": it.transfer, "path": format_location(it.connection, it.path)} for it in pruned]
    context.log.info_for_each("pruned", lines)
    empty_folders.remove_made(context, target, pruned)


def _prune_one(context: RuleContext, target: Target, delivery: Delivery) -> None:
    last = context.journal.deliveries.last_at(delivery.connection, delivery.path)
    removed = False
    with context.pool_of(target).store() as store, suppress(NotFound, NameTaken):
        removed = _finish_cut_removal(store, delivery)
        # If a later delivery has used the name, the file there belongs to that delivery.
        if last and last.transfer == delivery.transfer:
            removed = _remove_if_unchanged(context, store, delivery) or removed
    delivery.disown(was_removed=removed)


def _remove_if_unchanged(context: RuleContext, store: Store, delivery: Delivery) -> bool:
    entry = store.stat(delivery.path)
    if entry is None or not _is_unchanged(store, entry, delivery):
        return False
    context.journal.fence()
    # Unlike `delete`, this spares a file that takes the name after the check.
    # Its MD5 shows that it is still the same file, where a rename gives it a new time.
    has_renames = context.pool(delivery.connection).traits.file_system
    store.remove_source(entry._replace(md5=delivery.md5) if has_renames else entry, delivery.token)
    return True


def _finish_cut_removal(store: Store, delivery: Delivery) -> bool:
    """Delete or restore a file that an earlier pass set aside. Return True if it is deleted."""
    aside = store.find_aside(delivery.path, delivery.token)
    if aside and _is_unchanged(store, aside, delivery):
        store.delete(aside)
        return True
    if aside:
        store.put_back(delivery.path, delivery.token)
    return False


def _is_unchanged(store: Store, entry: Entry, delivery: Delivery) -> bool:
    if entry.size not in (None, delivery.size):
        return False
    return entry.stamp == delivery.stamp or md5_at(store, entry) == delivery.md5
