"""Numbers, sizes and times as a page shows them."""

import re
from datetime import date, datetime

from markupsafe import Markup

from filemover.text.units import format_size

_NEAR_DAYS = {-1: "yesterday", 0: "today", 1: "tomorrow"}
# The subject of "sh exited" or "data is a folder" is a name, whose letter case matters.
_STARTS_WITH_A_WORD = re.compile(
    r"(it|this|that|there|nothing) |(?!filemover)[a-z]+,? (?!(is|was|has|exists|exited|does)\b)"
)


def number(count: int) -> str:
    return f"{count:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size(amount: float | None) -> str:
    if amount is None:
        return "unknown size"
    return re.sub(r"(?=[kMGT]B$)|(?<=\d)(?=B$)", " ", format_size(int(amount)))


def sentence(text: str) -> str:
    """Make a sentence of a cause or remedy, unless it starts with what may be a name or a path."""
    start = text[0].upper() + text[1:] if _STARTS_WITH_A_WORD.match(text) else text
    is_closed = not text or text.endswith((".", "?", "!"))
    return start + "." * (not is_closed)


def short_day(iso_time: str) -> str:
    return f"{datetime.fromisoformat(iso_time):%a %-d %b}"


def clock(iso_time: str) -> str:
    return iso_time[11:16]


def long_time(iso_time: str) -> str:
    return f"{datetime.fromisoformat(iso_time):%A %-d %B %Y at %H:%M}"


def time_element(iso_time: str | None, today: date, seconds: bool = False) -> Markup:
    """Return a time such as "yesterday 14:05" or "Tue 5 Jan 14:05", with the exact one as a tip."""
    if not iso_time:
        return Markup()
    day = date.fromisoformat(iso_time[:10])
    year = f" {day.year}" * (day.year != today.year)
    words = _NEAR_DAYS.get((day - today).days) or short_day(iso_time) + year
    element = Markup('<time datetime="{0}" title="{0}">{1} {2}</time>')
    return element.format(iso_time, words, iso_time[11 : 19 if seconds else 16])
