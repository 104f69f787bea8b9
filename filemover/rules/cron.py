"""Lines of five cron fields, with cron's own meaning, on a calendar's business days."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from filemover.errors import suggest
from filemover.text.calendars import DAY, Calendar, OnHoliday
from filemover.text.dates import is_skipped, wall_timestamp

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LAST_DAY = 0
"""Stands for `L` among the days of the month."""
_LONGEST_GAP = 41 * 366  # The days until a 29 February falls on a given weekday.
_RANGE = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,4}))?", re.ASCII)


class _Unit(NamedTuple):
    name: str
    first: int
    last: int
    words: str = ""

    def values(self, text: str) -> frozenset[int]:
        return frozenset(value for part in text.split(",") for value in self._range(part))

    def _range(self, text: str) -> range:
        if self.name == "day" and text == "l":
            return range(_LAST_DAY, _LAST_DAY + 1)
        if self.name == "day" and text.startswith("l"):
            raise ValueError(
                f"'{text.upper()}' is not a cron day; L is the month's last day, and with a "
                "calendar and on_holiday: previous its last business day"
            )
        found = _RANGE.fullmatch(text)
        if not found:
            raise ValueError(f"'{text}' is not a cron {self.name}; write it like *, 5, 1-5 or */2")
        start, end, step = found.groups()
        first = self._number(start) if start else self.first
        last = self._number(end) if end else first if start and not step else self.last
        if self.words == _WEEKDAYS and last == 0 < first:
            last = 7
        if first > last:
            raise ValueError(f"the {self.name}s '{text}' run backwards; write two ranges")
        if step and not 0 < int(step) <= self.last - self.first + 1:
            raise ValueError(
                f"'{text}' steps outside the {self.name}s; write a smaller step, from 1"
            )
        return range(first, last + 1, int(step or 1))

    def _number(self, text: str) -> int:
        for number, word in enumerate(self.words.split(), self.first):
            if len(text) >= 3 and word.startswith(text):
                return number
        if not text.isdigit() or not self.first <= int(text) <= self.last:
            raise ValueError(f"'{text}' is not a cron {self.name}; use {self.first} to {self.last}")
        return int(text)


_UNITS = (
    _Unit("minute", 0, 59),
    _Unit("hour", 0, 23),
    _Unit("day", 1, 31),
    _Unit("month", 1, 12, _MONTHS),
    _Unit("weekday", 0, 7, _WEEKDAYS),
)


@dataclass(frozen=True)
class _Line:
    text: str
    minutes: frozenset[int] = field(repr=False)
    hours: frozenset[int] = field(repr=False)
    days: frozenset[int] = field(repr=False)
    months: frozenset[int] = field(repr=False)
    weekdays: frozenset[int] = field(repr=False)
    either_day: bool = field(repr=False)
    """True if neither day nor weekday starts with a star, so that either may match."""

    @classmethod
    def parse(cls, text: str) -> "_Line":
        text = " ".join(text.split())
        if text.startswith("@") and text.lower() not in _ALIASES:
            raise ValueError(f"'{text}' is not a schedule; {suggest(text, _ALIASES)}")
        fields = _ALIASES.get(text.lower(), text.lower()).split()
        if len(fields) != len(_UNITS):
            raise ValueError(
                f"'{text}' is not five cron fields; write minute, hour, day, month and weekday, "
                'as in "0 6 * * 1-5"'
            )
        minutes, hours, days, months, weekdays = map(_Unit.values, _UNITS, fields)
        either_day = not (fields[2].startswith("*") or fields[4].startswith("*"))
        if not either_day and min(days) > max(_LONGEST_MONTHS[month - 1] for month in months):
            raise ValueError(f"'{text}' never comes; choose a day that the month has")
        if either_day and days == {_LAST_DAY}:
            raise ValueError(
                f"'{text}' would run on each of those weekdays too; for the last business day, "
                "write * for the weekday, and give the rule a calendar and on_holiday: previous"
            )
        weekdays = frozenset(weekday % 7 for weekday in weekdays)
        return cls(text, minutes, hours, days, months, weekdays, either_day)

    def matches(self, day: date) -> bool:
        is_listed = day.day in self.days or (_LAST_DAY in self.days and (day + DAY).day == 1)
        matches = (is_listed, day.isoweekday() % 7 in self.weekdays)
        return day.month in self.months and (any(matches) if self.either_day else all(matches))

    def slots(self, day: date, zone: tzinfo | None) -> Iterator[float]:
        for hour in self.hours:
            for minute in self.minutes:
                wall = datetime.combine(day, time(hour, minute), zone)
                if len(self.hours) < 24:
                    # A repeated time runs once, and a skipped time runs right after the change.
                    yield wall_timestamp(wall)
                elif not is_skipped(wall):
                    # An hourly schedule keeps its interval through a change of the clocks.
                    yield from {wall.timestamp(), wall.replace(fold=1).timestamp()}


@dataclass(frozen=True)
class Cron:
    """The slots of some cron lines. Slots that fall on one moment are one slot."""

    lines: tuple[_Line, ...]
    calendar: Calendar | None = None
    on_holiday: OnHoliday = "skip"

    @classmethod
    def parse(
        cls, *texts: str, calendar: Calendar | None = None, on_holiday: OnHoliday = "skip"
    ) -> "Cron":
        """Parse lines of five cron fields, or aliases such as `@daily`. Raises ValueError."""
        lines = tuple(map(_Line.parse, texts))
        for line in lines if calendar and on_holiday == "skip" else ():
            if not any(map(cls((line,), calendar)._lines_on, _days(datetime.now(UTC), DAY))):
                raise ValueError(
                    f"'{line.text}' never falls on a business day; "
                    "set on_holiday to next or previous, or choose other days"
                )
        return cls(lines, calendar, on_holiday)

    def next_after(self, moment: datetime) -> datetime:
        """Return the first scheduled time after `moment`, in `moment`'s time zone."""
        # Compare timestamps, since datetimes of one zone compare by the wall clock, which repeats.
        after = moment.timestamp()
        for day in _days(moment, DAY):
            if slots := [slot for slot in self._slots(day, moment.tzinfo) if slot > after]:
                return datetime.fromtimestamp(min(slots), moment.tzinfo)
        return moment + _LONGEST_GAP * DAY  # Its last `open` date has passed.

    def timestamp_after(self, moment: float, zone: tzinfo) -> float:
        return self.next_after(datetime.fromtimestamp(moment, zone)).timestamp()

    def timestamp_before(self, moment: float, zone: tzinfo) -> float:
        for day in _days(datetime.fromtimestamp(moment, zone), -DAY):
            if slots := [slot for slot in self._slots(day, zone) if slot < moment]:
                return max(slots)
        return 0.0

    def make_up_at(self, now: float, zone: tzinfo) -> float:
        """Return when to make up a missed slot: now, or at its time on the next business day."""
        today = datetime.fromtimestamp(now, zone)
        if not self.calendar or self.calendar.is_open(today.date()):
            return now
        missed = datetime.fromtimestamp(self.timestamp_before(now, zone), zone)
        day = next(filter(self.calendar.is_open, _days(today, DAY)))
        moved = wall_timestamp(datetime.combine(day, missed.time(), zone))
        return min(moved, self.timestamp_after(now, zone))

    def _slots(self, day: date, zone: tzinfo | None) -> Iterator[float]:
        return (slot for line in self._lines_on(day) for slot in line.slots(day, zone))

    def _lines_on(self, day: date) -> list[_Line]:
        """Return the lines that run on this day, also in place of the closed days beside it."""
        days = [day]
        if calendar := self.calendar:
            if not calendar.is_open(day):
                return []
            step = {"next": -DAY, "previous": DAY}.get(self.on_holiday)
            while step and not calendar.is_open(days[-1] + step):
                days.append(days[-1] + step)
        return [line for line in self.lines if any(map(line.matches, days))]

    @property
    def identity(self) -> str:
        """A text that changes whenever the slots do."""
        return f"{self} {self.on_holiday} {self.calendar.identity}" if self.calendar else str(self)

    def __str__(self) -> str:
        return "; ".join(line.text for line in self.lines)


def _days(start: datetime, step: timedelta) -> Iterator[date]:
    return (start.date() + number * step for number in range(_LONGEST_GAP))
