"""How a rule counts its `{seq}`."""

from datetime import date
from typing import Literal

from pydantic import Field

from filemover.options import Options

_LENGTH_OF_PERIOD = {"never": 0, "yearly": len("2027"), "monthly": len("2027-01"), "daily": None}


class Sequence(Options):
    """The numbers of `{seq}`."""

    start: int = Field(default=1, ge=0, lt=10**18)
    """The first number. Raise it to go on from a number that another tool has reached."""
    reset: Literal["never", "daily", "monthly", "yearly"] = "never"
    """When the numbers begin again at `start`, in `settings.timezone`."""

    def period_of(self, day: date) -> str:
        """Return the text with which the ISO dates of all days in this day's period begin."""
        return day.isoformat()[: _LENGTH_OF_PERIOD[self.reset]]
