"""Decides whether a rule that only deletes old files may delete one. Other rules come first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Protocol

from filemover.core.transfer import SAFE_TO_REMOVE, Transfer
from filemover.engine.folder_history import SharedSource
from filemover.engine.listing import oldest_wanted
from filemover.engine.selection import Selection
from filemover.engine.sidecar_paths import sidecar_path
from filemover.journal.journal import Tables
from filemover.model import Entry
from filemover.text import names

_UNFINISHED = "another rule has not finished with it ({})"


class Elsewhere(Protocol):
    """The rules of a server's other users. `other_accounts.OtherLogins` explains each method."""

    def takers(self, entry: Entry) -> list[tuple[Selection, str]]: ...
    def sidecar_readers(self, entry: Entry) -> Iterator[tuple[Selection, str]]: ...
    def transfers(self, entry: Entry) -> Iterator[Transfer]: ...


class OtherRules:
    """What the other rules, disabled and deleted ones too, have yet to do in a rule's source."""

    def __init__(
        self,
        selection: Selection,
        tables: Tables | None,
        rule_ids: Mapping[str, int],
        shared_sources: list[SharedSource],
        now: datetime,
        files_in: Callable[[str], list[Entry]],
    ) -> None:
        self._selection = selection
        self._tables = tables
        self._rule_ids = rule_ids
        self._now = now
        self._files_in = files_in
        deleting = {rule_ids.get(name) for name in selection.deleting_rules}
        self._sources = [each for each in shared_sources if each.record.rule not in deleting]
        self._awaited_in = lru_cache(maxsize=4)(self._awaited_sidecars)

    def objection(self, entry: Entry, elsewhere: Elsewhere | None = None) -> str:
        """Return why the file must stay, or ''."""
        if cause := self.need_as_data(entry, elsewhere.takers(entry) if elsewhere else ()):
            return cause
        if elsewhere:
            for theirs in (each for each in elsewhere.transfers(entry) if each.state != "done"):
                return _UNFINISHED.format(theirs.id)
            if cause := self.need_as_sidecar(entry, elsewhere):
                return cause
        _, *readers = self._selection.readers(entry.path)
        is_sidecar = any(it.is_sidecar(path) and not it.is_own(path) for it, path in readers)
        return (
            self._awaited_in(names.split(entry.path)[0]).get(entry.path, "") if is_sidecar else ""
        )

    def need_as_sidecar(self, entry: Entry, elsewhere: Elsewhere) -> str:
        """Return which file waits for this one under another user's rule, or ''."""
        folder = names.split(entry.path)[0]
        for other, path in elsewhere.sidecar_readers(entry):
            if cause := self._awaited_in(folder, other, names.split(path)[0]).get(entry.path):
                return cause
        return ""

    def need_as_data(self, entry: Entry, elsewhere: Sequence[tuple[Selection, str]] = ()) -> str:
        """Return which rule has yet to deliver the file, or ''. This sends no request."""
        for other, path in (*self._selection.other_takers(entry.path), *elsewhere):
            if self._is_owed(other, path, entry):
                return f"the rule {other.name} has not delivered it yet"
        for theirs in self.transfers(entry):
            resends = self._tables.transfers.resends_of(theirs.id) if self._tables else ()
            for unfinished in (each for each in (theirs, *resends) if each.state != "done"):
                return _UNFINISHED.format(unfinished.id)
        return ""

    def transfers(self, entry: Entry) -> Iterator[Transfer]:
        """Yield each rule's latest transfer of a file with this path."""
        for shared in self._sources:
            if self._tables and (key := shared.their_key(entry)):
                yield from self._tables.transfers.latest_of(shared.record.rule, [key]).values()

    def _is_owed(self, other: Selection, path: str, entry: Entry) -> bool:
        """Return True if the rule takes this version, now or once it is older, and lacks it."""
        tables, rule_id, theirs, first_scan = (
            self._tables,
            self._rule_ids.get(other.name),
            None,
            None,
        )
        if tables and rule_id:
            theirs = tables.transfers.latest(
                rule_id, path if entry.key == entry.path else entry.key
            )
            first_scan = tables.rules.get(rule_id).first_scan
        if theirs and theirs.stamp == entry.stamp:
            return theirs.outcome not in SAFE_TO_REMOVE
        is_recent = entry.mtime >= oldest_wanted(other.rule, self._now, first_scan)
        return is_recent and other.allows_size(path, entry.size)

    def _awaited_sidecars(
        self, folder: str, reader: Selection | None = None, their_folder: str = ""
    ) -> dict[str, str]:
        """Return why each marker or checksum file must stay whose file has yet to be delivered.

        With `reader`, only that rule of another user counts, which calls the folder `their_folder`.
        """
        awaited = {}
        for entry in self._files_in(folder):
            name = names.split(entry.path)[1]
            theirs = names.join(their_folder, name)
            takers = [(reader, theirs)] if reader else self._selection.other_takers(entry.path)
            for other, path in takers:
                is_taken = other.sidecars and (not reader or reader.could_take(path))
                if is_taken and self._is_owed(other, path, entry):
                    relative = names.below(other.rule.source.root, path) or name
                    for template in other.rule.sidecars:
                        sidecar = sidecar_path(other.rule, template, entry, relative, self._now)
                        awaited[sidecar] = f"{name} waits for it under the rule {other.name}"
        return awaited
