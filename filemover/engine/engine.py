"""A rulebook joined to a journal and to live connections."""

import os
import shutil
import threading
import time
from copy import copy
from datetime import datetime

from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.folder_history import FolderHistory
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.resume import download
from filemover.engine.places import Places
from filemover.engine.registration import Registration, register
from filemover.engine.repeats import Repeats
from filemover.engine.rule_context import RuleContext
from filemover.engine.selection import selections
from filemover.journal.journal import Journal
from filemover.journal.rules import split_name
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog


class Engine:
    def __init__(
        self,
        rulebook: Rulebook,
        journal: Journal,
        *,
        previous: "Engine | None" = None,
        fixed_now: datetime | None = None,
        registration: Registration | None = None,
    ) -> None:
        """`previous` is the engine before a reload, whose unchanged connections are kept.

        `registration` is given if another process has registered these rules.
        """
        self.rulebook = rulebook
        self.journal = journal
        self.fixed_now = fixed_now
        self.stopping: threading.Event = previous.stopping if previous else threading.Event()
        self.pools: dict[str, ConnectionPool] = {}
        for name, connection in rulebook.connections.items():
            kept = previous.pools.get(name) if previous else None
            same = kept and kept.connection == connection
            self.pools[name] = kept if kept and same else ConnectionPool(name, connection)
            if throttle := self.pools[name].throttle:
                throttle.stopping = self.stopping
        self.places = Places(rulebook)
        every = selections(rulebook, self.places)
        for repeat in () if registration else Repeats(rulebook, self.places, every, journal).find():
            details = {"files": repeat.files, "cause": repeat.cause, "remedy": repeat.remedy}
            joblog.Log(repeat.rule).warning("would_repeat", **details)
        with journal.commit():
            self.registration = registration or register(
                rulebook, self.places, journal, time.time()
            )
            self.homes = journal.rules.homes()
        self.rule_ids = self.registration.rule_ids
        self.folder_history = FolderHistory(rulebook, self.places, journal)
        self.contexts: dict[str, RuleContext] = {
            name: RuleContext(self, name, selection) for name, selection in every.items()
        }
        for name, context in previous.contexts.items() if previous else ():
            if name in self.contexts:
                self.contexts[name].succeed(context)

    def twins(self) -> list[RuleContext]:
        """The same rules on other hosts' own folders. An operator may decide on their transfers."""
        twins = []
        for record in self.journal.rules.all():
            name, host = split_name(record)
            if host and name in self.contexts and record.id != self.rule_ids[name]:
                twins.append(copy(self.contexts[name]))
                twins[-1].id = record.id
        return twins

    def former_contexts(self) -> list[RuleContext]:
        """Stand in for the rules that have left the rules file, so that files can be skipped."""
        formers = []
        for record in self.journal.rules.all() if self.contexts else ():
            if (
                record.id not in self.rule_ids.values()
                and split_name(record)[0] not in self.contexts
            ):
                former = copy(next(iter(self.contexts.values())))
                former.id, former.name, former.log = record.id, record.name, joblog.Log(record.name)
                formers.append(former)
        return formers

    def sweep_spool(self) -> None:
        """Remove what dead workers left. A batch's folder and receipts are named for its claim."""
        tokens = {name.partition(".")[0] for name in os.listdir(self.journal.spool)}
        for token in tokens - self.journal.claims.tokens():
            shutil.rmtree(self.journal.spool / token, ignore_errors=True)
            self.journal.receipts.close(token, has_ended=True)
        download.sweep(self.journal)
        only_copy.sweep(self.journal)

    def close(self) -> None:
        for pool in self.pools.values():
            pool.close_idle(0)
