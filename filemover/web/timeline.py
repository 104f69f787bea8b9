"""Puts all that has happened to a file into the order of time."""

import math
from datetime import datetime
from typing import Literal, NamedTuple

from filemover.app.history import DeliveryDetails, EventDetails, TransferDetails
from filemover.app.status import STUCK


class Moment(NamedTuple):
    at: str | None
    kind: Literal["found", "failure", "action", "delivery"]
    details: EventDetails | DeliveryDetails | None = None


def timeline(file: TransferDetails) -> list[Moment]:
    """Sort by time. Times are whole seconds, and within one the likeliest order decides."""
    first, middle, last = [], [], []
    for event in file.events:
        moment = Moment(event.at, "action" if event.user else "failure", event)
        if event.resent_as == file.id:
            first.append(moment)
        elif event.resent_as or (file.state in STUCK and event is file.events[-1]):
            last.append(moment)
        else:
            middle.append(moment)
    deliveries = [Moment(each.at, "delivery", each) for each in file.deliveries]
    moments = [*first, Moment(file.found_at, "found"), *middle, *deliveries, *last]
    return sorted(moments, key=_seconds)


def _seconds(moment: Moment) -> float:
    """Return the moment's time. A delivery that has not happened comes last."""
    return datetime.fromisoformat(moment.at).timestamp() if moment.at else math.inf
