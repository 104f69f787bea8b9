"""The hours of the week in which work may start, such as `Mon-Fri 06:00-17:00`."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import product
from typing import NamedTuple

from filemover.errors import NotReady
from filemover.text.calendars import DAY, Calendar
from filemover.text.dates import TO, format_moment, parse_weekdays, wall_timestamp

_MINUTES_IN_A_DAY = 24 * 60
_MOST_DAYS_SEARCHED = 2 * 366
_TIME = r"\d{1,2}(?:[:.h]?\d\d)?(?::00)?(?:\s?[ap]m)?"
_SPAN = re.compile(rf"({_TIME}){TO}({_TIME})")
_CLOCK = re.compile(r"(\d{1,2}?)(?:[:.h]?(\d\d))?(?::00)?\s?([ap]m)?")
_EXAMPLE = 'write it like "Mon-Fri 06:00-17:00", or as a list of such'


class OutsideWindow(NotReady):
    """A login that has to wait for its connection's window."""


class Span(NamedTuple):
    """A part of one weekday, in minutes since midnight."""

    weekday: int
    start: int
    end: int


@dataclass(frozen=True)
class Window:
    text: str
    zone: tzinfo
    spans: tuple[Span, ...] = field(repr=False)
    """They are sorted, and do not overlap."""
    calendar: Calendar | None = None
    """The window is shut on this calendar's closed days."""

    @classmethod
    def parse(cls, texts: Iterable[str], zone: tzinfo) -> "Window":
        """Parse a window that is open whenever one of `texts` is. Raises ValueError."""
        texts = [" ".join(text.split()) for text in texts]
        spans = [span for text in texts for span in _spans(text)]
        return cls("; ".join(texts), zone, _merged(spans))

    def on(self, calendar: Calendar | None) -> "Window":
        return replace(self, calendar=calendar)

    def __and__(self, other: "Window") -> "Window":
        """Return the window that is open only while both are."""
        shared = (
            Span(ours.weekday, max(ours.start, theirs.start), min(ours.end, theirs.end))
            for ours, theirs in product(self.spans, other.spans)
            if ours.weekday == theirs.weekday
        )
        return replace(self, text=f"{self} and {other}", spans=_merged(shared))

    def opens_at(self, now: float) -> float | None:
        """Return `now` if it is open, or else when it opens. None is not within two years."""
        return next((start for start, _ in self._stretches(now)), None)

    def shift(self, moment: float, seconds: float) -> float:
        """Add or subtract a duration, counting only the time in which the window is open."""
        left = abs(seconds)
        for start, end in self._stretches(moment, backwards=seconds < 0):
            if end - start >= left:
                return end - left if seconds < 0 else start + left
            left -= end - start
        return moment + math.copysign(_MOST_DAYS_SEARCHED * DAY.total_seconds() + left, seconds)

    def require_open(self, connection: str, now: float) -> None:
        if (opening := self.opens_at(now)) != now:
            until = f" until {format_moment(opening, self.zone)}" if opening else ""
            raise OutsideWindow(f"the connection {connection} is outside its window{until}")

    def _stretches(
        self, moment: float, *, backwards: bool = False
    ) -> Iterator[tuple[float, float]]:
        """Yield the start and end of each open stretch beyond `moment`, cut at midnight."""
        today, step = datetime.fromtimestamp(moment, self.zone).date(), -1 if backwards else 1
        for day in (today + number * step * DAY for number in range(_MOST_DAYS_SEARCHED)):
            spans = [span for span in self.spans[::step] if span.weekday == day.weekday()]
            for span in spans if not self.calendar or self.calendar.is_open(day) else ():
                start, end = self._at(day, span.start), self._at(day, span.end)
                start, end = (start, min(end, moment)) if backwards else (max(start, moment), end)
                if start < end:
                    yield start, end

    def _at(self, day: date, minutes: int) -> float:
        return wall_timestamp(datetime.combine(day, time(), self.zone) + timedelta(minutes=minutes))

    def __str__(self) -> str:
        return self.text


def _spans(text: str) -> Iterator[Span]:
    days, times = re.split(r"(?=\d)|$", text.lower(), maxsplit=1)
    found = [_SPAN.fullmatch(each) for each in re.split(r" ?, ?| and ", times or "0-24")]
    if not (text and all(found)):
        raise ValueError(f"'{text}' is not a window; {_EXAMPLE}")
    weekdays = parse_weekdays(days.rstrip(": ")) or range(7)
    for weekday, span in product(weekdays, filter(None, found)):
        start, end = _minutes(span[1]) % _MINUTES_IN_A_DAY, _minutes(span[2])
        _refuse_unclear(text, span[1], span[2], start, end)
        if start < end:
            yield Span(weekday, start, end)
        else:
            yield Span(weekday, start, _MINUTES_IN_A_DAY)
            yield Span((weekday + 1) % 7, 0, end)


def _refuse_unclear(text: str, first: str, last: str, start: int, end: int) -> None:
    if start == end:
        raise ValueError(f"'{text}' ends as it starts; for a whole day, write 00:00-24:00")
    # `9-5` and `1-5pm` are meant for the day, but would be open at night.
    is_morning_to_morning = end < start < 13 * 60 and end < 10 * 60 and not last.startswith("0")
    is_half_marked = last.endswith("m") and not first.endswith("m")
    if is_half_marked or (is_morning_to_morning and not last.endswith("m")):
        raise ValueError(f"'{text}' can be read in two ways; use 24 hours, as in 09:00-17:00")


def _minutes(text: str) -> int:
    found = _CLOCK.fullmatch(text)
    assert found
    hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
    if minute > 59 or hour * 60 + minute > _MINUTES_IN_A_DAY or (half and not 0 < hour <= 12):
        raise ValueError(f"'{text}' is not a time of day; write one from 00:00 to 24:00")
    return (hour % 12 + 12 * (half == "pm") if half else hour) * 60 + minute


def _merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for span in sorted(each for each in spans if each.start < each.end):
        if merged and merged[-1].weekday == span.weekday and merged[-1].end >= span.start:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return tuple(merged)
