"""How much has been delivered, day by day or hour by hour."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from filemover.app.view import View
from filemover.journal.totals import DAY, HOUR, Total, Totals, date_of, day_number, hour_number

_NOTHING = Total()


@dataclass(slots=True)
class Day:
    date: str
    files: int
    size: int
    failures: int
    late: bool
    """True if the rule missed a deadline on that day."""


@dataclass
class Period:
    start: str
    """A date, or an hour's first moment."""
    files: int
    size: int
    failures: int


def days_by_rule(view: View, days: int = 30, names: Sequence[str] = ()) -> dict[str, list[Day]]:
    """Return the last days of these rules and groups, or of all rules, oldest first."""
    now, tables, ids = time.time(), view.tables, view.names_by_id(names)
    first = day_number(now, view.zone) - days + 1
    totals = Totals(tables.database).by_rule(list(ids), first) if tables else {}
    misses = tables.events.missed_deadlines(now - (days + 1) * DAY) if tables else []
    late = {
        (it.rule, day_number(at, view.zone)) for it in misses for at in (it.first_at, it.last_at)
    }
    dates = {day: date_of(day).isoformat() for day in range(first, first + days)}
    return {
        name: [
            Day(date, *totals.get((rule, day), _NOTHING), (rule, day) in late)
            for day, date in dates.items()
        ]
        for name in view.rules_named(names)
        for rule in [view.ids.get(name, 0)]
    }


def volume(
    view: View, unit: Literal["day", "hour"] = "day", count: int = 30, names: Sequence[str] = ()
) -> list[Period]:
    """Return the sums over these rules and groups for the last days or hours, oldest first."""
    now, tables, rules = time.time(), view.tables, list(view.names_by_id(names))
    seconds, last = (DAY, day_number(now, view.zone)) if unit == "day" else (HOUR, hour_number(now))
    periods = range(last - count + 1, last + 1)
    totals = Totals(tables.database).summed(rules, seconds, periods.start) if tables else {}

    def start(period: int) -> str:
        return date_of(period).isoformat() if unit == "day" else view.iso_time(period * HOUR) or ""

    return [Period(start(each), *totals.get(each, _NOTHING)) for each in periods]
