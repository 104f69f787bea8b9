"""`expect`: a miss becomes a trouble of the rule, until the files come."""

import math
import time
from collections.abc import Collection
from datetime import datetime

from filemover.core.records import Trouble
from filemover.core.transfer import Transfer
from filemover.engine.listing import Listing
from filemover.engine.rule_context import RuleContext
from filemover.engine.run import Run
from filemover.errors import MoverError
from filemover.journal.deadlines import Deadlines
from filemover.journal.notices import Notices
from filemover.rules.cron import Cron
from filemover.rules.expect import Expect
from filemover.service.misses import MOST_NAMED, Miss, summary_in
from filemover.system.clock import LONGEST_REPEAT
from filemover.system.secrets import mask
from filemover.text.patterns import Matcher, Pattern
from filemover.text.templates import Values
from filemover.text.units import format_duration

STEP = "expect"

# A transfer is dated a moment before it is committed.
_GRACE_SECONDS = 1.0
_MOST_DEADLINES_MADE_UP = 20


def register(context: RuleContext, now: float) -> "Expectation | None":
    """Store the rule's `expect`, or forget it if there is none. Call it in a transaction."""
    expect, table = context.rule.expect, Deadlines(context.journal.database)
    if not (expect and context.rule.enabled):
        table.unregister(context.id)
        context.journal.rules.clear_trouble(context.id, STEP)
        return None
    form = expect.by.identity if expect.by else "within" if expect.within else "run"
    table.register(context.id, form, now)
    return Expectation(context, expect)


def counts_from(context: RuleContext, now: float) -> float:
    """Return the time from which deliveries may yet be counted."""
    expect = context.rule.expect
    if not (expect and expect.by):
        return _within_start(context, expect.within, now) if expect and expect.within else now
    checked_until = Deadlines(context.journal.database).checked_until(context.id) or now
    # Two slots back, since a miss is cleared by a count from the deadline before it.
    previous = expect.by.timestamp_before(checked_until, context.zone)
    return expect.by.timestamp_before(previous, context.zone)


def _within_start(context: RuleContext, within: float, end: float) -> float:
    """Return the start of the stretch of `within`, which counts only the time in the window."""
    window = context.restrictions.timing.window
    return window.shift(end, -within) if window else end - within


def _within_end(context: RuleContext, within: float, start: float) -> float:
    window = context.restrictions.timing.window
    return window.shift(start, within) if window else start + within


class Expectation:
    def __init__(self, context: RuleContext, expect: Expect) -> None:
        self._context = context
        self._expect = expect
        self._journal = context.journal
        self._table = Deadlines(context.journal.database)
        self.missed = False
        """True once this process has found a miss, even if the files have come since."""

    @property
    def trouble(self) -> Trouble | None:
        return self._journal.rules.troubles(self._context.id).get(STEP)

    def check_clock(self, now: float) -> float:
        """Check `by` or `within`. Return the time from which there may be another miss."""
        if self._expect.by:
            return self._check_deadlines(self._expect.by, now - _GRACE_SECONDS) + _GRACE_SECONDS
        return self._check_within(self._expect.within, now) if self._expect.within else math.inf

    def _checked_until(self, now: float) -> float:
        """Return how far the rule has been checked, after undoing the checks of a wrong clock."""
        checked_until = self._table.checked_until(self._context.id) or now
        if checked_until <= now + LONGEST_REPEAT:
            return checked_until
        with self._journal.commit():
            self._table.advance(self._context.id, checked_until, now)
        return now

    def _check_deadlines(self, cron: Cron, now: float) -> float:
        checked_until = self._checked_until(now)
        if cron.timestamp_after(checked_until, self._context.zone) <= now:
            self._find_missed_deadlines(cron, checked_until, now)
        trouble = self.trouble
        if trouble and self._is_notified(trouble):
            start = cron.timestamp_before(min(trouble.since, now), self._context.zone)
            if (count := self._count(start, now + LONGEST_REPEAT)) == self._expect.at_least:
                self._clear()
            else:
                self._update(trouble, count, start)
        return cron.timestamp_after(now, self._context.zone)

    def _find_missed_deadlines(self, cron: Cron, checked_until: float, now: float) -> None:
        misses, timing = [], self._context.restrictions.timing
        end = cron.timestamp_before(now, timing.zone)
        for _ in range(_MOST_DEADLINES_MADE_UP):
            if end <= checked_until:
                break
            start = cron.timestamp_before(end, timing.zone)
            count = self._count(start, end)
            if count < self._expect.at_least and not timing.is_shut_throughout(start, end):
                misses.append((start, end, count))
            end = start
        with self._journal.commit():
            if self._table.advance(self._context.id, checked_until, now) and misses:
                parts = (f"{self._describe_count(n)} by {self._format(by)}" for _, by, n in misses)
                start, end, count = misses[0]
                self._note(self._miss("; ".join(parts), count, start), since=end)

    def _check_within(self, within: float, now: float) -> float:
        context, at_least = self._context, self._expect.at_least
        start = _within_start(context, within, now)
        count, oldest = self._table.delivered(context.id, start, now + LONGEST_REPEAT, at_least)
        trouble = self.trouble
        if count == at_least:
            if trouble and self._is_notified(trouble):
                self._clear()
            return _within_end(context, within, oldest)
        first_deadline = _within_end(context, within, self._checked_until(now))
        if now < first_deadline:
            return first_deadline
        if trouble:
            self._update(trouble, count, _within_start(context, within, trouble.since))
        else:
            with self._journal.commit():
                if not self.trouble:
                    of_window = " of its window" * bool(context.restrictions.timing.window)
                    stretch = f"the {format_duration(within)}{of_window} up to {self._format(now)}"
                    miss = self._miss(f"{self._describe_count(count)} in {stretch}", count, start)
                    self._note(miss, since=now)
        return math.inf

    def check_run(self, run: Run, *, may_miss: bool) -> None:
        """Check the files of a run. Without `may_miss`, it can only clear an earlier miss."""
        if not self._expect.in_each_run:
            return
        trouble = self.trouble
        # Looking for a named file would log in to the source.
        if not (may_miss or trouble) or self._context.restrictions.on_source(time.time()):
            return
        miss = self._shortfall(run)
        if not miss and trouble:
            self._clear()
        elif miss and may_miss:
            is_same = trouble and summary_in(trouble.cause) == summary_in(mask(miss.cause))
            with self._journal.commit():
                self._note(miss, trouble.since if trouble and is_same else None)

    def _shortfall(self, run: Run) -> Miss | None:
        context = self._context
        now = context.engine.fixed_now or datetime.fromtimestamp(run.started, context.zone)
        patterns = context.rule.match.items if context.rule.match else ()
        absent = {
            pattern.template.render(Values(now)): Matcher([pattern], [now])
            for pattern in patterns
            if _names_a_file(pattern)
        }
        finished = context.journal.transfers.finished_since(context.id, run.started)
        named: dict[str, Transfer | None] = {}
        for each in finished if absent else ():
            if each.outcome not in ("vanished", "superseded"):
                named |= dict.fromkeys(_matching(absent, each.path), each)
        absent = {name: matcher for name, matcher in absent.items() if name not in named}
        try:
            earlier = self._in_source(absent, now)
        except MoverError as error:
            return Miss(f"cannot look for {', '.join(absent)}: {error.cause}")
        named |= earlier
        lacking = [name for name in absent if name not in earlier]
        undelivered = {name: it for name, it in named.items() if it and not _is_delivered(it)}
        if lacking or undelivered:
            summary = _listed(lacking, "not in the source") or _listed(undelivered, "not delivered")
            return Miss(summary, len(lacking) + len(undelivered), list(undelivered.values()))
        count = self._count(run.started, time.time() + LONGEST_REPEAT) + len(earlier)
        if count >= self._expect.at_least:
            return None
        return self._miss(f"{self._describe_count(count)} in this run", count, run.started)

    def _in_source(self, wanted: dict[str, Matcher], now: datetime) -> dict[str, Transfer | None]:
        """Return the named files that are in the source, each with its transfer."""
        context = self._context
        found: dict[str, Transfer | None] = {}
        if not wanted:
            return found
        with context.source.source() as source:
            for entry, path in Listing(context.selection, now, None, None).walk(source):
                for name in _matching(wanted, path):
                    found[name] = context.journal.transfers.latest(context.id, entry.key)
                if len(found) == len(wanted):
                    break
        return found

    def _count(self, start: float, end: float) -> int:
        return self._table.delivered(self._context.id, start, end, self._expect.at_least)[0]

    def _miss(self, summary: str, count: int, start: float) -> Miss:
        undelivered = self._table.undelivered(self._context.id, start, MOST_NAMED + 1)
        restriction = self._context.restrictions.on_work(time.time())
        return Miss(summary, self._expect.at_least - count, undelivered, restriction)

    def _describe_count(self, count: int) -> str:
        at_least = self._expect.at_least
        if at_least == 1:
            return "no file was delivered"
        return f"{count} of {at_least} files {'was' if count == 1 else 'were'} delivered"

    def _note(self, miss: Miss, since: float | None) -> None:
        trouble = self._as_trouble(miss, since or time.time())
        self._journal.rules.note_trouble(trouble)
        self.missed = True
        self._context.log.error("failed", step=STEP, cause=trouble.cause, remedy=trouble.remedy)

    def _update(self, trouble: Trouble, count: int, start: float) -> None:
        """Update the text of a miss, as when its file comes late and fails. It is no new miss."""
        miss = self._miss(summary_in(trouble.cause), count, start)
        if (updated := self._as_trouble(miss, trouble.since)) != trouble:
            with self._journal.commit():
                if self.trouble == trouble:
                    self._journal.rules.note_trouble(updated)

    def _as_trouble(self, miss: Miss, since: float) -> Trouble:
        remedy = miss.remedy(self._context.name)
        return Trouble(self._context.id, STEP, mask(miss.cause), mask(remedy), 1, since)

    def _is_notified(self, trouble: Trouble) -> bool:
        """Return True if the miss has been reported, or has no recipients, so it may be cleared."""
        alerted = Notices(self._journal.database).alerted_troubles(trouble.rule)
        return not self._context.rule.notify.failure or alerted.get(STEP) == trouble.since

    def _clear(self) -> None:
        with self._journal.commit():
            self._journal.rules.clear_trouble(self._context.id, STEP)
        self._context.log.info("recovered", step=STEP)

    def _format(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self._context.zone):%Y-%m-%d %H:%M %Z}"


def _names_a_file(pattern: Pattern) -> bool:
    texts = (part for part in pattern.template.parts if isinstance(part, str))
    return not pattern.is_regex and not any(set(text) & set("*?[") for text in texts)


def _matching(wanted: dict[str, Matcher], path: str) -> list[str]:
    return [name for name, matcher in wanted.items() if matcher.search(path)]


def _is_delivered(transfer: Transfer) -> bool:
    """Return True if a named file was delivered, or an operator has declared it done."""
    return transfer.outcome in ("delivered", "skipped")


def _listed(names: Collection[str], state: str) -> str:
    return f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} {state}" if names else ""
