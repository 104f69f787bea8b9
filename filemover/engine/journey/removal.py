"""Removes sources whose outcome is on disk, if every rule that gets them agrees."""

from contextlib import suppress

from filemover import names
from filemover.engine.journey import versions
from filemover.engine.journey.attempt import Attempt, Batch, Guard
from filemover.engine.journey.rescue import is_rescued
from filemover.engine.journey.spent_companions import SpentCompanions
from filemover.engine.listing import oldest_wanted
from filemover.engine.selection import Selection
from filemover.errors import NotFound, SourceChanged
from filemover.journal.records import Transfer

_DONE_WITH = ("delivered", "empty", "quarantined")


def wants_removal(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    is_over = transfer.finished_at and (transfer.step != "share" or not transfer.latest)
    if is_over or transfer.resends or not attempt.content.pool.traits.writable:
        return False
    if transfer.outcome == "quarantined" or attempt.is_set_aside:
        return True
    removes = attempt.route.rule.removes_source or is_rescued(attempt)
    return removes and transfer.outcome in _DONE_WITH


def is_set_aside(attempt: Attempt) -> bool:
    """If so, its removal must be finished, whatever the rules say by now."""
    transfer, pool = attempt.transfer, attempt.route.engine.pools.get(attempt.transfer.connection)
    if not (pool and pool.traits.writable and transfer.outcome in _DONE_WITH):
        return False
    with pool.store() as store:
        return store.is_set_aside(transfer.entry, _token(transfer))


def _token(transfer: Transfer) -> str:
    return f"{transfer.id}-{int(transfer.found_at)}"


def remove_sources(batch: Batch, attempts: list[Attempt]) -> list[int]:
    """Gives the other rules' transfers of the files that are now gone."""
    gone: dict[Attempt, list[int]] = {}
    companions = SpentCompanions(batch.route, attempts)
    for attempt in attempts:
        with attempt.doing("remove"):
            others = _agreeing_transfers(attempt)
            if others is not None and _remove(attempt, companions):
                gone[attempt] = others
    if not gone:
        return []
    # Or a power cut could bring a file back that the journal has as removed, and so as new.
    with Guard(list(gone), "remove"):
        for pool in {attempt.content.pool for attempt in gone}:
            paths = (each.transfer.source for each in gone if each.content.pool is pool)
            with pool.store() as store:
                store.sync_folders({names.split(path)[0] for path in paths})
        for attempt in gone:
            attempt.transfer.latest, attempt.transfer.removed = False, True
            attempt.has_removed_source = True
        return [other for others in gone.values() for other in others]
    return []


def _agreeing_transfers(attempt: Attempt) -> list[int] | None:
    """Those of this version under the other rules, or None if a rule still needs the file."""
    route, transfer = attempt.route, attempt.transfer
    if not route.selection.neighbours or is_rescued(attempt):
        return []
    agreeing = []
    for other, their_path in route.selection.other_takers(transfer.source):
        theirs = _same_version(attempt, other, their_path)
        if not attempt.is_set_aside and (objection := _objection(attempt, other, theirs)):
            if not transfer.finished_at:
                route.log.info("kept", id=transfer.id, file=transfer.path, cause=objection)
            attempt.kept_for = objection if other.rule.removes_source else ""
            return None
        agreeing += [theirs.id] if theirs else []
    return agreeing


def _same_version(attempt: Attempt, other: Selection, their_path: str) -> Transfer | None:
    route, ours = attempt.route, attempt.transfer
    key = their_path if ours.key == ours.source else ours.key
    theirs = route.journal.transfers.latest(route.engine.rule_ids[other.name], key)
    is_same = theirs and (theirs.stamp == ours.stamp or (ours.md5 and theirs.md5 == ours.md5))
    return theirs if is_same else None


def _objection(attempt: Attempt, other: Selection, theirs: Transfer | None) -> str:
    route = attempt.route
    first_scan = route.journal.rules.get(route.engine.rule_ids[other.name]).first_scan
    if attempt.transfer.mtime < oldest_wanted(other.rule, route.now(), first_scan):
        return ""
    outcome = theirs.outcome if theirs else None
    if not other.rule.removes_source and outcome != "quarantined":
        return f"the rule {other.name} keeps its sources"
    return "" if outcome in _DONE_WITH else f"the rule {other.name} has not delivered it yet"


def _remove(attempt: Attempt, companions: SpentCompanions) -> bool:
    # An earlier attempt may have set the file aside, so this comes before any look at its name.
    try:
        _remove_version(attempt, companions)
    except SourceChanged:
        if not versions.compare(attempt):
            return attempt.successor is None
        _remove_version(attempt, companions)
    return True


def _remove_version(attempt: Attempt, companions: SpentCompanions) -> None:
    route, transfer = attempt.route, attempt.transfer
    if (route.rule.companions or route.selection.neighbours) and not is_rescued(attempt):
        companions.remove(attempt)
    with suppress(NotFound), route.pool(transfer.connection).store() as store:
        route.journal.fence(attempt.batch.token)
        store.remove_source(transfer.entry, _token(transfer))
