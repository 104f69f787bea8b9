"""Puts jobs into Procrastinate's tables, within the journal's transactions.

A job only says where to look. Whether there is anything to do, and who may do it, is in the
journal, so one that is lost, repeated or finished twice does no harm.
"""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.journal.database import JournalUnreachable
from filemover.journal.leases import LEASE_SECONDS
from filemover.journal.postgres import PostgresDatabase, missing_extra

try:
    from procrastinate import SyncPsycopgConnector
    from procrastinate.exceptions import ConnectorException
    from procrastinate.jobs import Job
    from procrastinate.manager import JobManager
    from procrastinate.schema import SchemaManager
except ImportError:
    raise missing_extra() from None


def scan_queue(rule: int) -> str:
    return f"scan-{rule}"


def advance_queue(rule: int) -> str:
    return f"advance-{rule}"


class Offered(NamedTuple):
    """A rule's `advance` jobs that have not ended."""

    ids: set[int]
    waiting: int
    """The number of jobs that no host has begun."""


class Jobs:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._manager = JobManager(SyncPsycopgConnector())
        with database.transaction():
            if "procrastinate_jobs" not in database.tables():
                database.run_script(SchemaManager.get_schema())

    def workers(self) -> int:
        sql = (
            "SELECT COUNT(*) FROM procrastinate_workers"
            " WHERE last_heartbeat > now() - make_interval(secs => ?)"
        )
        return int(self._database.rows(sql, [LEASE_SECONDS])[0][0])

    def rewind_heartbeats(self) -> None:
        """Let a dead host's jobs stall on time, even if the database's clock was set back."""
        self._database.execute(
            "UPDATE procrastinate_workers SET last_heartbeat = clock_timestamp()"
            " WHERE last_heartbeat > clock_timestamp()"
        )

    def offered(self, rule: int) -> Offered:
        rows = self._database.rows(
            "SELECT args, status = 'todo' FROM procrastinate_jobs WHERE queue_name = ?",
            [advance_queue(rule)],
        )
        ids = {each for arguments, _ in rows for each in arguments["ids"]}
        return Offered(ids, sum(is_waiting for _, is_waiting in rows))

    def ask_for_scan(self, rule: int) -> None:
        """Queue a `scan` job, unless the rule has such a job or a leader.

        A `queueing_lock` would do that too, but would keep a stalled job from being retried.
        """
        queue = scan_queue(rule)
        sql = (
            "SELECT 1 FROM procrastinate_jobs WHERE queue_name = ? UNION ALL SELECT 1"
            " FROM locks JOIN leases USING (owner) WHERE rule = ? AND purpose = 'run'"
        )
        if not self._database.rows(sql, [queue, rule]):
            with self._database.transaction():
                if not self._database.rows(sql, [queue, rule]):
                    self._defer([Job(queue=queue, task_name="scan", lock=None, queueing_lock=None)])

    def offer(self, rule: int, batches: Sequence[list[int]]) -> None:
        job = Job(queue=advance_queue(rule), task_name="advance", lock=None, queueing_lock=None)
        if batches:
            with self._database.transaction():
                self._defer([job.evolve(task_kwargs={"ids": ids}) for ids in batches])

    def _defer(self, jobs: list[Job]) -> None:
        try:
            self._manager.batch_defer_jobs(jobs, connection=self._database.connection)
        except ConnectorException as error:
            raise JournalUnreachable(f"cannot add a job: {error.__cause__}") from None
