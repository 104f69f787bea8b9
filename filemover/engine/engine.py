"""A rulebook joined to a journal and to live connections."""

import threading
from copy import copy
from datetime import datetime

from filemover.engine.registration import Registration
from filemover.engine.rule_context import RuleContext
from filemover.engine.state import Admission, EngineState
from filemover.journal.journal import Journal
from filemover.journal.rules import split_name
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog


class Engine(EngineState):
    def __init__(
        self,
        rulebook: Rulebook,
        journal: Journal,
        *,
        previous: "Engine | None" = None,
        fixed_now: datetime | None = None,
        registration: Registration | None = None,
        admit: Admission | None = None,
    ) -> None:
        """Build a context for each rule.

        `previous` is the engine before a reload, whose unchanged connections are kept.
        `registration` is given if another process has registered these rules.
        `admit` surrounds the registration of these rules and reloaded ones, and may refuse them.
        """
        super().__init__(rulebook, journal, previous, fixed_now, registration, admit)
        self.requested_work: dict[threading.Event, RuleContext] = (
            previous.requested_work if previous else {}
        )
        """The rules that an operator's request is working on in a thread, by the work's end."""
        self.contexts: dict[str, RuleContext] = {}
        for name in self.selections:
            self.contexts[name] = RuleContext(self, name, self.contexts)
            if previous and name in previous.contexts:
                self.contexts[name].continue_from(previous.contexts[name])

    def contexts_of_other_hosts(self) -> list[RuleContext]:
        """Return contexts for these rules on other hosts' own folders, for `retry` and `skip`."""
        others = []
        for record in self.journal.rules.all():
            name, host = split_name(record.name)
            if host and name in self.contexts and record.id != self.rule_ids[name]:
                others.append(copy(self.contexts[name]))
                others[-1].id = record.id
        return others

    def former_contexts(self) -> list[RuleContext]:
        """Return stand-ins for rules that have left the rules file, so that `skip` still works."""
        formers, present = [], self.rule_ids.values()
        for record in self.journal.rules.all() if self.contexts else ():
            if record.id not in present and split_name(record.name)[0] not in self.contexts:
                former = copy(next(iter(self.contexts.values())))
                former.id, former.name, former.log = record.id, record.name, joblog.Log(record.name)
                formers.append(former)
        return formers

    def close(self) -> None:
        for pool in self.pools.values():
            pool.close_idle(0)
