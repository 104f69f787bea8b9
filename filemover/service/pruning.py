"""`keep_history`: deletes old transfers, but none that a scan, retention or `expect` needs."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from filemover.backends.base import Source
from filemover.core.transfer import Transfer
from filemover.engine import mounts
from filemover.engine.listing import Listing
from filemover.engine.output_names import may_replace_each_other
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, NameTaken, NotFound, Stopping
from filemover.journal.aging import Aging, Expiry
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.journal.totals import (
    DAY,
    HOUR,
    KEPT_DAYS,
    KEPT_HOURS,
    Totals,
    day_number,
    hour_number,
)
from filemover.rules.settings import Settings
from filemover.service import deadlines
from filemover.text import names

# A share that is being restored shows some of its files and not yet the others.
_LONG_GONE = 7 * DAY
_PAGE = 200
_PAUSE_SECONDS = 0.002


def prune_history(contexts: Iterable[RuleContext]) -> None:
    """Prune each rule's history, at most daily. A failure is only logged, as it does no harm."""
    for number, context in enumerate(contexts):
        try:
            if not number:
                _prune_audit_and_totals(context.journal, context.engine.rulebook.settings)
            _Pruning(context).run_if_due()
        except Stopping:
            return
        except JournalError as error:
            context.log.warning("history_kept", cause=error.cause, remedy=error.remedy)


def _prune_audit_and_totals(journal: Journal, settings: Settings) -> None:
    """Prune what outlasts the transfers. It is read first, so that an idle pass writes nothing."""
    now, totals = time.time(), Totals(journal.database)
    if journal.events.has_actions(before := now - settings.keep_audit):
        with journal.commit(durable=False):
            journal.events.prune_actions(before)
    today = day_number(now, settings.timezone)
    for seconds, first in ((HOUR, hour_number(now) - KEPT_HOURS), (DAY, today - KEPT_DAYS)):
        if totals.any_before(seconds, first):
            with journal.commit(durable=False):
                totals.prune(seconds, first)


class _Pruning:
    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._aging = Aging(context.journal.database)
        self._now = time.time()
        self._keep = context.engine.rulebook.settings.keep_history
        plain = [each.id for each in context.targets.values() if not each.options.prunes]
        has_retention = len(plain) < len(context.targets)
        before = min(self._now - self._keep, deadlines.counts_from(context, self._now))
        self._expiry = Expiry(context.id, before, plain if has_retention else None)

    def run_if_due(self) -> None:
        context = self._context
        if context.restrictions.on_source(self._now):
            return
        if not self._aging.is_due(self._expiry, self._now - min(self._keep, DAY)):
            return
        # Otherwise only the versions of one file share a name, and the next supersedes the last.
        rule = context.rule
        shares_names = rule.source.rest or any(may_replace_each_other(rule, it) for it in rule.to)
        first = self._aging.first_undelivered(context.id, only_served_once=not shares_names)
        self._expiry = self._expiry._replace(first_undelivered=first)
        old = self._aging.old(self._expiry)
        sources = _SourceChecker(context, old)
        forgotten = 0
        for start in range(0, len(old), _PAGE):
            if context.engine.stopping.wait(_PAUSE_SECONDS):
                raise Stopping("stopping")
            forgotten += self._prune(old[start : start + _PAGE].tolist(), sources)
        with context.journal.commit(durable=False):
            self._aging.note_pruning(context.id, self._now)
            context.journal.events.prune_failures(context.id, self._now - self._keep)
        if forgotten:
            context.log.info("history_pruned", transfers=forgotten)

    def _prune(self, page: list[int], sources: "_SourceChecker") -> int:
        aging, journal = self._aging, self._context.journal
        unneeded = aging.unneeded(self._expiry, page)
        absent = {each.id for each in unneeded if each.is_latest and sources.is_gone(each)}
        since = aging.absent_since(page)
        limit = self._now - min(self._keep, _LONG_GONE)
        long_gone = {each for each in absent if since.get(each, self._now) < limit}
        removable = [each.id for each in unneeded if not each.is_latest or each.id in long_gone]
        if not (removable or absent or since):
            return 0
        with journal.commit(durable=False):
            # A scan or an operator may have reopened a transfer since the first query.
            removable = [each.id for each in aging.unneeded(self._expiry, removable)]
            journal.transfers.delete(removable)
            aging.note_absent(list(absent), self._now)
            aging.forget_absence([*removable, *(since.keys() - absent)])
        return len(removable)


class _SourceChecker:
    """A check that a source file is surely gone. After any failure, no file counts as gone."""

    def __init__(self, context: RuleContext, ids: Sequence[int]) -> None:
        self._context = context
        self._ids = ids
        self._can_check = context.rule.enabled
        self._is_populated = lru_cache(maxsize=1024)(self._has_entries)

    def is_gone(self, transfer: Transfer) -> bool:
        context = self._context
        within = names.below(context.rule.source.root, transfer.source)
        if not (self._can_check and within and transfer.connection == context.source.name):
            return False
        try:
            if self._listed[bisect_left(self._ids, transfer.id)]:
                return False
            # A listing has only what the rule takes today, and an edit could bring the rest back.
            with context.source.source() as source:
                missing = source.stat(transfer.source, transfer.key) is None
            return missing and self._is_populated(names.split(transfer.source)[0])
        except NameTaken:
            return False
        except Stopping:
            raise
        except MoverError as error:
            self._can_check = False
            context.log.warning("history_kept", cause=error.cause, remedy=error.remedy)
            return False

    @cached_property
    def _listed(self) -> bytearray:
        """Flag each id whose file is in the source. One listing saves a request for each file."""
        context, ids = self._context, self._ids
        mounts.require(context, context.rule.source)
        first_scan = context.journal.rules.get(context.id).first_scan
        listed = bytearray(len(ids))
        with context.source.source() as source:
            files = Listing(context.selection, context.now(), first_scan, None).walk(source)
            while keys := [entry.key for entry, _ in islice(files, _PAGE)]:
                if context.engine.stopping.is_set():
                    raise Stopping("stopping")
                for known in context.journal.transfers.known(context.id, keys).values():
                    place = bisect_left(ids, known.id)
                    if place < len(ids) and ids[place] == known.id:
                        listed[place] = True
        return listed

    def _has_entries(self, folder: str) -> bool:
        """Return True if the folder, or a missing folder's parent, is not a bare mount point."""
        try:
            with self._context.source.source() as source:
                return self._holds_something(source, folder)
        except NotFound:
            has_parent = names.below(self._context.rule.source.root, folder)
            return bool(has_parent) and self._is_populated(names.split(folder)[0])

    def _holds_something(self, source: Source, folder: str) -> bool:
        is_own = self._context.selection.is_own
        # The listing is read to its end, since cutting it short may cost the session.
        return sum(not is_own(each.path) for each in source.list(folder, False)) > 0
