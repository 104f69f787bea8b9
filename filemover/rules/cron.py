"""Five cron fields, with cron's own meaning."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Cron:
    text: str

    @classmethod
    def parse(cls, text: str) -> "Cron":
        """Raises ValueError."""
        raise ValueError("cron schedules are not built yet")

    def next_after(self, moment: datetime) -> datetime:
        """The first slot later than `moment`, in `moment`'s time zone."""
        raise NotImplementedError
