"""Removes the marker and checksum files of sources that are about to go.

They go first, since one that was left behind would vouch for the next file of that name.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from filemover import names
from filemover.engine.journey.attempt import Attempt
from filemover.engine.route import Route
from filemover.engine.selection import Selection
from filemover.errors import NotFound, SourceChanged
from filemover.model import Entry
from filemover.templates import Template, Values


class SpentCompanions:
    """For one batch, which lists a folder at most once."""

    def __init__(self, route: Route, attempts: Sequence[Attempt]) -> None:
        self._route = route
        self._attempts = attempts
        self._needed: dict[str, set[str]] = {}

    def remove(self, attempt: Attempt) -> None:
        for template, path in self._of(attempt):
            if template.uses("name", "source.name") or path not in self._still_needed(attempt):
                _remove(attempt, path)

    def _of(self, attempt: Attempt) -> Iterator[tuple[Template, str]]:
        transfer, selection = attempt.transfer, self._route.selection
        for taker in (selection, *(other for other, _ in selection.other_takers(transfer.source))):
            for template in taker.rule.companions:
                # A list of checksums may name files that have yet to arrive.
                if template == taker.rule.wait_for or template.is_named_for_file:
                    yield template, _path(attempt, taker, template, transfer.entry)

    def _still_needed(self, attempt: Attempt) -> set[str]:
        """The batch's companions that another file in the folder, under any rule, waits for."""
        folder = names.split(attempt.transfer.source)[0]
        if folder not in self._needed:
            spent = {path for each in self._attempts for _, path in self._of(each)}
            needed: set[str] = set()
            for taker, spelling, entry in self._files_in(attempt, folder):
                paths = {_path(attempt, taker, each, entry) for each in taker.rule.companions}
                if (paths & spent) - needed and not self._is_past_waiting(taker, spelling, entry):
                    needed |= paths
            self._needed[folder] = needed
        return self._needed[folder]

    def _files_in(self, attempt: Attempt, folder: str) -> Iterator[tuple[Selection, str, Entry]]:
        """Each with a rule that gets it, and that rule's spelling of its path."""
        selection = self._route.selection
        with attempt.content.pool.source() as source, suppress(NotFound):
            for entry in source.list(folder, False):
                if isinstance(entry, Entry):
                    if selection.could_take(entry.path):
                        yield selection, entry.path, entry
                    for taker, spelling in selection.other_takers(entry.path):
                        yield taker, spelling, entry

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
