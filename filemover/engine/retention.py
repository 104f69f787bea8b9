"""`keep_for` and `keep_last`: removes files that filemover put there and that are unchanged."""

import math
from collections.abc import Callable
from contextlib import suppress

from filemover.backends.base import Store
from filemover.core.delivery import Delivery
from filemover.engine import empty_folders, mounts
from filemover.engine.hashing import md5_at
from filemover.engine.later_uses import LaterUses
from filemover.engine.old_files import OtherRules
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import LoginRefused, MoverError, NameTaken, NotFound, Unreachable
from filemover.model import Entry
from filemover.rules.location import Location, format_location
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
    readers = context.with_source(
        Location(target.connection, target.options.path.root)
    ).other_rules()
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
                _save_pruned(context, target, done)
                on_saved()
    if problem:
        raise problem


def _prune_transfer(
    context: RuleContext,
    target: Target,
    transfer: int,
    uses: LaterUses,
    readers: OtherRules,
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
        if any(_is_awaited(context, target, each, readers) for each in ours):
            return None
        for each in sorted(ours, key=lambda each: _ORDER.get(each.role, len(_ORDER))):
            _prune_one(context, target, each, uses)
            done.append(each)
    except (Unreachable, LoginRefused):
        raise
    except MoverError as error:
        return error
    return None


def _is_awaited(
    context: RuleContext, target: Target, delivery: Delivery, readers: OtherRules
) -> bool:
    """Return True if a rule that takes files from the target has yet to deliver this one."""
    path = delivery.path
    # Most targets have no such rule, which the records show without a request.
    if readers.need_as_data(Entry(path, path, delivery.size, math.inf, delivery.stamp)):
        with suppress(NotFound, NameTaken):
            entry = context.pool_of(target).stat(path, None)
            return bool(entry and readers.need_as_data(entry))
    return False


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


def _prune_one(context: RuleContext, target: Target, delivery: Delivery, uses: LaterUses) -> None:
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
