"""`expect`: a miss becomes a trouble of the rule, until the files come."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime

from filemover.engine.listing import Listing
from filemover.engine.route import Route
from filemover.engine.runner import Run
from filemover.errors import MoverError
from filemover.journal.deadlines import Deadlines
from filemover.journal.notices import Notices
from filemover.journal.records import Trouble
from filemover.patterns import Matcher, Pattern
from filemover.rules.cron import Cron
from filemover.rules.expect import Expect
from filemover.secrets import mask
from filemover.templates import Values
from filemover.units import format_duration

STEP = "expect"

# A transfer is dated a moment before it is committed.
_GRACE_SECONDS = 1.0
_MOST_DEADLINES_MADE_UP = 20
_LONGEST_CRON_GAP = 41 * 366 * 86400  # A 29 February that falls on a given weekday.


def enrol(route: Route, now: float) -> "Expectation | None":
    """Call it in a transaction. What was expected under earlier rules is forgotten."""
    expect, table = route.rule.expect, Deadlines(route.journal.database)
    if not (expect and route.rule.enabled):
        table.dismiss(route.id)
        route.journal.rules.clear_trouble(route.id, STEP)
        return None
    table.enrol(route.id, str(expect.by or ("within" if expect.within else "run")), now)
    return Expectation(route, expect)


def counts_from(route: Route, now: float) -> float:
    """Deliveries from this time on may yet be counted."""
    expect = route.rule.expect
    if not (expect and expect.by):
        return now - (expect.within or 0) if expect else now
    judged_to = Deadlines(route.journal.database).judged_to(route.id) or now
    # Twice, since a miss is cleared by a count from the deadline before it.
    return _slot_before(route, expect.by, _slot_before(route, expect.by, judged_to))


class Expectation:
    def __init__(self, route: Route, expect: Expect) -> None:
        self._route = route
        self._expect = expect
        self._journal = route.journal
        self._table = Deadlines(route.journal.database)
        self._deadline = 0.0
        self.missed = False
        """This process has found a miss, even if the files have come since."""

    @property
    def trouble(self) -> Trouble | None:
        return self._journal.rules.troubles(self._route.id).get(STEP)

    def watch_clock(self, now: float) -> float:
        """Judge `by` or `within`. Gives the time from which there may be another miss."""
        if self._expect.by:
            return self._watch_deadlines(self._expect.by, now - _GRACE_SECONDS) + _GRACE_SECONDS
        return self._watch_stretch(self._expect.within, now) if self._expect.within else math.inf

    def _watch_deadlines(self, cron: Cron, now: float) -> float:
        if now >= self._deadline:
            judged_to = self._table.judged_to(self._route.id) or now
            if _slot_after(self._route, cron, judged_to) <= now:
                self._judge_deadlines(cron, judged_to, now)
            self._deadline = _slot_after(self._route, cron, now)
        trouble = self.trouble
        if trouble and self._is_known(trouble):
            start = _slot_before(self._route, cron, trouble.since)
            if self._count(start, time.time()) == self._expect.at_least:
                self._clear()
        return self._deadline

    def _judge_deadlines(self, cron: Cron, judged_to: float, now: float) -> None:
        misses = []
        end = _slot_before(self._route, cron, now)
        for _ in range(_MOST_DEADLINES_MADE_UP):
            if end <= judged_to:
                break
            start = _slot_before(self._route, cron, end)
            if (count := self._count(start, end)) < self._expect.at_least:
                misses.append((end, f"{self._share(count)} by {self._spell(end)}"))
            end = start
        with self._journal.commit():
            if self._table.advance(self._route.id, judged_to, now) and misses:
                self._note("; ".join(cause for _, cause in misses), since=misses[0][0])

    def _watch_stretch(self, within: float, now: float) -> float:
        route, at_least = self._route, self._expect.at_least
        count, oldest = self._table.delivered(route.id, now - within, now, at_least)
        trouble = self.trouble
        if count == at_least:
            if trouble and self._is_known(trouble):
                self._clear()
            return oldest + within
        first_deadline = (self._table.judged_to(route.id) or now) + within
        if now < first_deadline:
            return first_deadline
        if not trouble:
            with self._journal.commit():
                if not self.trouble:
                    stretch = f"in the {format_duration(within)} up to {self._spell(now)}"
                    self._note(f"{self._share(count)} {stretch}", since=now)
        return math.inf

    def judge_run(self, run: Run, *, may_miss: bool) -> None:
        """Without `may_miss`, the run can only clear an earlier miss."""
        if not self._expect.in_each_run:
            return
        trouble = self.trouble
        if not (may_miss or trouble):
            return
        cause = self._shortfall(run)
        if not cause and trouble:
            self._clear()
        elif cause and may_miss:
            with self._journal.commit():
                self._note(cause, trouble.since if trouble and trouble.cause == cause else None)

    def _shortfall(self, run: Run) -> str:
        route, at_least = self._route, self._expect.at_least
        now = route.engine.fixed_now or datetime.fromtimestamp(run.started, route.zone)
        patterns = route.rule.match.items if route.rule.match else ()
        absent = {
            pattern.template.render(Values(now)): Matcher([pattern], [now])
            for pattern in patterns
            if _names_a_file(pattern)
        }
        finished = route.journal.transfers.finished_since(route.id, run.started)
        _strike_off(absent, (each.path for each in finished if each.outcome != "vanished"))
        unseen = len(absent)
        if absent:
            try:
                with route.source.source() as source:
                    files = Listing(route.selection, now, None, None).walk(source)
                    _strike_off(absent, (path for _, path in files))
            except MoverError as error:
                return f"cannot look for {', '.join(absent)}: {error.cause}"
        if absent:
            return f"{', '.join(absent)} {'is' if len(absent) == 1 else 'are'} not in the source"
        count = self._count(run.started, time.time()) + unseen
        return f"{self._share(count)} in this run" if count < at_least else ""

    def _count(self, start: float, end: float) -> int:
        return self._table.delivered(self._route.id, start, end, self._expect.at_least)[0]

    def _share(self, count: int) -> str:
        at_least = self._expect.at_least
        if at_least == 1:
            return "no file was delivered"
        return f"{count} of {at_least} files {'was' if count == 1 else 'were'} delivered"

    def _note(self, cause: str, since: float | None) -> None:
        route = self._route
        remedy = f"ask the sender, and see whether filemover status shows {route.name} waiting"
        trouble = Trouble(route.id, STEP, mask(cause), remedy, 1, since or time.time())
        self._journal.rules.note_trouble(trouble)
        self.missed = True
        route.log.error("failed", step=STEP, cause=cause, remedy=remedy)

    def _is_known(self, trouble: Trouble) -> bool:
        """Files that come late must not clear a miss before anyone has heard of it."""
        alerted = Notices(self._journal.database).alerted_troubles(trouble.rule)
        return not self._route.rule.notify.failure or alerted.get(STEP) == trouble.since

    def _clear(self) -> None:
        with self._journal.commit():
            self._journal.rules.clear_trouble(self._route.id, STEP)
        self._route.log.info("recovered", step=STEP)

    def _spell(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self._route.zone):%Y-%m-%d %H:%M %Z}"


def _slot_after(route: Route, cron: Cron, moment: float) -> float:
    return cron.next_after(datetime.fromtimestamp(moment, route.zone)).timestamp()


def _slot_before(route: Route, cron: Cron, moment: float) -> float:
    minutes = range(int(moment) - _LONGEST_CRON_GAP, int(moment), 60)
    index = bisect_left(minutes, moment, key=lambda each: _slot_after(route, cron, each))
    return _slot_after(route, cron, minutes[index - 1])


def _names_a_file(pattern: Pattern) -> bool:
    texts = (part for part in pattern.template.parts if isinstance(part, str))
    return not pattern.is_regex and not any(set(text) & set("*?[") for text in texts)


def _strike_off(absent: dict[str, Matcher], paths: Iterable[str]) -> None:
    for path in paths if absent else ():
        for name in [name for name, matcher in absent.items() if matcher.search(path)]:
            del absent[name]
        if not absent:
            return
