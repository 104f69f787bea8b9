"""Looks after the transfers that wait for something other than their own `due` time."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from filemover.core.records import Transfer
from filemover.engine.listing import quiet_at
from filemover.engine.rule_context import Route
from filemover.engine.sidecar_paths import companion_path
from filemover.errors import MoverError
from filemover.model import Entry
from filemover.text import names
from filemover.text.templates import Template


def revisit(route: Route, *, wakes: bool = True) -> None:
    """Do all that a scan does for them. It lists nothing, so it can also run between scans."""
    if wakes:
        wake_held(route)
    if route.rule.order:
        note_settled(route)
    transfers, now = route.journal.transfers, time.time()
    if transfers.any_quiet(route.id, now):
        with route.journal.commit(durable=False):
            transfers.reconsider_quiet(route.id, now)


def wake_held(route: Route, companions: Sequence[str] = ()) -> None:
    """Wake those whose markers may have come, and those whose file has been taken away.

    Given `companions` that have just arrived, it wakes only files that they may belong to.
    """
    now = time.time()
    are_own = all(each.is_named_for_file for each in route.rule.companions)
    arrived = "/".join(names.split(each)[1] for each in companions) if are_own else ""
    changes = []
    for transfer in route.journal.transfers.held(route.id):
        if arrived and names.split_extension(names.split(transfer.source)[1])[0] not in arrived:
            continue
        if transfer.state == "waiting":
            changes.append((transfer.seen, now, transfer.id))
        elif transfer.seen:
            with suppress(MoverError):
                if _look(route, transfer) is None:
                    changes.append(("", now, transfer.id))
    if changes:
        with route.journal.commit(durable=False):
            route.journal.transfers.look_again(changes)


def arrived_companions(route: Route) -> set[tuple[object, ...]]:
    """Return a value for each waiting file whose companions are there, which changes with them."""
    arrived: set[tuple[object, ...]] = set()
    with suppress(MoverError):
        for transfer in route.journal.transfers.held(route.id) if route.rule.companions else ():
            if transfer.state == "waiting":
                found = [_companion(route, transfer, each) for each in route.rule.companions]
                if all(found):
                    arrived.add((transfer.id, *(each and each.stamp for each in found)))
    return arrived


def note_settled(route: Route) -> None:
    """Note which queued files are finished, so that it is told if one of them is overwritten."""
    now, settled = time.time(), []
    with suppress(MoverError):
        for transfer in route.journal.transfers.settling(route.id, now):
            # The marker first: it is this version's only if the file is unchanged after that.
            found = [_companion(route, transfer, each) for each in route.rule.companions]
            marker = found[0].stamp if route.rule.wait_for and found[0] else None
            if not all(found) or (marker and marker == transfer.spent_marker):
                continue
            if route.source.traits.writable and (entry := _look(route, transfer)):
                is_marked = all(each and each.mtime >= entry.mtime for each in found)
                if transfer.stamp != entry.stamp == transfer.seen and is_marked:
                    _take_over(route, transfer, entry)
                settled.append((marker, transfer.id, entry.stamp, now))
    if settled:
        with route.journal.commit(durable=False):
            route.journal.transfers.note_settled(settled)


def _take_over(route: Route, transfer: Transfer, entry: Entry) -> None:
    """Give a queued transfer the finished version that has replaced its unfinished one."""
    journal = route.journal
    with journal.commit(durable=False):
        is_idle = journal.transfers.get(transfer.id) == transfer
        if is_idle and transfer.is_unread and not journal.deliveries.of([transfer.id]):
            transfer.adopt(entry)
            transfer.quiet_at = quiet_at(route.source.traits, entry, time.time(), transfer.found_at)
            journal.transfers.save([transfer])


def _look(route: Route, transfer: Transfer) -> Entry | None:
    with route.pool(transfer.connection).source() as source:
        return source.stat(transfer.source, transfer.key)


def _companion(route: Route, transfer: Transfer, template: Template) -> Entry | None:
    now = datetime.fromtimestamp(transfer.taken_at or time.time(), route.zone)
    path = companion_path(route.rule, template, transfer.entry, transfer.path, now)
    with route.pool(transfer.connection).source() as source:
        return source.stat(path)
