"""Compares what is in a source with the journal, and records what is new or changed."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from filemover.core.variables import ANY_VALUES
from filemover.engine import mounts, waiting
from filemover.engine.listing import Listing
from filemover.engine.registration import describe_source
from filemover.engine.rivals import Rivals
from filemover.engine.rule_context import RuleContext
from filemover.engine.scan_changes import ScanChanges
from filemover.errors import MoverError, Stopping, Unreachable
from filemover.model import Entry
from filemover.rules.schedule import Interval

_CHUNK = 500
_NOTE_SCAN_EVERY = 300.0
_ASK_AGAIN_EVERY = 300.0


class Scanner:
    def __init__(
        self, context: RuleContext, on_new_files: Callable[[], None] = lambda: None
    ) -> None:
        """Prepare to scan, and to call `on_new_files` after each full chunk of new files."""
        self._context = context
        self._on_new_files = on_new_files
        self._journal = context.journal
        self._source = describe_source(context.id, context.selection)
        self._rivals = Rivals(context)
        self._asked_at = time.time()

    def _listing(self) -> Listing:
        context = self._context
        record = self._journal.rules.get(context.id)
        if record.first_scan is None:
            with self._journal.commit():
                self._journal.rules.note_first_scan(context.id, time.time())
            record = self._journal.rules.get(context.id)
        self._last_scan = record.last_scan
        context.note_folder(self._source)
        context.shared_sources()
        return context.listing(record)

    def scan(self, *, again_up_to: int = 0) -> None:
        """Record every file. A finished file counts as new if its id is at most `again_up_to`."""
        context, started = self._context, time.time()
        mounts.require(context, context.rule.source)
        listing = self._listing()
        try:
            with context.source.source() as source:
                files = self._rivals.uncontested(listing.walk(source))
                self._record_all(files, started, again_up_to)
        finally:
            if self._rivals.has_contested:
                self._record_all(self._rivals.won(), started, again_up_to)
        waiting.revisit(context)
        self._ask_again(started)
        self._note_scan(started)

    def _ask_again(self, now: float) -> None:
        """Take up removals again, since a rule that does not see a file never comes to wake it."""
        context = self._context
        if context.must_ask_again.is_set() and abs(now - self._asked_at) > _ASK_AGAIN_EVERY:
            context.must_ask_again.clear()
            self._asked_at = now
            with self._journal.commit(durable=False):
                self._journal.transfers.reconsider_removals(context.id, now)

    def _record_all(
        self, files: Iterator[tuple[Entry, str]], started: float, again_up_to: int
    ) -> None:
        found: list[tuple[Entry, str]] = []
        try:
            while True:
                # `extend` keeps what was listed before an error.
                found.extend(islice(files, _CHUNK))
                if len(found) < _CHUNK:
                    break
                self._record(found, started, again_up_to=again_up_to)
                found.clear()
                if self._context.engine.stopping.is_set():
                    raise Stopping("stopping")
        finally:
            self._record(found, started, again_up_to=again_up_to)

    def scan_paths(self, hints: Mapping[str, bool]) -> dict[str, bool]:
        """Record the paths that events have named, where True means renamed into place.

        Return the hints for files that a worker is busy with, which must be scanned again later.
        """
        context = self._context
        listing = self._listing()
        found = []
        for full_path in hints:
            try:
                # Without the key, a share would also find the file under a former spelling.
                entry = context.source.stat(full_path, full_path)
                if entry and (path := listing.path_of(entry)):
                    found.append((entry, path))
            except Unreachable:
                break  # Each further hint could cost a time-out.
            except MoverError:
                continue  # The next scan reports the error.
        found = list(self._rivals.uncontested(iter(found)))
        with suppress(Stopping):
            found.extend(self._rivals.won())
        busy, now = [], time.time()
        for start in range(0, len(found), _CHUNK):
            busy += self._record(found[start : start + _CHUNK], now, renamed=hints)
        if sidecars := list(filter(context.selection.is_sidecar, hints)):
            if self._journal.claims.any_open(context.id, ANY_VALUES):
                busy += sidecars
            waiting.wake_held(context, sidecars)
        return {full_path: hints[full_path] for full_path in busy}

    def _record(
        self,
        found: Sequence[tuple[Entry, str]],
        found_at: float,
        *,
        again_up_to: int = 0,
        renamed: Mapping[str, bool] = {},
    ) -> list[str]:
        """Record a chunk, and return the changed paths that a worker is busy with."""
        if self._context.rule.only_deletes:
            # Whether a marker is needed takes a listing, so that is left to the worker.
            others = self._context.other_rules()
            found = [each for each in found if not others.need_as_data(each[0])]
        if not (again_up_to or renamed) and self._are_finished([entry for entry, _ in found]):
            return []
        changes = ScanChanges(self._context, found_at, self._last_scan, again_up_to)
        changes.compare(found, renamed)
        changes.commit()
        if len(changes.new) == _CHUNK:
            self._on_new_files()
        return changes.busy

    def _are_finished(self, entries: list[Entry]) -> bool:
        context = self._context
        if not all(each.key == each.path for each in entries):
            return False
        transfers = self._journal.transfers
        return not entries or transfers.are_finished(context.id, context.source.name, entries)

    def _note_scan(self, started: float) -> None:
        context = self._context
        # Hundreds of idle rules should not keep the disk busy by saving a time that nothing needs.
        matters = context.rule.date_fields or not isinstance(context.rule.schedule, Interval)
        stale = started - (self._last_scan or 0) > _NOTE_SCAN_EVERY
        if (matters or stale) and not context.engine.fixed_now:
            with self._journal.commit(durable=False):
                self._journal.rules.note_scan(context.id, started)
                if context.rule.date_fields:
                    self._journal.scans.note(context.id, context.variables, started)
