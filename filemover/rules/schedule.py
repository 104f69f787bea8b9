"""When a rule runs: a duration, cron lines, or `manual`."""

from dataclasses import dataclass
from typing import Annotated

from filemover.options import TEXTS_SCHEMA, Scope, from_texts
from filemover.rules.cron import Cron
from filemover.text.units import format_exact_duration, parse_duration

_SHORTEST_INTERVAL = 0.1


@dataclass(frozen=True)
class Interval:
    seconds: float

    def __str__(self) -> str:
        return format_exact_duration(self.seconds)


@dataclass(frozen=True)
class Manual:
    pass


def parse_cron(texts: list[str], scope: Scope) -> Cron:
    return Cron.parse(*texts, calendar=scope.calendar, on_holiday=scope.on_holiday)


def _schedule(texts: list[str], scope: Scope) -> Interval | Cron | Manual:
    text = texts[0]
    if len(texts) > 1 or text.startswith("@") or len(text.split()) > 2:
        return parse_cron(texts, scope)
    if text.strip().lower() == "manual":
        return Manual()
    try:
        seconds = parse_duration(text)
    except ValueError:
        raise ValueError(
            f"'{text}' is not a schedule; write a duration such as 30s, "
            'five cron fields such as "0 6 * * 1-5", or manual'
        ) from None
    if seconds < _SHORTEST_INTERVAL:
        raise ValueError("this is too often; write 100ms or more")
    return Interval(seconds)


Schedule = Annotated[Interval | Cron | Manual, from_texts(_schedule), TEXTS_SCHEMA]
