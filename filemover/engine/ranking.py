"""The order in which `keep_last` gives up a target's files."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush
from typing import Any

from filemover.core.variables import Variables, encode
from filemover.journal.kept import Retained
from filemover.text import names


@dataclass(slots=True, eq=False)
class _Version:
    """One date and path of a source. A version that was sent again has several transfers."""

    first_transfer: int
    scan: int
    transfers: list[int] = field(default_factory=list)
    """Those whose files have not been replaced."""
    places: int = 2
    """In how many of the two orders it is among the last."""


@dataclass(slots=True)
class _Subfolder:
    scans: dict[float, int] = field(default_factory=dict)
    """Each scan's first transfer, by `found_at`. Ids give the order, as a clock can be set back."""
    versions: dict[tuple[float, str], _Version] = field(default_factory=dict)
    by_date: list[tuple[Any, ...]] = field(default_factory=list)
    by_arrival: list[tuple[Any, ...]] = field(default_factory=list)
    latest: Retained | None = None
    last_found: float = 0.0
    spared: set[int] = field(default_factory=set)


class Ranking:
    """Holds the last files of each source subfolder, by date and by arrival, in two heaps.

    A file that drops out of both is surplus, and further files cannot bring it back. Files that
    were found with other `--set` values count separately, as they may be another customer's.
    So do defective files, which must not take the place of sound ones.
    """

    def __init__(self, count: int, files: list[Retained], variables: Variables) -> None:
        """Rank the files, which must be in the order of their ids."""
        self._count = count
        self.files: dict[int, Retained] = {}
        self._values_in = cache(lambda stored: encode(variables.values_in(stored)))
        self._subfolders: dict[tuple[str, str, bool], _Subfolder] = defaultdict(_Subfolder)
        self._young_surplus: list[tuple[float, int]] = []
        self._surplus: set[int] = set()
        self._anchors: set[int] = set()
        """The transfers whose removal could change the order of the others."""
        for each in files:
            self._add(each)

    def update(self, transfer: int, file: Retained | None) -> bool:
        """Take a transfer's present record. Return False if all must now be ranked anew."""
        known = self.files.get(transfer)
        if known and transfer in self._subfolder_of(known).spared:
            self._subfolder_of(known).spared.remove(transfer)
            self._surplus.add(transfer)
        if file == known:
            return True
        if file:
            return not known and self._add(file)
        if transfer not in self._surplus or transfer in self._anchors:
            return False
        self._surplus.remove(transfer)
        del self.files[transfer]
        return True

    def surplus(self, delivered_before: float) -> list[Retained]:
        while self._young_surplus and self._young_surplus[0][0] < delivered_before:
            self._surplus.add(heappop(self._young_surplus)[1])
        files = (self.files[each] for each in sorted(self._surplus))
        return [each for each in files if each.first_delivered_at < delivered_before]

    def is_followed(self, file: Retained) -> bool:
        """Return True if another file of its subfolder was found after this one was delivered."""
        return file.last_delivered_at < self._subfolder_of(file).last_found

    def spare(self, file: Retained) -> None:
        """Leave a file out of `surplus` until it is updated, or its subfolder has an arrival."""
        self._surplus.remove(file.transfer)
        self._subfolder_of(file).spared.add(file.transfer)

    def _subfolder_of(self, file: Retained) -> _Subfolder:
        values, folder = self._values_in(file.variables), names.split(file.path)[0]
        return self._subfolders[values, folder, file.is_defective]

    def _add(self, file: Retained) -> bool:
        """Rank a file. Return True if it is a new version, and plainly the latest arrival."""
        self.files[file.transfer] = file
        folder = self._subfolder_of(file)
        latest, folder.latest = folder.latest, file
        is_plain = not latest or latest.transfer < file.transfer
        # Files that one scan found arrived together.
        scan = folder.scans.setdefault(file.found_at, file.transfer)
        if scan == file.transfer:
            folder.last_found = file.found_at
            self._surplus |= folder.spared
            folder.spared.clear()
        elif latest and latest.found_at != file.found_at:
            is_plain = False
            self._anchors.add(scan)
        version = folder.versions.setdefault((file.mtime, file.path), _Version(file.transfer, scan))
        if version.first_transfer != file.transfer:
            is_plain = False
            self._anchors.update((version.first_transfer, file.transfer))
        if not file.is_current:
            self._anchors.add(file.transfer)
        if file.is_current and version.places:
            version.transfers.append(file.transfer)
            if len(version.transfers) == 1:
                self._enter(folder.by_date, (file.mtime, file.path, version))
                self._enter(folder.by_arrival, (version.scan, file.mtime, file.path, version))
        else:
            self._give_up(file.transfer)
        return is_plain

    def _enter(self, last: list[tuple[Any, ...]], entry: tuple[Any, ...]) -> None:
        heappush(last, entry)
        if len(last) > self._count:
            version = heappop(last)[-1]
            version.places -= 1
            for transfer in () if version.places else version.transfers:
                self._give_up(transfer)

    def _give_up(self, transfer: int) -> None:
        heappush(self._young_surplus, (self.files[transfer].first_delivered_at, transfer))
