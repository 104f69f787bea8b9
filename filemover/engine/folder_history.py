"""Relates a rule's source to the folders that rules have used, now or before an edit."""

import os
from typing import NamedTuple

from filemover.engine.places import Place, Places
from filemover.engine.selection import Selection
from filemover.journal.folders import FolderRecord
from filemover.journal.journal import Tables
from filemover.model import Entry
from filemover.rules.location import LOCAL, Location
from filemover.rules.rulebook import Rulebook
from filemover.text import names


class SharedSource(NamedTuple):
    """A past or present `from` of any rule, which may overlap with the source of `selection`."""

    record: FolderRecord
    place: Place
    selection: Selection
    places: Places

    def our_path(self, whole: str) -> str | None:
        """Return a path of the recorded `from` as the selection spells it, if it lies there."""
        ours = self.selection
        return self._translate(
            whole, self.record.path, self.place, ours.root, ours.rule.source.root
        )

    def their_key(self, entry: Entry) -> str | None:
        """Return the key that the selection's file has under the recorded `from`, if any."""
        if entry.key != entry.path:
            return entry.key
        root, place = self.selection.rule.source.root, self.selection.root
        return self._translate(entry.path, root, place, self.place, self.record.path)

    def _translate(
        self, whole: str, root: str, place: Place, new_place: Place, new_root: str
    ) -> str | None:
        tail = names.below(root, whole)
        if tail is not None:
            file = Place(new_place.address, names.join(place.path, tail))
            tail = self.places.below(new_place, file)
        return None if tail is None else names.join(new_root, tail)


class FolderHistory:
    def __init__(self, rulebook: Rulebook, places: Places, tables: Tables) -> None:
        self._connections = rulebook.connections
        self._places = places
        self._tables = tables
        self._count = 0
        self._known: list[tuple[FolderRecord, Place]] = []

    def refresh(self) -> int:
        """Load new folder records, and return a number that changes whenever there are any."""
        if (count := self._tables.folders.count()) > self._count:
            # The records come last, so that no thread holds them while it waits for the journal.
            homes, records = self._tables.rules.homes(), self._tables.folders.all()
            host = self._tables.host
            # The same path on another host's own disk is another folder.
            known = [
                (each, self._place(each))
                for each in records
                if homes.get(each.rule, host.name) == host.name
                or not host.owns(each.connection, each.path)
            ]
            if count > self._count:  # Another thread may have loaded later records meanwhile.
                self._known, self._count = known, count
        return count

    def _place(self, record: FolderRecord) -> Place:
        if record.connection == LOCAL:
            # A symbolic link may have changed since, while the files are still at its old target.
            return Place("", record.real_path or os.path.realpath(record.path))
        if record.connection in self._connections:
            return self._places.of(Location(record.connection, record.path))
        return Place(record.address or record.connection, record.real_path)

    def sources(self) -> list[tuple[FolderRecord, Place]]:
        return [(record, place) for record, place in self._known if record.role == "source"]

    def shared_sources(self, selection: Selection) -> list[SharedSource]:
        root = selection.root
        is_absolute = root.path.startswith("/")
        # Each rule goes through all folders, so a quick comparison comes first.
        return [
            SharedSource(record, place, selection, self._places)
            for record, place in self._known
            if place.path.startswith(root.path)
            or root.path.startswith(place.path)
            or place.path.startswith("/") != is_absolute
            if record.role == "source" and place.address == root.address
            if self._places.may_overlap(place, root)
        ]

    def former_paths(self, rule_id: int, selection: Selection) -> list[str]:
        """Return the subfolders that hold any rule's archived files, or this rule's outputs."""
        root = selection.root
        return [
            names.join(selection.rule.source.root, tail)
            for record, place in self._known
            if record.role in ("archive", "quarantine")
            or (record.role, record.rule) == ("output", rule_id)
            if place.address == root.address and (tail := names.below(root.path, place.path))
        ]
