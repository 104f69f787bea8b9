"""Corrects the journal's times that lie in the future once the clock has been set back."""

import time

from filemover.journal.database import Database


def rewind_audiences(database: Database, seconds_ago: float = 0.0) -> None:
    """Make what has finished since `seconds_ago` news again. Call it in a transaction.

    What finished before an audience's horizon counts as told. Files that are dated later than now
    are from before the step, so they are marked as told one by one.
    """
    now = time.time()
    start = now - seconds_ago
    database.execute(
        "INSERT INTO announcements (rule, kind, transfer, finished_at, turn)"
        " SELECT audiences.rule, kind, id, finished_at, 0 FROM audiences"
        " JOIN transfers ON transfers.rule = audiences.rule"
        " WHERE horizon > ? AND finished_at > ? AND finished_at < horizon ON CONFLICT DO NOTHING",
        [now, now],
    )
    database.execute("UPDATE audiences SET horizon = ? WHERE horizon > ?", [start, start])
