"""Dates and weekdays, as people type them."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo

from filemover.text.units import parse_duration

TO = r"(?:\s*(?:[-\u2010-\u2015\u2212]|\.\.)\s*|\s+(?:to|through|until)\s+)"
"""A regular expression for what stands between the two ends of a range."""

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": range(7), "weekdays": range(5), "weekend": (5, 6), "weekends": (5, 6)}
_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DATE_RANGE = re.compile(r"\s+(?:-|to|through|until)\s+|[\u2013\u2014]|\.\.", re.IGNORECASE)
_LONGEST_RANGE = 366


def parse_weekdays(text: str) -> frozenset[int]:
    """Parse days such as `Mon-Fri` or `Sat, Sun`, where Monday is 0. Raises ValueError."""
    days: set[int] = set()
    for part in re.findall(r"[^\s,/&]+", re.sub(TO, "-", text.lower().replace(" and ", ","))):
        if part in _GROUPS:
            days.update(_GROUPS[part])
        else:
            start, dash, end = part.partition("-")
            first, last = _weekday(start), _weekday(end if dash else start)
            days.update((first + ahead) % 7 for ahead in range((last - first) % 7 + 1))
    return frozenset(days)


def _weekday(text: str) -> int:
    word = text.removesuffix(".")
    for number, name in enumerate(_WEEKDAYS):
        if len(word) >= 2 and f"{name}s".startswith(word):
            return number
    raise ValueError(f"'{text}' is not a weekday; write it like Mon, Mon-Fri or Sat,Sun")


def parse_dates(text: str) -> frozenset[date]:
    """Parse one date, or a range such as `2027-12-24 to 2027-12-31`. Raises ValueError."""
    ends = [_date(each.strip()) for each in _DATE_RANGE.split(text, maxsplit=1)]
    first, last = ends[0].toordinal(), ends[-1].toordinal()
    if first > last:
        raise ValueError(f"the dates '{text}' run backwards; write the earlier one first")
    if last - first > _LONGEST_RANGE:
        raise ValueError(f"'{text}' is more than a year; correct it, or write a range for each")
    return frozenset(map(date.fromordinal, range(first, last + 1)))


def _date(text: str) -> date:
    if not (found := as_date(text)):
        raise ValueError(f"'{text}' is not a date with a year; write it like 2027-12-24")
    return found


def as_date(text: str) -> date | None:
    """Return the day that `text` names, if it names one. Raises ValueError if it could name two."""
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text.strip().lower())
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-\u2010\u2011/.,]|(?<=sep)t\b", " ", words).strip()
    readings = set()
    for form in _FORMATS:
        with suppress(ValueError):
            readings.add(datetime.strptime(words, form).date())  # noqa: DTZ007, it has no time
    if len(readings) > 1:
        choices = " or ".join(map(str, sorted(readings)))
        raise ValueError(f"'{text}' can be read in two ways; write {choices}")
    return readings.pop() if readings else None


def parse_moment(text: str) -> datetime | float:
    """Parse a date, with or without a time, or else a duration in seconds. Raises ValueError."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip().replace("/", "-"))
    with suppress(ValueError):
        return parse_duration(text)
    if day := as_date(text):
        return datetime.combine(day, time())
    raise ValueError(f"'{text}' is neither a date nor a duration; write it like 2027-01-31 or 7d")


def format_moment(moment: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%a %Y-%m-%d %H:%M}"


def wall_timestamp(wall: datetime) -> float:
    """Return when the clock first shows this time or, if it skips it, the moment of the jump."""
    while is_skipped(wall):
        wall += timedelta(minutes=1)
    return wall.timestamp()


def is_skipped(wall: datetime) -> bool:
    return wall.timestamp() > wall.replace(fold=1).timestamp()
