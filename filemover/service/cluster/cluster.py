"""This host's part among several: it takes jobs, polls the rules, and reports itself."""

import threading
import time
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version

from filemover.core.records import Trouble
from filemover.engine.engine import Engine
from filemover.engine.pipeline.groups import generated
from filemover.engine.rule_context import RuleContext
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.errors import NeedsOperator
from filemover.journal.backlog import WHOLE_SERVICE
from filemover.journal.database import JournalError
from filemover.journal.host import HOST_FILE
from filemover.journal.hosts import SAME_RULES, STEP, HostRecord, Hosts, disagreement
from filemover.journal.jobs import Jobs
from filemover.journal.leases import Leases
from filemover.journal.postgres import PostgresDatabase
from filemover.journal.schedules import Schedules
from filemover.service.cluster.job_runner import JobRunner
from filemover.service.cluster.rescued import RescuedCopies
from filemover.service.cluster.shared_rule import SharedRule
from filemover.service.notices.notifier import reload_step
from filemover.system import joblog
from filemover.system.clock import ClockSteps

_TICK_SECONDS = 0.25
_REPORT_SECONDS = 2.0
# A new rules file reaches the hosts one after another, which is no cause for a notice.
_ROLLOUT_SECONDS = 120.0


class Cluster:
    def __init__(self, engine: Engine) -> None:
        journal, url = engine.journal, engine.rulebook.settings.database
        assert url and isinstance(journal.database, PostgresDatabase)
        assert isinstance(journal.owners, Leases)
        self._engine, self._journal = engine, journal
        self._leases = journal.owners
        self._jobs = Jobs(journal.database)
        self._hosts = Hosts(journal.database)
        self._job_runner = JobRunner(url)
        self._log = joblog.Log()
        self._version = version("filemover")
        self._schedulers: Sequence[RuleScheduler] = ()
        self._rescued = RescuedCopies()
        self._clock = ClockSteps()
        self._must_plan_again = False
        self._states: dict[str, str] = {}
        self._difference = ""
        self._differs_since = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        with journal.commit():
            self._refuse_duplicate_name(engine)
            self._report()

    def _refuse_duplicate_name(self, engine: Engine) -> None:
        name, place = self._journal.host.name, self._leases.place
        for host in self._hosts.all():
            if (host.name, host.state) == (name, "running") and host.place != place:
                raise NeedsOperator(
                    f"another host is running under the name {name}, or was until a moment ago",
                    f"write a name of its own into {engine.rulebook.state_dir / HOST_FILE}",
                )

    def schedulers(self, contexts: Sequence[RuleContext]) -> list[RuleScheduler]:
        """Return a scheduler for each of these rules that this host has a part in."""
        shared = Mode(coordinator=partial(SharedRule, self._jobs, self._leases))
        here = (context for context in contexts if context.is_here)
        schedulers = [RuleScheduler(each, Mode() if each.home else shared) for each in here]
        with self._journal.commit():
            for rule in _shared_rules(schedulers):
                rule.register()
        return schedulers

    def use_rules(self, engine: Engine, schedulers: Sequence[RuleScheduler]) -> None:
        """Switch to rules that have just been loaded."""
        self._engine, self._schedulers = engine, schedulers
        handlers = (rule.handlers for rule in _shared_rules(schedulers))
        self._job_runner.handlers = dict(ChainMap(*handlers))

    def start(self) -> None:
        self._job_runner.thread.start()
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive() and self._job_runner.thread.is_alive()

    def stop(self) -> None:
        self._stopping.set()
        self._job_runner.stop()
        self._thread.join()
        with suppress(JournalError), self._journal.commit():
            self._hosts.note_stop(self._journal.host.name)

    def _work(self) -> None:
        log, next_report, failure = self._log, 0.0, ""
        while not self._stopping.is_set():
            try:
                self._poll_rules()
                if time.monotonic() > next_report:
                    next_report = time.monotonic() + _REPORT_SECONDS
                    self._compare_hosts()
            except JournalError as error:
                if error.cause != failure:
                    log.error("failed", step="journal", cause=error.cause, remedy=error.remedy)
                failure = error.cause
            else:
                if failure:
                    log.info("recovered", step="journal")
                failure = ""
            self._stopping.wait(_TICK_SECONDS)

    def _poll_rules(self) -> None:
        self._must_plan_again |= self._clock.since_last_call() < 0
        if self._must_plan_again:
            with self._journal.commit():
                for rule in _shared_rules(self._schedulers):
                    rule.plan_again()
            self._must_plan_again = False
        now = time.time()
        rules_with_work = Schedules(self._journal.database).rules_with_work(now)
        # Only a rule's options say when its bundle has been quiet for long enough.
        shared = _shared_rules(self._schedulers)
        bundling = {each.context.id for each in shared if each.context.rule.bundle}
        if bundling:
            rules_with_work |= bundling & Schedules(self._journal.database).rules_that_gather()
        for scheduler in (each for each in self._schedulers if each.context.id in rules_with_work):
            if isinstance(scheduler.coordinator, SharedRule):
                scheduler.coordinator.poll(now)
            else:
                scheduler.wake()  # An operator on another host may have made something due.

    def _report(self) -> None:
        name, fingerprint = self._journal.host.name, self._engine.rulebook.fingerprint
        self._hosts.report(name, self._leases.place, self._version, fingerprint)

    def _compare_hosts(self) -> None:
        with self._journal.commit():
            self._report()
            hosts = self._hosts.all()
            self._note_difference(disagreement(hosts))
            self._forget_former_hosts(hosts)
            self._jobs.rewind_heartbeats()
        self._log_changes(hosts)
        generated.sweep(self._journal)  # Another host may have finished a bundle that is kept here.
        self._rescued.poll(self._engine, [host.name for host in hosts if host.state == "running"])

    def _forget_former_hosts(self, hosts: list[HostRecord]) -> None:
        """Clear the refused reloads of hosts that are no longer listed, which cannot do so."""
        listed = {reload_step(host.name) for host in hosts}
        for step in self._journal.rules.troubles(WHOLE_SERVICE).keys() - listed:
            if step.partition(" ")[0] == reload_step(""):
                self._journal.rules.clear_trouble(WHOLE_SERVICE, step)

    def _note_difference(self, difference: str) -> None:
        rules, now = self._journal.rules, time.time()
        if difference != self._difference:
            self._difference, self._differs_since = difference, now
            if difference:
                self._log.warning("rules_differ", cause=difference, remedy=SAME_RULES)
        noted = rules.troubles(WHOLE_SERVICE).get(STEP)
        if noted and not difference:
            rules.clear_trouble(WHOLE_SERVICE, STEP)
        elif difference and not noted and now - self._differs_since > _ROLLOUT_SECONDS:
            rules.note_trouble(Trouble(WHOLE_SERVICE, STEP, difference, SAME_RULES, 1, now))

    def _log_changes(self, hosts: list[HostRecord]) -> None:
        for host in hosts:
            if host.state == "lost" and self._states.get(host.name) == "running":
                self._log.warning("host_lost", host=host.name)
        self._states = {host.name: host.state for host in hosts}


def _shared_rules(schedulers: Sequence[RuleScheduler]) -> list[SharedRule]:
    return [each.coordinator for each in schedulers if isinstance(each.coordinator, SharedRule)]
