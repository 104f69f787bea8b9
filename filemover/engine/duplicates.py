"""Counts the delivered files that an edit of the rules would send again."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from filemover.core.transfer import Transfer
from filemover.engine.folder_history import FolderHistory, SharedSource
from filemover.engine.placement import identities
from filemover.engine.places import Places
from filemover.engine.registration import describe_destinations, describe_source
from filemover.engine.selection import Selection
from filemover.journal.folders import FolderRecord
from filemover.journal.journal import Tables
from filemover.rules.location import format_location
from filemover.rules.rulebook import Rulebook
from filemover.text import names

_REMEDY = (
    "to give up on all files that are there now, new ones too, "
    "run filemover skip --rule {} --all before its next run"
)


class Duplicates(NamedTuple):
    rule: str
    files: int
    cause: str
    remedy: str


class DuplicateFinder:
    """Checks each rule that has not yet scanned with its present `from` and `match`."""

    def __init__(
        self,
        rulebook: Rulebook,
        places: Places,
        selections: Mapping[str, Selection],
        tables: Tables,
    ) -> None:
        self._places = places
        self._selections = selections
        self._tables = tables
        self._history = FolderHistory(rulebook, places, tables)
        self._history.refresh()
        records = tables.rules.recognise(identities(rulebook, tables.host))
        self._ids = {name: record.id for name, record in records.items()}
        self._scanned = {
            _source_key(describe_source(number, selections[name]))
            for name, number in self._ids.items()
        }

    def find(self) -> Iterator[Duplicates]:
        known = {(_source_key(record), record.selector) for record, _ in self._history.sources()}
        for name, selection in self._selections.items():
            source = describe_source(self._ids.get(name, 0), selection)
            if selection.rule.enabled and (_source_key(source), source.selector) not in known:
                yield from self._for_rule(selection, source)

    def _for_rule(self, selection: Selection, source: FolderRecord) -> Iterator[Duplicates]:
        ours = describe_destinations(selection.rule, self._places)
        sources = self._history.sources()
        has_moved = _source_key(source) not in {_source_key(each) for each, _ in sources}
        for record, place in sources:
            is_shared, is_own = place.overlaps(selection.root), record.rule == source.rule
            if is_own and (is_shared or selection.rule.selects_by_variable):
                continue
            if not (is_shared or (has_moved and _source_key(record) not in self._scanned)):
                continue
            theirs = self._tables.destinations.of(record.rule)
            if is_shared:
                new = [it.location for it in ours if not any(map(it.makes_same_files, theirs))]
                new += ["its commands"] * (source.commands not in ("- -", record.commands))
                shared = SharedSource(record, place, selection, self._places)
                files = self._count_taken(shared, source) if new else 0
                may_be_held = any(it.is_at(each) for it in ours for each in theirs)
                consequence = f"would go to {', '.join(new)}" + ", or be held" * may_be_held
            elif is_own or any(it.is_at(each) for it in ours for each in theirs):
                files = sum(1 for _ in self._left_in_source(record))
                consequence = f"would go again, if they are in {selection.rule.source} too"
            else:
                continue
            if files:
                folder, plural = format_location(record.connection, record.path), "s" * (files > 1)
                cause = f"{files} file{plural} that went from {folder} before {consequence}"
                yield Duplicates(selection.name, files, cause, _REMEDY.format(selection.name))

    def _left_in_source(self, record: FolderRecord) -> Iterator[Transfer]:
        for transfer in self._tables.transfers.with_kept_sources(record.rule):
            is_there = names.below(record.path, transfer.source) is not None
            if is_there and transfer.connection == record.connection:
                yield transfer

    def _count_taken(self, shared: SharedSource, source: FolderRecord) -> int:
        count = 0
        for transfer in self._left_in_source(shared.record):
            path = shared.our_path(transfer.source)
            if path and shared.selection.could_take(path):
                key = path if transfer.key == transfer.source else transfer.key
                count += self._tables.transfers.latest(source.rule, key) is None
        return count


def _source_key(record: FolderRecord) -> tuple[int, str, str]:
    return record.rule, record.connection, record.path
