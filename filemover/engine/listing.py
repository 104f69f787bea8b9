"""Walks a rule's source, and says when each file in it will be ready."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from filemover.backends.base import Source, Traits
from filemover.engine.selection import Selection
from filemover.errors import LoginRefused, MoverError, NeedsOperator, NotFound, Unreachable
from filemover.model import Entry, Subfolder
from filemover.rules.rule import Rule
from filemover.text import names
from filemover.text.templates import Values, time_step

QUIET_SECONDS = 900.0
"""How long a file whose writers cannot be seen must be left alone before it is removed."""

_MAX_CLOCK_ERROR = 13 * 3600.0
_MAX_DATES = 50_000


def ready_at(rule: Rule, traits: Traits, entry: Entry, now: float) -> float:
    """Return when a file that is first seen `now` will have settled, if it stays unchanged."""
    changed_at = now if entry.changed_at is None else min(entry.changed_at, now)
    if not traits.file_system:
        return max(changed_at + (rule.settle or 0), now)
    return changed_at + rule.settle_time(entry.writers_visible)


def quiet_at(traits: Traits, entry: Entry, now: float, written_after: float | None) -> float | None:
    """Return when a file that is first seen like this `now` may be removed. None is at once.

    An upload can stall for longer than `settle`, and a native document's time can lag.
    `written_after` is when it was last seen to be absent or different, if ever.
    """
    if entry.writers_visible or not (traits.file_system or entry.size is None):
        return None
    written = min(entry.mtime, now)
    if written_after and now - written < _MAX_CLOCK_ERROR:
        # The server's clock may be behind. A time that is older still was set by the uploader.
        written = now if traits.local_times else max(written, min(written_after, now))
    return written + QUIET_SECONDS


def oldest_wanted(rule: Rule, now: datetime, first_scan: float | None) -> float:
    if isinstance(rule.since, datetime):
        return rule.since.replace(tzinfo=rule.since.tzinfo or now.tzinfo).timestamp()
    if rule.since is None:
        return float("-inf")
    return (first_scan or time.time()) - rule.since


def _dates(rule: Rule, now: datetime, last_scan: float | None) -> list[datetime]:
    """Return one time for each value that the rule's date fields have had since its last scan."""
    fields = rule.date_fields
    if not fields or last_scan is None:
        return [now]
    step = 60 if any(time_step(field.format) for field in fields) else 900
    seconds = range(int(now.timestamp()), int(last_scan), -step)[:_MAX_DATES]
    moments = [datetime.fromtimestamp(each, now.tzinfo) for each in (last_scan, *seconds)]
    readings = {tuple(field.fill(Values(each)) for field in fields): each for each in moments}
    return [*readings.values(), now]


def files_in(source: Source, folder: str) -> list[Entry]:
    """Return all files right in a folder, whichever rule takes them."""
    with suppress(NotFound):
        return [each for each in source.list(folder, False) if isinstance(each, Entry)]
    return []


def _in_turn(
    source: Source, folders: list[str]
) -> Iterator[tuple[str, Iterable[Entry | Subfolder] | None]]:
    """Take the folders off a stack that may grow, each with its listing if that is at hand."""
    while folders:
        taken = [folders.pop() for _ in range(min(len(folders), source.folders_at_once))]
        listings = source.list_together(taken) if len(taken) > 1 else {}
        for folder in taken:
            yield folder, listings.get(folder)


class Listing:
    """The files that a rule wants, as of one moment."""

    def __init__(
        self, selection: Selection, now: datetime, first_scan: float | None, last_scan: float | None
    ) -> None:
        self._selection = selection
        self._rule = rule = selection.rule
        self._now = now
        self._true_time = time.time()
        """A file's age goes by the clock, or `--now` would have young files deleted."""
        dates = _dates(rule, now, last_scan)
        self._folders = sorted({rule.source.folder(Values(each)) for each in dates})
        self._match = selection.matcher(dates)
        self._oldest = oldest_wanted(rule, now, first_scan)

    def walk(self, source: Source) -> Iterator[tuple[Entry, str]]:
        """Yield each wanted file with its relative path. Raise a folder's error only at the end."""
        problem: MoverError | None = None
        for top in self._folders:
            folders = [top]
            for folder, listed in _in_turn(source, folders):
                try:
                    if listed is None:
                        listed = source.list(folder, self._rule.recursive)
                    yield from self._select(listed, top, folders)
                except (Unreachable, LoginRefused):
                    raise
                except NotFound as error:
                    problem = problem or (self._missing(source, error) if folder == top else None)
                except MoverError as error:
                    is_refused = isinstance(error, NeedsOperator)
                    if is_refused and self._selection.names_in_exclude(folder):
                        continue
                    if folder == top and os.path.isfile(top) and not self._selection.root.address:
                        error.remedy = "name its folder in 'from', and the file in 'match'"
                    problem = problem or error
        if problem:
            raise problem

    def _select(
        self, listed: Iterable[Entry | Subfolder], top: str, subfolders: list[str]
    ) -> Iterator[tuple[Entry, str]]:
        for found in listed:
            if isinstance(found, Subfolder):
                if self._selection.enters(found.path):
                    subfolders.append(found.path)
            elif path := self._wanted(found, top):
                yield found, path

    def _missing(self, source: Source, error: NotFound) -> MoverError | None:
        location = self._rule.source
        if location.rest:
            # Today's folder may not exist yet, but its fixed parent must.
            if not self._selection.root.address:
                next(iter(source.list(location.root, False)), None)
            return None
        return NotFound(error.cause, error.remedy or "make the folder, or correct 'from'")

    def path_of(self, entry: Entry) -> str | None:
        """Return the relative path of a file that an event has named, or None if it is unwanted."""
        return next(filter(None, (self._wanted(entry, top) for top in self._folders)), None)

    def _wanted(self, entry: Entry, top: str) -> str | None:
        path = names.below(top, entry.path)
        if path is None or entry.mtime < self._oldest:
            return None
        path = path or names.split(entry.path)[1]  # An HTTP source names its one file.
        if self._rule.has_limits and not self._selection.is_within_limits(
            path, entry.size, entry.mtime, self._true_time
        ):
            return None
        return path if self._selection.takes(entry.path, path, self._match, self._now) else None
