"""A rulebook joined to a journal and to live connections."""

import os
import shutil
import threading
import time
from copy import copy
from datetime import datetime

from filemover.engine.homes import enrol
from filemover.engine.journey.resume import download
from filemover.engine.pool import Pool
from filemover.engine.route import Route
from filemover.engine.selection import selections
from filemover.journal.journal import Journal
from filemover.journal.rules import split_name
from filemover.rules.rulebook import Rulebook


class Engine:
    def __init__(
        self,
        rulebook: Rulebook,
        journal: Journal,
        *,
        previous: "Engine | None" = None,
        fixed_now: datetime | None = None,
        rule_ids: dict[str, int] | None = None,
    ) -> None:
        """`previous` is the engine before a reload, whose unchanged connections are kept.

        `rule_ids` are given if another process has enrolled these rules.
        """
        self.rulebook = rulebook
        self.journal = journal
        self.fixed_now = fixed_now
        self.stopping: threading.Event = previous.stopping if previous else threading.Event()
        self.pools: dict[str, Pool] = {}
        for name, connection in rulebook.connections.items():
            kept = previous.pools.get(name) if previous else None
            same = kept and kept.connection == connection
            self.pools[name] = kept if kept and same else Pool(name, connection)
            if throttle := self.pools[name].throttle:
                throttle.stopping = self.stopping
        with journal.commit():
            self.rule_ids = rule_ids or enrol(rulebook, journal, time.time())
            self.homes = journal.rules.homes()
        self.routes: dict[str, Route] = {
            name: Route(self, name, selection) for name, selection in selections(rulebook).items()
        }
        for name, route in previous.routes.items() if previous else ():
            if name in self.routes:
                self.routes[name].succeed(route)

    def twins(self) -> list[Route]:
        """The same rules on other hosts' own folders. An operator may decide on their transfers."""
        twins = []
        for record in self.journal.rules.all():
            name, host = split_name(record)
            if host and name in self.routes and record.id != self.rule_ids[name]:
                twins.append(copy(self.routes[name]))
                twins[-1].id = record.id
        return twins

    def sweep_spool(self) -> None:
        """Remove what dead workers left. Each batch's folder is named for its claim."""
        folders = os.listdir(self.journal.spool)
        for name in set(folders) - self.journal.claims.tokens():
            shutil.rmtree(self.journal.spool / name, ignore_errors=True)
        download.sweep(self.journal)

    def close(self) -> None:
        for pool in self.pools.values():
            pool.close_idle(0)
