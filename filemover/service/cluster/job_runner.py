"""Takes jobs from Procrastinate for this host, and requeues the jobs of dead hosts.

Procrastinate's own worker has one limit for all queues, so a stalled rule would take up the room of
the others. This runner asks only for the queues that have room.
"""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import psycopg
from procrastinate import PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg_pool import AsyncConnectionPool

from filemover.journal.database import JournalError
from filemover.journal.leases import LEASE_SECONDS
from filemover.journal.postgres import conninfo
from filemover.system.secrets import Secret

_HEARTBEAT_SECONDS = 2.0
_POLL_SECONDS = 0.5
_CONNECT_SECONDS = 3.0
# A retried job waits for its time by the database's clock, which may be behind this host's.
_LONG_AGO = datetime.fromtimestamp(0, UTC)

Done = Callable[[], None]


class Handler(NamedTuple):
    """The functions that serve one queue. Both return at once."""

    has_room: Callable[[], bool]
    start: Callable[..., None]
    """A function that takes `Done` and the job's arguments."""


class JobRunner:
    def __init__(self, url: Secret) -> None:
        self._url = url
        self.handlers: Mapping[str, Handler] = {}
        self._ended: deque[Job] = deque()
        self._id: int | None = None
        self._is_stopping = False
        self._loop = asyncio.new_event_loop()
        self._wakeup = asyncio.Event()
        self.thread = threading.Thread(
            target=lambda: self._loop.run_until_complete(self._work()), daemon=True
        )
        # These libraries' warnings repeat what the rules report, and may quote the URL.
        for name in ("procrastinate", "psycopg"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

    def wake(self) -> None:
        self._loop.call_soon_threadsafe(self._wakeup.set)

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()
        self.thread.join(_CONNECT_SECONDS)

    async def _work(self) -> None:
        while not self._is_stopping:
            try:
                await self._connect_and_serve()
            except (ConnectorException, psycopg.Error, JournalError):
                await asyncio.sleep(_POLL_SECONDS)

    async def _connect_and_serve(self) -> None:
        pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            conninfo(self._url, "filemover jobs"),
            min_size=1,
            timeout=_CONNECT_SECONDS,
            # Without autocommit, a pause of this process could leave a job's row locked.
            configure=lambda connection: connection.set_autocommit(True),
            open=False,
        )
        async with pool:
            connector = PsycopgConnector()
            await connector.open_async(pool)
            manager = JobManager(connector)
            # A new worker id lets a job whose reply was lost be requeued like a dead host's.
            if self._id:
                await manager.unregister_worker(self._id)
            self._id = await manager.register_worker()
            listening = manager.listen_for_jobs(on_notification=self._on_notification)
            listener = asyncio.create_task(listening)
            try:
                await self._serve(manager, self._id, listener)
            finally:
                listener.cancel()
                await asyncio.gather(listener, return_exceptions=True)
            await self._finish_ended(manager)
            await manager.unregister_worker(self._id)

    async def _on_notification(self, **_: object) -> None:
        self._wakeup.set()

    async def _serve(self, manager: JobManager, me: int, listener: asyncio.Task[None]) -> None:
        next_heartbeat = 0.0
        while not (self._is_stopping or listener.done()):
            self._wakeup.clear()
            if time.monotonic() > next_heartbeat:
                next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
                await manager.update_heartbeat(me)
                await _retry_stalled(manager)
            await self._finish_ended(manager)
            handlers = self.handlers
            queues = [queue for queue, handler in handlers.items() if handler.has_room()]
            if queues and (job := await manager.fetch_job(queues, me)):
                handlers[job.queue].start(partial(self._end, job), **job.task_kwargs)
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wakeup.wait(), _POLL_SECONDS)

    def _end(self, job: Job) -> None:
        self._ended.append(job)
        self.wake()

    async def _finish_ended(self, manager: JobManager) -> None:
        while self._ended:
            job = self._ended.popleft()
            await _unless_overtaken(manager.finish_job(job, Status.SUCCEEDED, delete_job=True))


async def _retry_stalled(manager: JobManager) -> None:
    await manager.prune_stalled_workers(LEASE_SECONDS)
    for job in await manager.get_stalled_jobs(seconds_since_heartbeat=LEASE_SECONDS):
        await _unless_overtaken(manager.retry_job(job, retry_at=_LONG_AGO))


async def _unless_overtaken(change: Awaitable[None]) -> None:
    """Make a change to a job, unless another host has retried or finished that job first."""
    try:
        await change
    except Exception as error:
        if not isinstance(error.__cause__, psycopg.errors.RaiseException):
            raise
