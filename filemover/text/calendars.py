"""Business days."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from filemover.errors import NeedsOperator
from filemover.text.holiday_lists import year_of

OnHoliday = Literal["skip", "next", "previous"]

DAY = timedelta(days=1)
_USUAL_WEEKEND = frozenset({5, 6})


@dataclass(frozen=True)
class Calendar:
    """Without any lists or dates, it is open from Monday to Friday."""

    name: str = ""
    codes: tuple[str, ...] = ()
    """The lists of holidays. A day must be a working day in all of them."""
    closed: frozenset[date] = frozenset()
    open: frozenset[date] = frozenset()
    weekend: frozenset[int] | None = None
    """The closed weekdays, where Monday is 0. None leaves them to the lists."""

    def is_open(self, day: date) -> bool:
        """Return True on a business day. To act on the answer, call `require` too."""
        if day in self.open or day in self.closed:
            return day in self.open
        years = [year_of(code, day.year) for code in self.codes]
        if years and self.weekend is None:
            return all(day in year.working_days for year in years)
        weekend = _USUAL_WEEKEND if self.weekend is None else self.weekend
        return day.weekday() not in weekend and not any(day in year.holidays for year in years)

    def require(self, year: int) -> None:
        """Raise if the year's holidays are neither in the lists nor written under `closed`."""
        for code in self.codes:
            if not (year_of(code, year).is_covered or any(it.year == year for it in self.closed)):
                raise NeedsOperator(
                    f"the holidays of {code} in {year} are not known",
                    "upgrade the holidays package, or list them as closed under calendars",
                )

    def shift(self, day: date, business_days: int) -> date:
        """Return the business day that lies so many after `day`, or before it if negative."""
        step, left = DAY if business_days > 0 else -DAY, abs(business_days)
        while left:
            day += step
            self.require(day.year)
            left -= self.is_open(day)
        return day

    @property
    def identity(self) -> str:
        """A text that changes whenever the business days do."""
        weekend = self.weekend if self.weekend is None else sorted(self.weekend)
        closed, opened = (" ".join(map(str, sorted(each))) for each in (self.closed, self.open))
        return f"{' '.join(self.codes)}; {weekend}; closed {closed}; open {opened}"


WEEKDAYS = Calendar()
