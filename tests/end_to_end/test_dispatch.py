"""A journal error while batches are being handed out."""

from filemover.engine.worker_pool import WorkerPool
from filemover.journal.database import JournalError
from tests.end_to_end.forked_commands import started


def _lose_the_journal_once():
    start = WorkerPool.start_worker_process

    def fail(_):
        WorkerPool.start_worker_process = start
        raise JournalError("it is away")

    WorkerPool.start_worker_process = fail


def test_no_claimed_batch_is_left_without_a_worker(project, site_of):
    far = site_of("sftp")
    project.rule({"far": far}, to=far.location("far"), after=["true"])
    for name in "ab":
        project.put(f"in/{name}", b"1")
    with started(project, "once", prepare=_lose_the_journal_once) as command:
        command.finish()
    assert "it is away" in command.log
    assert far.files().keys() == {"a", "b"}
