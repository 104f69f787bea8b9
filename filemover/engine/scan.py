"""Compares what is in a source with the journal, and records what is new or changed."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from filemover import names
from filemover.engine import mounts
from filemover.engine.listing import Listing, ready_at
from filemover.engine.route import Route
from filemover.errors import MoverError, Stopping
from filemover.journal.records import Sighting
from filemover.model import Entry
from filemover.rules.schedule import Interval

_CHUNK = 500
_NOTE_SCAN_EVERY = 300.0


class Scanner:
    def __init__(self, route: Route, on_new_files: Callable[[], None] = lambda: None) -> None:
        """`on_new_files` is called whenever a whole chunk of a listing was new."""
        self._route = route
        self._on_new_files = on_new_files
        self._journal = route.journal

    def _listing(self) -> Listing:
        route = self._route
        record = self._journal.rules.get(route.id)
        if record.first_scan is None:
            with self._journal.commit():
                self._journal.rules.note_first_scan(route.id, time.time())
            record = self._journal.rules.get(route.id)
        self._last_scan = record.last_scan
        last_scan = None if route.engine.fixed_now else record.last_scan
        return Listing(route.selection, route.now(), record.first_scan, last_scan)

    def scan(self, *, again_up_to: int = 0) -> None:
        """Look at every file. Those that are done under an id up to that one count as new."""
        route, started = self._route, time.time()
        mounts.require(route, route.rule.source)
        listing = self._listing()
        found: list[tuple[Entry, str]] = []
        with route.source.source() as source:
            files = listing.walk(source)
            try:
                while True:
                    # `extend` keeps what was listed before an error.
                    found.extend(islice(files, _CHUNK))
                    if len(found) < _CHUNK:
                        break
                    self._record(found, started, again_up_to=again_up_to)
                    found.clear()
                    if route.engine.stopping.is_set():
                        raise Stopping("stopping")
            finally:
                self._record(found, started, again_up_to=again_up_to)
        self._revisit_held()
        self._note_scan(started)

    def look(self, hints: Mapping[str, bool]) -> dict[str, bool]:
        """Look at the paths that events have named; True means renamed into place.

        Gives back those that a worker is busy with, which need another look later.
        """
        route = self._route
        listing = self._listing()
        found = []
        with route.source.source() as source:
            for whole in hints:
                with suppress(MoverError):  # The next scan reports it.
                    if (entry := source.stat(whole)) and (path := listing.path_of(entry)):
                        found.append((entry, path))
        busy, now = [], time.time()
        for start in range(0, len(found), _CHUNK):
            busy += self._record(found[start : start + _CHUNK], now, renamed=hints)
        if companions := list(filter(route.selection.is_companion, hints)):
            if self._journal.claims.any_open(route.id):
                busy += companions
            self._revisit_held(companions)
        return {whole: hints[whole] for whole in busy}

    def _record(
        self,
        found: Iterable[tuple[Entry, str]],
        found_at: float,
        *,
        again_up_to: int = 0,
        renamed: Mapping[str, bool] = {},
    ) -> list[str]:
        route, transfers, now = self._route, self._journal.transfers, time.time()
        keys = [entry.key for entry, _ in found]
        known = transfers.known(route.id, keys) if keys else {}
        new, changed, moved, repeated, busy = [], [], [], [], []
        for entry, path in found:
            last = known.get(entry.key)
            if last and last.id <= again_up_to and last.state == "done":
                repeated.append(last.id)
                last = None
            in_place = entry.writers_visible and renamed.get(entry.path)
            if last and last.source and last.source != names.to_bytes(entry.path):
                moved.append((entry.path, path, last.id))
            elif last and last.seen == entry.stamp and not (in_place and last.state == "waiting"):
                continue
            due = now if in_place else ready_at(route.rule, route.source.traits, entry, now)
            if not last:
                new.append(Sighting(entry, path, due))
            elif last.claim:
                busy.append(entry.path)
            else:
                changed.append((entry.stamp, due, last.id))
        if new or changed:
            with self._journal.commit(durable=False):
                transfers.retire(repeated)
                transfers.add(route.id, route.source.name, new, found_at)
                transfers.follow(moved)
                transfers.look_again(changed)
        if len(new) == _CHUNK:
            self._on_new_files()
        return busy

    def _revisit_held(self, companions: Sequence[str] = ()) -> None:
        """Wake those that wait for a marker, and failed ones whose file has been taken away.

        Given `companions` that have just arrived, it wakes only files that they may belong to.
        """
        route, now = self._route, time.time()
        are_own = all(each.is_named_for_file for each in route.rule.companions)
        arrived = "/".join(names.split(each)[1] for each in companions) if are_own else ""
        changes = []
        for transfer in self._journal.transfers.held(route.id):
            if arrived and names.split_extension(names.split(transfer.source)[1])[0] not in arrived:
                continue
            if transfer.state == "waiting":
                changes.append((transfer.seen, now, transfer.id))
            elif transfer.seen:
                with suppress(MoverError), route.pool(transfer.connection).source() as source:
                    if source.stat(transfer.source, transfer.key) is None:
                        changes.append(("", now, transfer.id))
        if changes:
            with self._journal.commit(durable=False):
                self._journal.transfers.look_again(changes)

    def _note_scan(self, started: float) -> None:
        route = self._route
        # Hundreds of idle rules should not keep the disk busy with a time that nothing needs.
        matters = route.rule.date_fields or not isinstance(route.rule.schedule, Interval)
        stale = started - (self._last_scan or 0) > _NOTE_SCAN_EVERY
        if (matters or stale) and not route.engine.fixed_now:
            with self._journal.commit(durable=False):
                self._journal.rules.note_scan(route.id, started)
