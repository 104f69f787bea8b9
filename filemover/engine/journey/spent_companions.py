"""Removes the marker and checksum files of sources that are about to go.

They go first, since one that was left behind would vouch for the next file of that name.
"""

from collections import defaultdict
from contextlib import suppress

from filemover import names
from filemover.engine.journey.attempt import Attempt
from filemover.engine.route import Route
from filemover.engine.selection import Selection
from filemover.errors import NotFound, SourceChanged
from filemover.model import Entry
from filemover.templates import Template, Values

_OWN_NAME = ("name", "source.name")
Waiter = tuple[Selection, str, Entry]
"""A rule, its spelling of a file's path, and that file."""


class SpentCompanions:
    """For one batch, which lists a folder at most once."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._waiters: dict[str, dict[str, list[Waiter]]] = {}
        self._still_needed: set[str] = set()

    def remove(self, attempt: Attempt) -> None:
        transfer, selection = attempt.transfer, self._route.selection
        takers = [selection, *(other for other, _ in selection.other_takers(transfer.source))]
        for taker in takers:
            for template in taker.rule.companions:
                # A list of checksums may name files that have yet to arrive.
                is_list = not template.uses(*_OWN_NAME, "stem", "source.stem")
                if template == taker.rule.wait_for or not is_list:
                    path = _path(attempt, taker, template, transfer.entry)
                    if template.uses(*_OWN_NAME) or not self._is_needed(attempt, path):
                        _remove(attempt, path)

    def _is_needed(self, attempt: Attempt, path: str) -> bool:
        """Whether another file in the folder, under any rule, still waits for it."""
        folder = names.split(attempt.transfer.source)[0]
        if folder not in self._waiters:
            self._waiters[folder] = self._list_waiters(attempt, folder)
        waiters = self._waiters[folder].pop(path, [])
        if not all(self._is_past_waiting(*waiter) for waiter in waiters):
            self._still_needed.add(path)
        return path in self._still_needed

    def _list_waiters(self, attempt: Attempt, folder: str) -> dict[str, list[Waiter]]:
        selection, waiters = self._route.selection, defaultdict(list)
        with attempt.content.pool.source() as source, suppress(NotFound):
            for entry in source.list(folder, False):
                if not isinstance(entry, Entry):
                    continue
                own = [(selection, entry.path)] if selection.could_take(entry.path) else []
                for taker, spelling in (*own, *selection.other_takers(entry.path)):
                    for template in taker.rule.companions:
                        path = _path(attempt, taker, template, entry)
                        waiters[path].append((taker, spelling, entry))
        return waiters

    def _is_past_waiting(self, taker: Selection, spelling: str, entry: Entry) -> bool:
        route = self._route
        key = spelling if entry.key == entry.path else entry.key
        transfer = route.journal.transfers.latest(route.engine.rule_ids[taker.name], key)
        return bool(transfer and transfer.outcome and transfer.stamp == entry.stamp)


def _path(attempt: Attempt, taker: Selection, template: Template, file: Entry) -> str:
    folder, name = names.split(file.path)
    path = names.join(names.split(attempt.transfer.path)[0], name)
    now = attempt.values(attempt.item).now
    values = Values(now, path, path, file.mtime, taker.rule.groups(path))
    return names.join(folder, names.confined(template.render(values)))


def _remove(attempt: Attempt, path: str) -> None:
    transfer = attempt.transfer
    with attempt.content.pool.store() as store:
        if not (companion := store.stat(path)):
            return
        # A marker follows its file. If the file is still ours after this look, so is the marker.
        source = store.stat(transfer.source, transfer.key)
        if source is None or source.stamp == transfer.stamp:
            with suppress(NotFound, SourceChanged):
                attempt.route.journal.fence(attempt.batch.token)
                store.delete(companion)
