"""The lists of the `holidays` package, which is imported only when one is asked for."""

import re
import threading
import warnings
from datetime import date
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from holidays import HolidayBase

# The warnings filter belongs to the whole process.
_one_at_a_time = threading.Lock()


class Year(NamedTuple):
    """One year of one list."""

    holidays: frozenset[date]
    working_days: frozenset[date]
    is_covered: bool
    """False if the package lacks this year, for which it gives too few holidays or none."""


def parse_code(text: str) -> str:
    """Return a code such as `XFED` or `GB-ENG` in its usual spelling, or raise ValueError."""
    place, _, part = re.sub(r"[_/ ]", "-", text.strip()).partition("-")
    place = place.upper()
    if place not in _codes():
        raise ValueError(f"'{text}' is not a list of holidays; {advice_for_code(text)}")
    parts = {each.upper(): each for each in _list(place).subdivisions}
    if part.upper() in parts:
        return f"{place}-{parts[part.upper()]}"
    # The United Kingdom as a whole lacks the bank holidays that its parts do not share.
    if not part and _codes()[place] != "GB":
        return place
    aliases = {name.upper(): it for name, it in _list(place).subdivisions_aliases.items()}
    if meant := get_close_matches(part.upper(), aliases, 1, 0.8):
        advice = f"did you mean '{place}-{aliases[meant[0]]}'?"
    else:
        choices = [f"{place}-{each}" for each in parts.values()] or [place]
        advice = f"use one of: {', '.join(choices)}"
    raise ValueError(f"'{text}' names no region of {place}; {advice}")


def is_like_a_code(text: str) -> bool:
    return re.split(r"[-_/ ]", text.strip())[0].upper() in _codes()


def advice_for_code(text: str) -> str:
    """Name the code that is nearest to a misspelt code, or to a country's name."""
    from holidays.registry import COUNTRIES, FINANCIAL

    known = {
        word.upper(): words[1]
        for words in (*COUNTRIES.values(), *FINANCIAL.values())
        for word in words
    }
    word = re.sub(r"\W", "", text.upper())
    # Among so many short codes, swapped letters are likelier than the best ratio.
    nearest = [it for it in known if sorted(it) == sorted(word)] or get_close_matches(word, known)
    if nearest:
        return f"did you mean '{known[nearest[0]]}'?"
    return "write a code of the holidays package, such as XFED, DE or GB-ENG"


@cache
def year_of(code: str, year: int) -> Year:
    place, _, part = code.partition("-")
    ordinals = range(date(year, 1, 1).toordinal(), date(year, 12, 31).toordinal() + 1)
    with _one_at_a_time, warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)  # Some lists only warn of a year they lack.
        days = _list(place, part, year)
        working = frozenset(filter(days.is_working_day, map(date.fromordinal, ordinals)))
    return Year(frozenset(days), working, days.start_year <= year <= days.end_year and not doubts)


def _list(place: str, part: str = "", year: int | None = None) -> "HolidayBase":
    import holidays

    made: HolidayBase = getattr(holidays, place)(subdiv=part or None, years=year)
    return made


@cache
def _codes() -> dict[str, str]:
    """Return the main code for each code of a country or market."""
    from holidays.registry import COUNTRIES, FINANCIAL

    entities = (*COUNTRIES.values(), *FINANCIAL.values())
    return {code: words[1] for words in entities for code in words[1:] if code.isupper()}
