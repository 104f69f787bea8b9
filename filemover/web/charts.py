"""The geometry of the charts, which the templates draw as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from filemover.app.volume import Day, Period
from filemover.web.formats import counted, short_day

_SMALLEST_BAR = 1.5
# A day's bar tells its kind by its height too, for those who cannot tell the colours apart.
_HEIGHTS = {"bad": 20, "warn": 20, "good": 13, "idle": 4}
_DAY_WIDTH = 6


class Bar(NamedTuple):
    """A period's place in the chart, in percent."""

    period: Period
    x: float
    width: float
    height: float


class Chart(NamedTuple):
    bars: list[Bar]
    top: int
    """The number of files at the top of the scale."""
    files: int
    size: int


def chart(periods: Sequence[Period]) -> Chart:
    top, width = _round_up(max(each.files for each in periods)), 100 / len(periods)
    bars = []
    for index, period in enumerate(periods):
        height = max(100 * period.files / top, _SMALLEST_BAR) if period.files else 0
        bars.append(Bar(period, round(index * width, 2), round(width, 2), round(height, 2)))
    return Chart(bars, top, sum(it.files for it in periods), sum(it.size for it in periods))


def _round_up(count: int) -> int:
    """Return a round number of at least `count`, whose half is whole too."""
    unit: int = 10 ** int(math.log10(max(count, 1)))
    tops = (unit * factor for factor in (1, 2, 3, 4, 5, 6, 8, 10))
    return next(top for top in tops if top >= count and top % 2 == 0)


def strip(days: Sequence[Day]) -> Markup:
    """Draw one small bar for each day. A template would take ten times as long for a page."""
    bars = []
    for index, day in enumerate(days):
        tone = "bad" if day.failures else "warn" if day.late else "good" if day.files else "idle"
        facts = [f"{counted(day.files, 'file')} delivered", "late" * bool(day.late)]
        facts.append(counted(day.failures, "failure") if day.failures else "")
        bars.append(
            f'<rect class="{tone}" x="{index * _DAY_WIDTH}" y="{20 - _HEIGHTS[tone]}" width="4" '
            f'height="{_HEIGHTS[tone]}" rx="1.5"><title>{short_day(day.date)}: '
            f"{', '.join(filter(None, facts))}</title></rect>"
        )
    good = counted(sum(bool(day.files) for day in days), "day")
    bad = counted(sum(bool(day.failures or day.late) for day in days), "day")
    return Markup(
        f'<svg class="strip" viewBox="0 0 {len(days) * _DAY_WIDTH - 2} 20" role="img" '
        f'aria-label="Deliveries on {good}, trouble on {bad}">{"".join(bars)}</svg>'
    )
