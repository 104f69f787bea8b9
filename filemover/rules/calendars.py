"""One entry under `calendars`, and a rule's `calendar`."""

from datetime import date
from difflib import get_close_matches
from typing import Annotated, Self

from pydantic import model_validator

from filemover.options import OneOrMore, Options, Scope, from_text
from filemover.text import holiday_lists
from filemover.text.calendars import Calendar
from filemover.text.dates import parse_dates, parse_weekdays

_NONE = "none"


def _weekend(text: str, _scope: Scope) -> frozenset[int]:
    return frozenset() if text.lower() == _NONE else parse_weekdays(text)


_Dates = OneOrMore[Annotated[frozenset[date], from_text(lambda text, _: parse_dates(text))]]
_Code = Annotated[str, from_text(lambda text, _: holiday_lists.parse_code(text))]


class CalendarOptions(Options):
    """Which days are business days."""

    holidays: OneOrMore[_Code] = ()
    """Codes of the `holidays` package, such as `XFED` or `GB-ENG`. All their holidays count."""
    closed: _Dates = ()
    """More days that are closed: dates, or ranges such as `2027-12-24 to 2027-12-31`."""
    open: _Dates = ()
    """Days that are open, although they are holidays or fall on the weekend."""
    weekend: OneOrMore[Annotated[frozenset[int], from_text(_weekend)]] | None = None
    """The closed weekdays, or `none`. By default those of `holidays`, or else `Sat,Sun`."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        calendar = self.named("")
        if both := calendar.closed & calendar.open:
            raise ValueError(f"{min(both)} is both closed and open; take it out of one list")
        if len(calendar.weekend or ()) == 7:
            raise ValueError("the weekend is the whole week; leave at least one day open")
        return self

    def named(self, name: str) -> Calendar:
        closed, opened = (frozenset[date]().union(*each) for each in (self.closed, self.open))
        weekend = None if self.weekend is None else frozenset[int]().union(*self.weekend)
        return Calendar(name, self.holidays, closed, opened, weekend)


def find_calendar(text: str, scope: Scope) -> Calendar | None:
    """Return the calendar with this name or code, or None for `none`. Raises ValueError."""
    if text in scope.calendars:
        return scope.calendars[text]
    if text.lower() == _NONE:
        return None
    names = {name.lower(): name for name in scope.calendars}
    # A misspelt name must not be taken for one of the many short codes.
    if text.lower() not in names and holiday_lists.is_like_a_code(text):
        code = holiday_lists.parse_code(text)
        return Calendar(code, (code,))
    if nearest := get_close_matches(text.lower(), names, 1):
        advice = f"did you mean '{names[nearest[0]]}'?"
    else:
        advice = holiday_lists.advice_for_code(text)
        advice += f" (under calendars there are: {', '.join(scope.calendars)})" * bool(names)
    raise ValueError(f"there is no calendar '{text}'; {advice}")


CalendarName = Annotated[Calendar | None, from_text(find_calendar)]
