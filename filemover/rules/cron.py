"""Five cron fields, with cron's own meaning."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import count
from typing import NamedTuple

from filemover.errors import suggest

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
_RANGE = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,4}))?", re.ASCII)


class _Unit(NamedTuple):
    name: str
    first: int
    last: int
    words: str = ""

    def values(self, text: str) -> frozenset[int]:
        return frozenset(value for part in text.split(",") for value in self._range(part))

    def _range(self, text: str) -> range:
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
class Cron:
    text: str
    minutes: frozenset[int] = field(repr=False)
    hours: frozenset[int] = field(repr=False)
    days: frozenset[int] = field(repr=False)
    months: frozenset[int] = field(repr=False)
    weekdays: frozenset[int] = field(repr=False)
    either_day: bool = field(repr=False)
    """True if neither day nor weekday starts with a star, so that either may match."""

    @classmethod
    def parse(cls, text: str) -> "Cron":
        """Parse five cron fields or an alias such as `@daily`, or raise ValueError."""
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
        weekdays = frozenset(weekday % 7 for weekday in weekdays)
        return cls(text, minutes, hours, days, months, weekdays, either_day)

    def next_after(self, moment: datetime) -> datetime:
        """Return the first scheduled time after `moment`, in `moment`'s time zone."""
        # Compare timestamps, since datetimes of one zone compare by the wall clock, which repeats.
        after = moment.timestamp()
        days = (moment.date() + timedelta(days=ahead) for ahead in count())
        slots = (
            slot for day in days if self._matches(day) for slot in sorted(self._slots(day, moment))
        )
        return datetime.fromtimestamp(next(slot for slot in slots if slot > after), moment.tzinfo)

    def timestamp_after(self, moment: float, zone: tzinfo) -> float:
        return self.next_after(datetime.fromtimestamp(moment, zone)).timestamp()

    def _matches(self, day: date) -> bool:
        matches = (day.day in self.days, day.isoweekday() % 7 in self.weekdays)
        return day.month in self.months and (any(matches) if self.either_day else all(matches))

    def _slots(self, day: date, moment: datetime) -> Iterator[float]:
        for hour in self.hours:
            for minute in self.minutes:
                wall = datetime.combine(day, time(hour, minute), moment.tzinfo)
                if len(self.hours) < 24:
                    # A repeated time runs once, and a skipped time runs right after the change.
                    while _is_skipped(wall):
                        wall += timedelta(minutes=1)
                    yield wall.timestamp()
                elif not _is_skipped(wall):
                    # An hourly schedule keeps its interval through a change of the clocks.
                    yield from {wall.timestamp(), wall.replace(fold=1).timestamp()}

    def __str__(self) -> str:
        return self.text


def _is_skipped(wall: datetime) -> bool:
    return wall.timestamp() > wall.replace(fold=1).timestamp()
