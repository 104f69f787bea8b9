"""Rechecks the transfers that wait for something other than their own `due` time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from filemover.core.transfer import Transfer
from filemover.engine.companion_names import comparable
from filemover.engine.listing import quiet_at
from filemover.engine.rule_context import RuleContext
from filemover.engine.sidecar_paths import marker_stamp, owner_names, sidecar_path
from filemover.errors import MoverError
from filemover.journal.transfers import Transition
from filemover.model import Entry
from filemover.text import names
from filemover.text.templates import Template


def revisit(context: RuleContext, *, wakes: bool = True) -> None:
    """Recheck the waiting transfers. This lists nothing, so it can also run between scans."""
    if wakes:
        wake_held(context)
    if context.rule.order or context.restrictions.on_work(time.time()):
        note_settled(context)
        _take_companions_out_of_order(context)
    transfers, now = context.journal.transfers, time.time()
    if transfers.any_quiet(context.id, now):
        with context.journal.commit(durable=False):
            transfers.reconsider_quiet(context.id, now)


def wake_held(context: RuleContext, sidecars: Sequence[str] = ()) -> None:
    """Make the held transfers due whose markers may have come, or whose files are gone.

    With `sidecars` that have just arrived, consider only the files that they may belong to.
    """
    now = time.time()
    changes: dict[int, Transition] = {}
    for transfer in _held_for(context, sidecars) if sidecars else _held(context):
        if transfer.state == "waiting":
            changes[transfer.id] = partial(Transfer.look_again, seen=transfer.seen, due=now)
        elif transfer.seen:
            with suppress(MoverError):
                if _stat_source(context, transfer) is None:
                    changes[transfer.id] = partial(Transfer.look_again, seen="", due=now)
    if changes:
        with context.journal.commit(durable=False):
            context.journal.transfers.change_unclaimed(changes)


def _held(context: RuleContext, stem: str = "") -> Iterator[Transfer]:
    """Yield the transfers that have no timer, except those that wait for the next bundle."""
    with_free_members = not context.rule.bundle
    return context.journal.transfers.held(
        context.id, with_free_members=with_free_members, stem=stem
    )


def _held_for(context: RuleContext, sidecars: Sequence[str]) -> Iterator[Transfer]:
    """Yield the held transfers that these sidecars may belong to."""
    templates = context.rule.sidecars
    stems = [_owner_stems(context, each) for each in sidecars]
    if all(stems):
        for stem in set().union(*stems):
            yield from _held(context, stem)
        return
    are_own = all(each.is_named_for_file for each in templates)
    arrived = "/".join(names.split(each)[1] for each in sidecars)
    for transfer in _held(context):
        if not are_own or names.split_extension(names.split(transfer.source)[1])[0] in arrived:
            yield transfer


def _owner_stems(context: RuleContext, sidecar: str) -> set[str]:
    """Return how the path of a sidecar's file may begin, or nothing if its name does not tell."""
    folder, name = names.split(sidecar)
    if (below := names.below(context.rule.source.root, folder)) is None:
        return set()
    # With dates in `from`, a file's own path begins at some folder further down.
    parts = below.split("/")
    folders = ["/".join(parts[start:]) for start in range(len(parts) + 1)]
    owners = owner_names(context.rule.sidecars, name)
    return {names.join(each, owner) for each in folders for owner in owners if owner}


def _take_companions_out_of_order(context: RuleContext) -> None:
    """Let the files of `with` pass the queue, since the file at its head may wait for them."""
    journal, is_companion = context.journal, context.selection.is_companion
    unfinished = journal.transfers.unfinished(context.id) if context.rule.companions else ()
    if found := {it.id: comparable(it.path) for it in unfinished if is_companion(it.path)}:
        with journal.commit(durable=False):
            journal.members.join(context.id, found, time.time())


def arrived_sidecars(context: RuleContext) -> set[tuple[object, ...]]:
    """Return the id and sidecar stamps of each waiting transfer whose sidecars are all there."""
    arrived: set[tuple[object, ...]] = set()
    with suppress(MoverError):
        for transfer in _held(context) if context.rule.sidecars else ():
            if transfer.state == "waiting":
                found = [_stat_sidecar(context, transfer, each) for each in context.rule.sidecars]
                if all(found):
                    arrived.add((transfer.id, *(each and marker_stamp(each) for each in found)))
    return arrived


def note_settled(context: RuleContext) -> None:
    """Note which queued files are complete, so that overwriting such a file is reported."""
    now, settled = time.time(), dict[int, Transition]()
    with suppress(MoverError):
        for transfer in context.journal.transfers.settling(context.id, now):
            # The marker is examined first, since it counts only if the file is unchanged
            # afterwards.
            found = [_stat_sidecar(context, transfer, each) for each in context.rule.sidecars]
            marker = marker_stamp(found[0]) if context.rule.wait_for and found[0] else None
            if not all(found) or (marker and marker == transfer.previous_marker):
                continue
            if context.source.traits.writable and (entry := _stat_source(context, transfer)):
                is_marked = all(each and each.mtime >= entry.mtime for each in found)
                if transfer.stamp != entry.stamp == transfer.seen and is_marked:
                    _adopt_version(context, transfer, entry)
                settled[transfer.id] = partial(
                    Transfer.see_ready, stamp=entry.stamp, now=now, marker=marker
                )
    if settled:
        with context.journal.commit(durable=False):
            context.journal.transfers.change_unclaimed(settled)


def _adopt_version(context: RuleContext, transfer: Transfer, entry: Entry) -> None:
    """Give a queued transfer the complete version that has replaced its incomplete version."""
    journal = context.journal
    with journal.commit(durable=False):
        is_idle = journal.transfers.get(transfer.id) == transfer
        if is_idle and transfer.is_unread and not journal.deliveries.of([transfer.id]):
            quiet = quiet_at(context.source.traits, entry, time.time(), transfer.found_at)
            transfer.adopt(entry, quiet)
            journal.transfers.save([transfer])


def _stat_source(context: RuleContext, transfer: Transfer) -> Entry | None:
    return context.pool(transfer.connection).stat(transfer.source, transfer.key)


def _stat_sidecar(context: RuleContext, transfer: Transfer, template: Template) -> Entry | None:
    now = datetime.fromtimestamp(transfer.taken_at or time.time(), context.zone)
    path = sidecar_path(context.rule, template, transfer.entry, transfer.path, now)
    return context.pool(transfer.connection).stat(path)
