"""Turns a server's change notifications into hints. Scans find whatever the notifications miss."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing

from filemover.backends.base import Change
from filemover.backends.renaming import is_temporary
from filemover.engine.connection_pool import LOGIN_PAUSE, ConnectionPool
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.errors import LoginRefused, MoverError
from filemover.journal.database import JournalError

_RECHECK_SECONDS = 2.0
_RECONNECT_AFTER = 30.0


class RemoteWatcher:
    """Watches all the folders of one connection, over one session beside those of its pool."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._folders: dict[str, bool] = {}
        self._schedulers: dict[str, list[RuleScheduler]] = {}
        self._stop = threading.Event()

    def add(self, scheduler: RuleScheduler, folder: str, recursive: bool) -> None:
        self._folders[folder] = recursive or self._folders.get(folder, False)
        self._schedulers.setdefault(folder, []).append(scheduler)

    def start(self) -> None:
        threading.Thread(target=self._supervise, daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _supervise(self) -> None:
        """Keep a watch going while the connection is neither paused nor outside its window."""
        while not self._stop.is_set():
            if self._may_log_in():
                over = threading.Event()
                threading.Thread(target=self._watch, args=(over,), daemon=True).start()
                while not self._stop.wait(_RECHECK_SECONDS) and self._may_log_in():
                    pass
                over.set()
            self._stop.wait(_RECHECK_SECONDS)

    def _may_log_in(self) -> bool:
        context = next(iter(self._schedulers.values()))[0].context
        try:
            return context.restrictions.on_source(time.time()) is None
        except JournalError:
            return False

    def _watch(self, over: threading.Event) -> None:
        while not over.is_set():
            try:
                # The pool logs in first, so that a wrong password is tried only once.
                with self._pool.source():
                    pass
                with closing(self._pool.connection.connect()) as client:
                    for change in client.changes(self._folders, over):
                        _pass_on(change, self._schedulers[change.folder])
            except MoverError as error:  # The scans report what is wrong with the server.
                over.wait(LOGIN_PAUSE if isinstance(error, LoginRefused) else _RECONNECT_AFTER)


def _pass_on(change: Change, schedulers: Sequence[RuleScheduler]) -> None:
    for scheduler in schedulers:
        if change.path is None:
            scheduler.request_scan()
        elif not is_temporary(change.path):
            scheduler.hint(change.path, renamed=change.renamed)
