"""Runs the real command line in a child process in which the Nth operation fails.

An operation is a call to a backend, a journal transaction, or a rule's command. The children are
forked from a server that has done all the importing, since there are thousands of them.
"""

import inspect
import multiprocessing
import os
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filemover.backends.base import Store
from filemover.backends.renaming import RenamingStore
from filemover.cli.main import main
from filemover.engine.connection_pool import ConnectionPool
from filemover.errors import InDoubt, NeedsOperator, ReplyLost, TryLater
from filemover.journal.database import Database, JournalError
from filemover.system.processes import Program

WAYS = ("error", "lost reply", "death")
DEATH = 99
_OPERATIONS = [
    *Store.__abstractmethods__,
    *RenamingStore.__abstractmethods__,
    *("stage_copy", "remove_source", "delete_folder", "sync", "sync_folders"),
]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.promises.preload"])


class Result(NamedTuple):
    status: int
    log: str

    @property
    def had_fault(self):
        return "INJECTED FAULT" in self.log


def run(folder, *arguments, way=None, at=0):
    log = Path(folder, "child.log")
    child = _context.Process(target=_child, args=(str(folder), arguments, way, at))
    child.start()
    child.join(120)
    child.kill()
    result = Result(child.exitcode, log.read_text())
    assert result.status in (0, 1, DEATH), result
    assert "Traceback" not in result.log and "unexpected" not in result.log, result.log
    return result


def _child(folder, arguments, way, at):
    os.chdir(folder)
    log = os.open("child.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(log, stream)
    if way:
        FaultInjector(way, at).install()
    sys.argv = ["filemover", *map(str, arguments)]
    main()


class FaultInjector:
    def __init__(self, way, at):
        self._way = way
        self._at = at
        self._numbers = count(1)

    @contextmanager
    def operation(self, name, error, lost):
        if next(self._numbers) != self._at:
            yield
            return
        os.write(2, f"INJECTED FAULT: {self._way} at {self._at}, {name}\n".encode())
        if self._way == "death":
            os._exit(DEATH)
        if self._way == "error":
            raise error("injected fault")
        yield
        raise lost("injected fault")

    def install(self):
        transaction, run_program, start_pool = (
            Database.transaction,
            Program.run,
            ConnectionPool.__init__,
        )

        @contextmanager
        def failing_transaction(database, **options):
            with self.operation("commit", JournalError, JournalError):  # noqa: SIM117
                with transaction(database, **options):
                    yield

        def failing_run(program, log):
            with self.operation("command", NeedsOperator, InDoubt):
                run_program(program, log)

        def start_failing_pool(pool, name, connection, *others):
            start_pool(pool, name, _FailingConnection(connection, self), *others)

        Database.transaction, Program.run = failing_transaction, failing_run
        ConnectionPool.__init__ = start_failing_pool

    def wrap(self, name, method):
        def call(*arguments, **options):
            with self.operation(name, TryLater, ReplyLost):
                return method(*arguments, **options)

        def stream(*arguments, **options):
            with self.operation(name, TryLater, ReplyLost):
                yield from method(*arguments, **options)

        return stream if inspect.isgeneratorfunction(method) else call


class _FailingConnection:
    def __init__(self, connection, injector):
        self._connection = connection
        self._injector = injector

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def connect(self):
        client = self._connection.connect()
        # The instance is patched, so that a backend's calls to its own methods count too.
        for name in set(_OPERATIONS):
            if hasattr(client, name):
                setattr(client, name, self._injector.wrap(name, getattr(client, name)))
        return client
