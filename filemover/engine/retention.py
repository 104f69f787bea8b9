"""`keep_for` and `keep_last`: removes files that filemover put there and that are unchanged."""

from collections.abc import Callable
from contextlib import suppress

from filemover.backends.base import Store
from filemover.core.delivery import Delivery
from filemover.engine import empty_folders, mounts
from filemover.engine.hashing import md5_at
from filemover.engine.later_uses import LaterUses
from filemover.engine.next_rules import NextRules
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
    if not expired:
        return
    mounts.require(context, target.options.path)
    readers = NextRules(context, target)
    problem: MoverError | None = None
    uses = LaterUses(context, target)
    for start in range(0, len(expired), _TRANSFERS_PER_FLUSH):
        done: list[Delivery] = []
        uses.note_unconfirmed()
        try:
            for transfer in expired[start : start + _TRANSFERS_PER_FLUSH]:
                problem = _prune_transfer(context, target, transfer, uses, readers, done) or problem
        finally:
            if done:
                _save_pruned(context, target, readers, done)
                on_saved()
    if problem:
        raise problem


def _prune_transfer(
    context: RuleContext,
    target: Target,
    transfer: int,
    uses: LaterUses,
    readers: NextRules,
    done: list[Delivery],
) -> MoverError | None:
    """Prune a transfer's files and add them to `done`. Return an error that stops only them."""
    # After a reload, the new rules say what is kept.
    if context.engine.stopping.is_set() or context.engine.is_replaced:
        return None
    deliveries = context.journal.deliveries.of([transfer])
    if uses.is_any_unconfirmed((each.connection, each.path) for each in deliveries):
        return None  # The file there may be a new copy of the same content. A later pass knows.
    try:
        ours = [each for each in deliveries if each.target == target.id and each.ours]
        if any(map(readers.need, ours)):
            return None
        for each in sorted(ours, key=lambda each: _ORDER.get(each.role, len(_ORDER))):
            _prune_one(context, target, each, uses, readers)
            done.append(each)
    except (Unreachable, LoginRefused):
        raise
    except MoverError as error:
        return error
    return None


def _save_pruned(
    context: RuleContext, target: Target, readers: NextRules, done: list[Delivery]
) -> None:
    pruned = [each for each in done if each.state == "pruned"]
    # The folders are flushed first, so a power cut cannot bring back a file without a record.
    with suppress(MoverError), context.pool_of(target).store() as store:
        store.sync_folders({names.split(each.path)[0] for each in pruned})
    with context.journal.commit(durable=False):
        context.journal.deliveries.save(done)
        readers.save()
        context.journal.kept.note_revision(context.id)
    lines = [{"id": it.transfer, "path": format_location(it.connection, it.path)} for it in pruned]
    context.log.info_for_each("pruned", lines)
    empty_folders.remove_made(context, target, pruned)


def _prune_one(
    context: RuleContext, target: Target, delivery: Delivery, uses: LaterUses, readers: NextRules
) -> None:
    pool, removed = context.pool_of(target), False
    spellings = uses.spellings(delivery)  # This may need a session of its own.
    with pool.store() as store, suppress(NotFound, NameTaken):
        removed = _finish_cut_removal(store, delivery)
        entry = None if uses.has_later(delivery, spellings) else store.stat(delivery.path)
        if entry and _is_unchanged(store, entry, delivery):
            # A worker may have used the name meanwhile, for a file with the same content.
            with context.pruning_lock(delivery.path):
                if entry.stamp != delivery.stamp or pool.traits.coarse_stamps:
                    uses.note_unconfirmed()
                if uses.is_any_unconfirmed(spellings):
                    return
                if not uses.has_later(delivery, spellings):
                    context.journal.fence()
                    # Unlike `delete`, this spares a file that takes the name after the check. Its
                    # MD5 shows that it is still the same file, where a rename gives it a new time.
                    md5 = delivery.md5 if pool.traits.file_system else entry.md5
                    store.remove_source(entry._replace(md5=md5), delivery.token)
                    readers.note_removed(entry)
                    removed = True
    delivery.disown(was_removed=removed)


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
