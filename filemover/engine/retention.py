"""`keep_for` and `keep_last`: removes files that filemover put there and that are unchanged."""

import time
from collections.abc import Iterator
from contextlib import suppress

from filemover.backends.base import Store
from filemover.core.delivery import Delivery
from filemover.engine import empty_folders, mounts
from filemover.engine.hashing import md5_at
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.errors import LoginRefused, MoverError, NameTaken, NotFound, Unreachable
from filemover.journal.deliveries import Arrival, Retained
from filemover.model import Entry
from filemover.rules.location import format_location
from filemover.text import names

_TRANSFERS_PER_FLUSH = 200
# A marker is removed before the file that it announces.
_ORDER = {"marker": 0, "checksum": 1}


def prune(context: RuleContext, target: Target) -> int:
    """Remove the target's expired files, and return how many files `keep_last` has compared."""
    expired, compared = _expired(context, target)
    _remove(context, target, expired)
    return compared


def _remove(context: RuleContext, target: Target, expired: list[int]) -> None:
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
            _save_pruned(context, target, done)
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
    if not done:
        return
    pruned = [each for each in done if each.state == "pruned"]
    # The folders are flushed first, so a power cut cannot bring back a file without a record.
    with suppress(MoverError), context.pool_of(target).store() as store:
        store.sync_folders({names.split(each.path)[0] for each in pruned})
    with context.journal.commit(durable=False):
        context.journal.deliveries.save(done)
    lines = [{"id": it.transfer, "path": format_location(it.connection, it.path)} for it in pruned]
    context.log.info_for_each("pruned", lines)
    empty_folders.remove_made(context, target, pruned)


def _expired(context: RuleContext, target: Target) -> tuple[list[int], int]:
    """Return the transfers whose files are due for removal, and how many `keep_last` compared."""
    options, deliveries = target.options, context.journal.deliveries
    now = time.time()
    old = deliveries.retained(context.id, target.id, now - (options.keep_for or 0))
    if not old or options.keep_last is None:
        return [each.transfer for each in old], 0
    retained = deliveries.retained(context.id, target.id, now) if options.keep_for else old
    leads = _leads_of(context, retained) if target.role == "archive" else {}
    by_folder: dict[str, list[Retained]] = {}
    for each in (it for it in retained if it.transfer not in leads):
        by_folder.setdefault(names.split(each.path)[0], []).append(each)
    times = deliveries.arrivals(context.id, target.id)
    surplus: set[int] = set()
    for files in by_folder.values():
        # Another process may have pruned some meanwhile.
        if files := [each for each in files if each.transfer in times]:
            surplus.update(_surplus(context, target, files, times))
    kept = {each.transfer for each in retained} - surplus
    surplus.update(companion for companion, lead in leads.items() if lead not in kept)
    return [each.transfer for each in old if each.transfer in surplus], len(retained)


def _leads_of(context: RuleContext, retained: list[Retained]) -> dict[int, int]:
    """Return the finished lead of each companion, which is kept for as long as that one is."""
    journal, leads = context.journal, {}
    for each in retained if context.rule.companions else ():
        member = journal.members.of([each.transfer]).get(each.transfer)
        lead = journal.transfers.get(member.parent) if member and member.name else None
        if lead and lead.finished_at:
            leads[each.transfer] = lead.id
    return leads


def _surplus(
    context: RuleContext, target: Target, files: list[Retained], times: dict[int, Arrival]
) -> Iterator[int]:
    """Yield the ids of one subfolder's transfers that are beyond `keep_last`."""
    count = target.options.keep_last or 0
    # Files that one scan found arrived together. Ids give the order, as a clock can be set back.
    scans: dict[float, int] = {}
    # The key is the version, since a version that was sent again has several transfers.
    arrived: dict[tuple[float, str], int] = {}
    for each in sorted(files, key=lambda each: each.transfer):
        scan = scans.setdefault(times[each.transfer].found_at, each.transfer)
        arrived.setdefault((each.mtime, each.path), scan)
    by_date = sorted({(each.mtime, each.path) for each in files if each.is_current})
    by_arrival = sorted(by_date, key=arrived.__getitem__)
    newest = {*by_date[-count:], *by_arrival[-count:]}
    last_found = max(scans, key=scans.__getitem__)
    for each in files:
        if not each.is_current:
            yield each.transfer
        elif (each.mtime, each.path) not in newest:
            is_followed = times[each.transfer].delivered_at < last_found
            if is_followed or _has_other_copy(context, target, each.transfer):
                yield each.transfer


def _has_other_copy(context: RuleContext, target: Target, transfer_id: int) -> bool:
    """Return True if the source is kept, or another target has the whole file."""
    transfer = context.journal.transfers.get(transfer_id)
    if not (context.rule.removes_source or (transfer and transfer.source_state == "removed")):
        return True
    copies = [
        each
        for each in context.journal.deliveries.of([transfer_id])
        if each.state == "delivered" and each.role in ("output", "archive")
    ]
    elsewhere = [each for each in copies if each.target != target.id]
    if target.role == "archive":
        return bool(elsewhere)
    here = {each.member for each in copies if each.target == target.id}
    is_archived = any(each.role == "archive" for each in elsewhere)
    return is_archived or here <= {each.member for each in elsewhere}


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
