"""Whether a rule may start work now, and if not, why and until when. It heeds pauses and windows.

Work that has been claimed is never restricted, so nothing is left half done.
"""

import math
import time
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

from filemover.backends.base import Connection
from filemover.errors import MoverError
from filemover.journal.journal import Journal
from filemover.journal.pauses import Pause, Pauses
from filemover.journal.rules import split_name
from filemover.rules.timing import OWN, Timing, route
from filemover.system import joblog
from filemover.text.dates import format_moment
from filemover.text.windows import Window

_PAUSE_RECHECK_SECONDS = 1.0
# A timer does not notice that the clock was set, or that the machine slept.
_WINDOW_RECHECK_SECONDS = 5.0


class Restriction(NamedTuple):
    kind: Literal["paused", "window"]
    cause: str
    """A phrase for people, which says until when."""
    until: float | None
    """When work may start, unless that depends on an operator."""
    remedy: str = ""

    def recheck_in(self, now: float) -> float:
        most = _PAUSE_RECHECK_SECONDS if self.kind == "paused" else _WINDOW_RECHECK_SECONDS
        return min(most, (self.until or math.inf) - now)


def restriction_on_rule(
    timing: Timing, name: str, rule_id: int | None, pauses: Sequence[Pause], now: float
) -> Restriction | None:
    """Return what keeps the rule from starting work. `pauses` are those in force."""
    own = [
        it for it in pauses if it.connection in timing.connections or it.is_of_rule(rule_id, name)
    ]
    if own:
        return _paused(own, name, timing.window, timing.zone)
    try:
        require_calendar(timing, now)
    except MoverError as error:
        return Restriction("window", error.cause, None, error.remedy)
    if timing.window and (opening := timing.window.opens_at(now)) != now:
        owner, window = next(it for it in timing.windows.items() if it[1].opens_at(now) != now)
        return _outside(window, owner, now, opening)
    return None


def restriction_on_connection(
    name: str, connection: Connection, pauses: Sequence[Pause], zone: tzinfo, now: float
) -> Restriction | None:
    """Return what keeps filemover from using the connection. `pauses` are those in force."""
    hops = route(name, connection)
    if own := [each for each in pauses if each.connection in hops]:
        return _paused(own, "", connection.window, zone)
    for hop, each in hops.items():
        if each.window and (opening := each.window.opens_at(now)) != now:
            return _outside(each.window, hop, now, opening)
    return None


def require_calendar(timing: Timing, now: float) -> None:
    """Raise if the rule's calendar cannot say whether today is a holiday."""
    if calendar := timing.rule.calendar:
        calendar.require(datetime.fromtimestamp(now, timing.zone).year)


def _paused(pauses: list[Pause], rule: str, window: Window | None, zone: tzinfo) -> Restriction:
    pause = max(pauses, key=lambda each: each.until or math.inf)
    subject = f"the connection {pause.connection}" if pause.connection else "the rule"
    cause = f"{subject} is paused by {pause.actor}"
    cause += f" until {format_moment(pause.until, zone)}" if pause.until else ""
    cause += f" ({pause.reason})" if pause.reason else ""
    until = window.opens_at(pause.until) if window and pause.until else pause.until
    argument = f"--connection {pause.connection}" if pause.connection else rule
    return Restriction("paused", cause, until, f"to end the pause: filemover resume {argument}")


def _outside(window: Window, owner: str, now: float, opening: float | None) -> Restriction:
    subject = "the rule" if owner == OWN else f"the connection {owner}"
    cause = f"{subject} is outside its window ({window})"
    if window.calendar and window.on(None).opens_at(now) == now:
        cause = f"the calendar {window.calendar.name} is closed today"
    cause += f", so work waits until {format_moment(opening, window.zone)}" if opening else ""
    return Restriction("window", cause, opening)


class Restrictions:
    """The restrictions of a rule at work. Each call reads the pauses, which any host may change."""

    def __init__(self, timing: Timing, name: str, rule_id: int, journal: Journal) -> None:
        self.timing = timing
        self._name = name
        self._id = rule_id
        self._journal = journal
        self._pauses = Pauses(journal.database)
        self._logged: Restriction | None = None

    def on_work(self, now: float) -> Restriction | None:
        pauses = self._pauses.that_may_concern(self._id, self._name, now)
        return restriction_on_rule(self.timing, self._name, self._id, pauses, now)

    def on_source(self, now: float) -> Restriction | None:
        """Return what keeps the rule from even looking into its source."""
        return self.on_connection(self.timing.rule.source.connection, now)

    def on_connection(self, name: str, now: float) -> Restriction | None:
        if not (connection := self.timing.connections.get(name)):
            return None
        pauses = self._pauses.that_may_concern(self._id, self._name, now)
        return restriction_on_connection(name, connection, pauses, self.timing.zone, now)

    def delay_of_work(self) -> float | None:
        """Return None if due work may start. Else log why, once, and return when to ask again."""
        now = time.time()
        restriction = self.on_work(now)
        if restriction != self._logged:
            self._log(restriction)
        return restriction.recheck_in(now) if restriction else None

    def delay_of_scan(self) -> float | None:
        """Do for a scan that is due what `delay_of_work` does for work."""
        return self.delay_of_work() if self.on_source(time.time()) else None

    def _log(self, restriction: Restriction | None) -> None:
        self._logged = restriction
        if restriction:
            remedy = {"remedy": restriction.remedy} if restriction.remedy else {}
            joblog.Log(self._name).info("waiting", cause=restriction.cause, **remedy)

    def end_expired_pauses(self) -> None:
        """Delete and log each pause whose time is up, once for all processes."""
        if not self._pauses.expired(now := time.time()):
            return
        with self._journal.commit(durable=False):
            for pause in (expired := self._pauses.expired(now)):
                self._pauses.remove(pause)
        for pause in expired:
            log_pause("unpaused", pause, cause="its time is up")


def log_pause(event: str, pause: Pause, **fields: object) -> None:
    fields = {"connection": pause.connection, **fields}
    log = joblog.Log(split_name(pause.rule_name)[0] or None)
    log.info(event, **{key: value for key, value in fields.items() if value})
