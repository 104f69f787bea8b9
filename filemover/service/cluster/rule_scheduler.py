"""Keeps a rule going that any host may run.

The host that takes its `scan` job leads the run: it scans, offers the batches to all, and ends
the run. If that host dies, the next one takes the run up from the journal.
"""

import time
from datetime import datetime

from filemover.engine.rule_context import Route
from filemover.engine.rule_scheduler import Runner
from filemover.journal.database import JournalError
from filemover.journal.jobs import Jobs, advance_queue, scan_queue
from filemover.journal.leases import Leases
from filemover.journal.runs import Runs
from filemover.rules.cron import Cron
from filemover.rules.schedule import Interval
from filemover.service.cluster.worker import Done, Handler, Worker
from filemover.service.cluster.worker_pool import SpreadCrew

_LEAD_POLL_SECONDS = 0.1


class SpreadRunner(Runner):
    _crew: SpreadCrew

    def __init__(self, route: Route, jobs: Jobs, leases: Leases, worker: Worker) -> None:
        super().__init__(route)
        self._crew = SpreadCrew(route, jobs, self._batch_ended)
        self._jobs = jobs
        self._leases = leases
        self._worker = worker
        self._runs = Runs(route.journal.database)
        self._job: Done | None = None
        self._lead: str | None = None
        """The token of its turn, while this host leads."""

    def enrol(self, now: float) -> None:
        """Call it in a transaction."""
        route, schedule = self.route, self.route.rule.schedule
        record = route.journal.rules.get(route.id)
        self._runs.enrol(
            route.id,
            f"{schedule} {route.zone}",
            self._slot_after(record.last_scan or record.created_at),
        )
        self.restart_interval(now)

    def restart_interval(self, now: float) -> None:
        """Scan now, if the rule scans at an interval. Call it in a transaction."""
        if isinstance(self.route.rule.schedule, Interval):
            self._runs.request_scan(self.route.id, now)

    def _slot_after(self, moment: float) -> float:
        schedule = self.route.rule.schedule
        if isinstance(schedule, Cron):
            return schedule.next_after(datetime.fromtimestamp(moment, self.route.zone)).timestamp()
        assert isinstance(schedule, Interval)
        return moment + schedule.seconds

    def handlers(self) -> dict[str, Handler]:
        def may_lead() -> bool:
            return not (self._is_ending or self._job)

        def may_advance() -> bool:
            return not self._is_ending and self._crew.has_room()

        return {
            scan_queue(self.route.id): Handler(may_lead, self._accept),
            advance_queue(self.route.id): Handler(may_advance, self._crew.start_job),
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
        route = self.route
        self._recover()
        if self._crew.has_room() and (
            kept := self._runs.kept_at(route.id, route.journal.host.name, now)
        ):
            self._crew.start_job(lambda: None, kept[: route.batch_files])
        plan = self._runs.get(route.id)
        upcoming = route.journal.claims.upcoming(route.queue)
        if plan.started or min([plan.scan_due, *(each.due for each in upcoming)]) <= now:
            self._jobs.ask_for_scan(route.id)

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
            with self.route.journal.commit():
                self._runs.request_scan(self.route.id, time.time())

    def _leads(self) -> bool:
        if self._lead:
            return self._leases.has_turn(self._lead)
        self._lead = self._leases.take_turn(self.route.id, "run")
        if self._lead:
            self._take_up_run()
        return bool(self._lead)

    def _take_up_run(self) -> None:
        route, journal = self.route, self.route.journal
        self.troubles.refresh()
        earlier = self._runs.get(route.id).started
        self._run_started = earlier or time.time()
        self._run_scanned = self._crew.met_new_files = False
        if earlier:
            self._run_scanned = (journal.rules.get(route.id).last_scan or 0) >= earlier
            self._crew.met_new_files = bool(route.rule.report) and (
                journal.claims.any_open(route.id)
                or any(journal.transfers.finished_since(route.id, earlier))
            )
        else:
            with journal.commit():
                self._runs.set_started(route.id, self._run_started)

    def _lead_on(self) -> None:
        route, now = self.route, time.time()
        if (due := self._runs.get(route.id).scan_due) <= now:
            self._scan()
            if route.engine.stopping.is_set():
                return  # It may have been cut short, so it stays due for the next leader.
            # After a failure it has planned a retry, which any host may make.
            retry, self._scan_at = self._scan_at, None
            if isinstance(route.rule.schedule, Interval):
                now = min(now, time.time())  # The clock may have been set back during the scan.
            next_due = min(self._slot_after(now), float("inf") if retry is None else retry)
            with route.journal.commit():
                self._runs.plan_scan(route.id, due, next_due)
            if not self._leads():
                return
        super()._turn()
        if self._run_started is None:
            with route.journal.commit():
                self._runs.set_started(route.id, None)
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
        return not self._crew.is_busy
