"""Keeps a rule going that any host may run.

The host that takes its `scan` job leads the run: it scans, offers the batches to all, and ends
the run. If that host dies, the next one takes the run up from the journal.
"""

import time
from datetime import datetime

from filemover.engine.rule_context import RuleContext
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.journal.database import JournalError
from filemover.journal.jobs import Jobs, advance_queue, scan_queue
from filemover.journal.leases import Leases
from filemover.journal.runs import Runs
from filemover.rules.cron import Cron
from filemover.rules.schedule import Interval
from filemover.service.cluster.worker import Done, Handler, Worker
from filemover.service.cluster.worker_pool import ClusterWorkerPool

_LEAD_POLL_SECONDS = 0.1


class ClusterScheduler(RuleScheduler):
    _workers: ClusterWorkerPool

    def __init__(self, context: RuleContext, jobs: Jobs, leases: Leases, worker: Worker) -> None:
        super().__init__(context)
        self._workers = ClusterWorkerPool(context, jobs, self._batch_ended)
        self._jobs = jobs
        self._leases = leases
        self._worker = worker
        self._runs = Runs(context.journal.database)
        self._job: Done | None = None
        self._lead: str | None = None
        """The token of its turn, while this host leads."""

    def register(self, now: float) -> None:
        """Call it in a transaction."""
        context, schedule = self.context, self.context.rule.schedule
        record = context.journal.rules.get(context.id)
        self._runs.register(
            context.id,
            f"{schedule} {context.zone}",
            self._slot_after(record.last_scan or record.created_at),
        )
        self.restart_interval(now)

    def restart_interval(self, now: float) -> None:
        """Scan now, if the rule scans at an interval. Call it in a transaction."""
        if isinstance(self.context.rule.schedule, Interval):
            self._runs.request_scan(self.context.id, now)

    def _slot_after(self, moment: float) -> float:
        schedule = self.context.rule.schedule
        if isinstance(schedule, Cron):
            return schedule.next_after(
                datetime.fromtimestamp(moment, self.context.zone)
            ).timestamp()
        assert isinstance(schedule, Interval)
        return moment + schedule.seconds

    def handlers(self) -> dict[str, Handler]:
        def may_lead() -> bool:
            return not (self._is_ending or self._job)

        def may_advance() -> bool:
            return not self._is_ending and self._workers.has_room()

        return {
            scan_queue(self.context.id): Handler(may_lead, self._accept),
            advance_queue(self.context.id): Handler(may_advance, self._workers.start_job),
        }

    def _batch_ended(self) -> None:
        self._worker.wake()
        self.wake()

    def _accept(self, done: Done) -> None:
        with self._lock:
            if self._is_ending:
                done()
            else:
                self._job = done
        self.wake()

    def attend(self, now: float) -> None:
        """Every host does this every moment while the rule has anything due or under way."""
        context = self.context
        self._recover()
        if self._workers.has_room() and (
            kept := self._runs.kept_at(context.id, context.journal.host.name, now)
        ):
            self._workers.start_job(lambda: None, kept[: context.batch_files])
        plan = self._runs.get(context.id)
        upcoming = context.journal.claims.upcoming(context.queue)
        if plan.started or min([plan.scan_due, *(each.due for each in upcoming)]) <= now:
            self._jobs.ask_for_scan(context.id)

    def _turn(self) -> tuple[float | None, bool]:
        try:
            self._mend()
            self.breakdowns = 0
            self._pass_on_request()
            if not self._job:
                self._look_at_hints()
            elif self._leads():
                self._lead_on()
            else:
                self._resign()
        except JournalError:
            self._resign()
            raise
        return _LEAD_POLL_SECONDS if self._job or self._busy_hints else None, False

    def _pass_on_request(self) -> None:
        if self._scan_at is not None:
            self._scan_at = None
            with self.context.journal.commit():
                self._runs.request_scan(self.context.id, time.time())

    def _leads(self) -> bool:
        if self._lead:
            return self._leases.has_turn(self._lead)
        self._lead = self._leases.take_turn(self.context.id, "run")
        if self._lead:
            self._take_up_run()
        return bool(self._lead)

    def _take_up_run(self) -> None:
        context, journal = self.context, self.context.journal
        self.troubles.refresh()
        earlier = self._runs.get(context.id).started
        self._run_started = earlier or time.time()
        self._run_scanned = self._workers.met_new_files = False
        if earlier:
            self._run_scanned = (journal.rules.get(context.id).last_scan or 0) >= earlier
            self._workers.met_new_files = bool(context.rule.report) and (
                journal.claims.any_open(context.id)
                or any(journal.transfers.finished_since(context.id, earlier))
            )
        else:
            with journal.commit():
                self._runs.set_started(context.id, self._run_started)

    def _lead_on(self) -> None:
        context, now = self.context, time.time()
        if (due := self._runs.get(context.id).scan_due) <= now:
            self._scan()
            if context.engine.stopping.is_set():
                return  # It may have been cut short, so it stays due for the next leader.
            # After a failure it has planned a retry, which any host may make.
            retry, self._scan_at = self._scan_at, None
            if isinstance(context.rule.schedule, Interval):
                now = min(now, time.time())  # The clock may have been set back during the scan.
            next_due = min(self._slot_after(now), float("inf") if retry is None else retry)
            with context.journal.commit():
                self._runs.plan_scan(context.id, due, next_due)
            if not self._leads():
                return
        super()._turn()
        if self._run_started is None:
            with context.journal.commit():
                self._runs.set_started(context.id, None)
            self._resign()

    def _resign(self) -> None:
        if self._lead:
            self._leases.return_turn(self._lead)
        with self._lock:
            done, self._job, self._lead = self._job, None, None
        if done:
            done()

    def _wind_down(self) -> bool:
        self._resign()  # The next leader goes on with the run, and ends it.
        return not self._workers.is_busy
