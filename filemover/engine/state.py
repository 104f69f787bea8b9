"""What all rules of one rules file share: the journal, the connections and the stored ids."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.duplicates import DuplicateFinder
from filemover.engine.folder_history import FolderHistory
from filemover.engine.places import Places
from filemover.engine.registration import Registration, register
from filemover.engine.selection import selections
from filemover.journal.journal import Journal, Tables
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog
from filemover.system.spare_threads import SpareThreads

Admission = Callable[[Rulebook, Tables], AbstractContextManager[None]]


class EngineState:
    def __init__(
        self,
        rulebook: Rulebook,
        journal: Journal,
        previous: "EngineState | None",
        fixed_now: datetime | None,
        registration: Registration | None,
        admit: Admission | None,
    ) -> None:
        self.rulebook = rulebook
        self.journal = journal
        self.fixed_now = fixed_now
        self.stopping: threading.Event = previous.stopping if previous else threading.Event()
        self.threads: SpareThreads = previous.threads if previous else SpareThreads()
        self._admit: Admission | None = previous._admit if previous else admit
        self.is_replaced = False
        """True once a reload has brought other rules, so that these must start no more work."""
        self.places = Places(rulebook)
        self.pools: dict[str, ConnectionPool] = {}
        for name, connection in rulebook.connections.items():
            earlier = previous.pools.get(name) if previous else None
            same = earlier and earlier.connection == connection
            others = (*self.pools.values(), *(previous.pools.values() if previous else ()))
            pool = earlier if earlier and same else ConnectionPool(name, connection, others)
            self.pools[name] = pool
            if throttle := self.pools[name].throttle:
                throttle.stopping = self.stopping
        self.selections = selections(rulebook, self.places)
        finder = DuplicateFinder(rulebook, self.places, self.selections, journal)
        for found in () if registration else finder.find():
            details = {"files": found.files, "cause": found.cause, "remedy": found.remedy}
            joblog.Log(found.rule).warning("would_repeat", **details)
        with journal.commit(), self._admit(rulebook, journal) if self._admit else nullcontext():
            self.registration = registration or register(
                rulebook, self.places, journal, time.time()
            )
            self.homes = journal.rules.homes()
            self.has_former_owners = journal.former_owners.any()
        self.rule_ids = self.registration.rule_ids
        self.folder_history = FolderHistory(rulebook, self.places, journal)
