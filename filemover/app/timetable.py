"""Says for `check` when each rule will run."""

from collections.abc import Iterator
from itertools import islice

from filemover.engine.restrictions import require_calendar
from filemover.errors import MoverError, with_remedy
from filemover.model import Finding
from filemover.rules.timing import Timing
from filemover.text.dates import format_moment

_RUNS_SHOWN = 5
_DAYS_OF_WARNING = 90


def describe_times(timing: Timing, now: float) -> Iterator[str]:
    """Yield a line each for the rule's next runs, its window and its next deadline."""
    zone, window = timing.zone, timing.window
    if runs := [_describe_run(timing, slot) for slot in islice(timing.runs(now), _RUNS_SHOWN)]:
        yield f"next runs: {', '.join(runs)}"
    if window and (opening := window.opens_at(now)):
        state = "is open" if opening == now else f"opens {format_moment(opening, zone)}"
        yield f"the window {window} {state}"
    if (calendar := timing.rule.calendar) and not (runs or window):
        yield f"files move on the closed days of {calendar.name} too, as there is no window"
    if deadline := timing.next_deadline(now):
        yield f"next deadline: {format_moment(deadline, zone)}"


def _describe_run(timing: Timing, slot: float) -> str:
    text = format_moment(slot, timing.zone)
    opening = timing.window.opens_at(slot) if timing.window else slot
    if opening and opening > slot:
        return f"{text} (work waits until {format_moment(opening, timing.zone)})"
    return text


def check_calendar(timing: Timing, now: float) -> Iterator[Finding]:
    """Report a calendar whose holidays have run out, or soon will."""
    for days in (0, _DAYS_OF_WARNING):
        try:
            require_calendar(timing, now + days * 86400)
        except MoverError as error:
            yield Finding(with_remedy(error.cause, error.remedy), is_error=not days)
            return
