"""Notes in the journal how far a large file has come, for a console in any process to show."""

import time
from contextlib import closing, suppress

from filemover.core.transfer import Transfer
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.journal.progress import ProgressRecord, ProgressTable
from filemover.model import Chunks
from filemover.text.names import printable

READING = "reading"

_NOTE_SECONDS = 2.0


def watched(
    journal: Journal, transfer: Transfer, activity: str, size: int | None, chunks: Chunks
) -> Chunks:
    """Pass on a stream of `size` bytes. One that ends within a moment writes nothing."""
    claim, host = transfer.claim or "", journal.host.name
    start = ProgressRecord(transfer.id, printable(activity), claim, host, 0, size, 0, 0.0)
    return _noting(journal, start, chunks)


def _noting(journal: Journal, last: ProgressRecord, chunks: Chunks) -> Chunks:
    done, noted = 0, time.monotonic()
    with closing(chunks):
        for chunk in chunks:
            yield chunk
            done += len(chunk)
            if (seconds := time.monotonic() - noted) >= _NOTE_SECONDS:
                rate = int((done - last.done) / seconds)
                last, noted = last._replace(done=done, rate=rate), time.monotonic()
                _note(journal, last)
    if last.done:
        _note(journal, last._replace(done=done, size=done, rate=0))


def _note(journal: Journal, record: ProgressRecord) -> None:
    # The transfer's next commit meets the same error, at a point where that is handled.
    with suppress(JournalError), journal.commit(durable=False):
        ProgressTable(journal.database).note(record._replace(noted_at=time.time()))
