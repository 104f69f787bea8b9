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
    if transfer.outcome == "quarantined":
        return True
    removes = attempt.route.rule.removes_source or is_rescued(attempt)
    return removes and transfer.outcome in _DONE_WITH


def remove_sources(batch: Batch, attempts: list[Attempt]) -> list[tuple[int, str]]:
    """Gives (rule, key) for the other rules' transfers of the files that are now gone."""
    gone: dict[Attempt, list[tuple[int, str]]] = {}
    companions = SpentCompanions(batch.route)
    for attempt in attempts:
        with attempt.doing("remove"):
            others = _agreeing_rules(attempt)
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
        return [other for others in gone.values() for other in others]
    return []


def _agreeing_rules(attempt: Attempt) -> list[tuple[int, str]] | None:
    """(rule, key) for each other rule that gets the file, or None if one still needs it."""
    route, transfer = attempt.route, attempt.transfer
    if not route.selection.neighbours or is_rescued(attempt):
        return []
    agreeing = []
    for other, their_path in route.selection.other_takers(transfer.source):
        rule_id = route.engine.rule_ids[other.name]
        key = their_path if transfer.key == transfer.source else transfer.key
        theirs = route.journal.transfers.latest(rule_id, key)
        if objection := _objection(attempt, other, rule_id, theirs):
            if not transfer.finished_at:
                route.log.info("kept", id=transfer.id, file=transfer.path, cause=objection)
            attempt.kept_for = objection if other.rule.removes_source else ""
            return None
        agreeing.append((rule_id, key))
    return agreeing


def _objection(attempt: Attempt, other: Selection, rule_id: int, theirs: Transfer | None) -> str:
    route, ours = attempt.route, attempt.transfer
    first_scan = route.journal.rules.get(rule_id).first_scan
    if ours.mtime < oldest_wanted(other.rule, route.now(), first_scan):
        return ""
    same_version = theirs and (theirs.stamp == ours.stamp or (ours.md5 and theirs.md5 == ours.md5))
    outcome = theirs.outcome if theirs and same_version else None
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
        store.remove_source(transfer.entry, f"{transfer.id}-{int(transfer.found_at)}")
