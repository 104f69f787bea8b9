"""The large files that are on their way now, in any process and on any host."""

from collections import defaultdict
from dataclasses import dataclass

from filemover.app.survey import Survey
from filemover.app.view import View
from filemover.engine.progress import READING
from filemover.journal.progress import ProgressRecord, ProgressTable

_STALLED_SECONDS = 15.0


@dataclass
class Progress:
    id: int
    rule: str
    file: str
    host: str
    activity: str
    done: int
    size: int | None
    rate: int
    """Bytes per second. It is 0 if nothing has moved for a while."""
    at: str | None


def in_progress(view: View) -> list[Progress]:
    if not (tables := view.tables):
        return []
    survey, names, found = Survey(view), view.names_by_id(), []
    streams: dict[int, list[ProgressRecord]] = defaultdict(list)
    for record in ProgressTable(tables.database).live():
        if record.claim not in survey.presence.lapsed_claims:
            streams[record.transfer].append(record)
    for number, records in sorted(streams.items()):
        if (transfer := tables.transfers.get(number)) and transfer.rule in names:
            it = min(records, key=_interest)
            activity = "verifying and finishing" if it.done == it.size else it.activity
            rate = it.rate if survey.now - it.noted_at < _STALLED_SECONDS else 0
            where = number, names[transfer.rule], transfer.path, it.host
            found.append(
                Progress(*where, activity, it.done, it.size, rate, view.iso_time(it.noted_at))
            )
    return found


def _interest(record: ProgressRecord) -> tuple[bool, bool, bool, int]:
    """Put first the unfinished stream of known size that is the furthest behind."""
    return record.done == record.size, record.size is None, record.activity == READING, record.done
