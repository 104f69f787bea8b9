"""Coordinates a rule that any host may run.

The host that takes its `scan` job leads the run: it scans, offers the batches to all hosts as
`advance` jobs, and ends the run. If that host dies, the next one resumes the run from the journal.
"""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from filemover.core.variables import ANY_VALUES
from filemover.engine import closing, pacing
from filemover.engine.coordinator import Coordinator
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.engine.worker import process_due, recover_claims
from filemover.journal.database import placeholders
from filemover.journal.hosts import Hosts
from filemover.journal.jobs import Jobs, advance_queue, scan_queue
from filemover.journal.leases import Leases
from filemover.journal.schedules import Schedules
from filemover.rules.cron import Cron
from filemover.rules.schedule import Interval
from filemover.service.cluster.job_runner import Done, Handler
from filemover.service.missed_slots import up_to_date_at
from filemover.system.clock import LONGEST_REPEAT

_LEAD_POLL_SECONDS = 0.1
_RESTRICTED_POLL_SECONDS = 1.0
# Each thread is offered half its share, so that the last batches are small and end together.
_ROUNDS = 2


class SharedRule(Coordinator):
    def __init__(self, jobs: Jobs, leases: Leases, scheduler: RuleScheduler) -> None:
        self._jobs = jobs
        self._leases = leases
        self._scheduler = scheduler
        self.context = context = scheduler.context
        self._schedules = Schedules(context.journal.database)
        self.scan_at = None
        self._others_have_work = False
        self._job_lock = threading.Lock()
        self._end_scan_job: Done | None = None
        self._run_lock: str | None = None
        """The token of the lock that this host holds while it leads."""
        self.handlers = {
            scan_queue(context.id): Handler(self._may_lead, self._start_scan_job),
            advance_queue(context.id): Handler(self._has_room, self._start_advance_job),
        }

    def register(self) -> None:
        """Store the rule's schedule. Call it in a transaction."""
        context = self.context
        first_slot = self._slot_after(up_to_date_at(context, time.time()))
        schedule = context.rule.schedule
        form = schedule.identity if isinstance(schedule, Cron) else schedule
        self._schedules.register(context.id, f"{form} {context.zone}", first_slot)
        due, now = self._schedules.scan_due(context.id), time.time()
        if isinstance(schedule, Cron) and schedule.calendar and due <= now:
            self._schedules.plan_scan(context.id, due, schedule.make_up_at(now, context.zone))
        self.plan_again()

    def plan_again(self) -> None:
        """Restart an interval, or drop a slot that a wrong clock set. Call it in a transaction."""
        rule, now = self.context.id, time.time()
        if self._scheduler.is_continuous:
            self._schedules.request_scan(rule, now)
        elif (due := self._schedules.scan_due(rule)) > self._slot_after(now + LONGEST_REPEAT):
            self._schedules.plan_scan(rule, due, self._slot_after(now))

    def _slot_after(self, moment: float) -> float:
        schedule = self.context.rule.schedule
        if isinstance(schedule, Cron):
            return schedule.timestamp_after(moment, self.context.zone)
        assert isinstance(schedule, Interval)
        return moment + schedule.seconds

    def poll(self, now: float) -> None:
        """Recover claims, start the files that only this host has, and ask for a leader."""
        context, journal = self.context, self.context.journal
        recover_claims(context)
        has_work = bool(journal.claims.upcoming(context.queue, due_by=now))
        may_work = has_work and not context.restrictions.delay_of_work()
        if (
            may_work
            and self._has_room()
            and (own := Hosts(journal.database).due_only_on(journal.host.name, context.id, now))
        ):
            self._start_advance_job(lambda: None, own[: context.batch_files])
        has_scan = self._schedules.scan_due(context.id) <= now
        may_scan = has_scan and not context.restrictions.delay_of_scan()
        closes_at = closing.quiet_until(context) if self._scheduler.is_continuous else None
        may_close = closes_at is not None and closes_at <= now
        may_close = may_close and not context.restrictions.on_work(now)
        if may_work or may_scan or may_close or self._scheduler.run.stored_start():
            self._jobs.ask_for_scan(context.id)

    def _may_lead(self) -> bool:
        return not (self._scheduler.is_ending or self._end_scan_job)

    def _has_room(self) -> bool:
        return not self._scheduler.is_ending and self._scheduler.workers.has_room()

    def _start_scan_job(self, done: Done) -> None:
        with self._job_lock:
            if self._scheduler.is_ending:
                done()
            else:
                self._end_scan_job = done
        self._scheduler.wake()

    def _start_advance_job(self, done: Done, ids: list[int]) -> None:
        queue = self.context.queue._replace(only=ids)
        work = partial(process_due, self.context, queue, files=len(ids))
        self._scheduler.workers.spawn(work, then=done)

    def lead(self, scan: Callable[[], None]) -> bool:
        context = self.context
        if self.scan_at is not None:
            self.scan_at = None
            with context.journal.commit():
                self._schedules.request_scan(context.id, time.time())
        if not (self._end_scan_job and self._hold_run_lock()):
            return False
        now = time.time()
        if (due := self._schedules.scan_due(context.id)) > now:
            return True
        scan()
        if context.engine.stopping.is_set():
            return False  # The scan may have been cut short, so it stays due for the next leader.
        # A failed scan has planned a retry, which any host may make.
        retry, self.scan_at = math.inf if self.scan_at is None else self.scan_at, None
        if self._scheduler.is_continuous:
            now = min(now, time.time())  # The clock may have been set back during the scan.
        with context.journal.commit():
            self._schedules.plan_scan(context.id, due, min(self._slot_after(now), retry))
        return self._hold_run_lock()

    def _hold_run_lock(self) -> bool:
        """Take the lock on the run, or check that it is still held. Resign if it is not."""
        if not self._run_lock:
            self._run_lock = self._leases.try_lock(self.context.id, "run")
            if self._run_lock:
                self._scheduler.troubles.refresh()
                self._scheduler.run.resume()
                self._scheduler.run.begin(time.time())
                self._scheduler.run.store()
                return True
        elif self._leases.holds_lock(self._run_lock):
            return True
        self.resign()
        return False

    def resign(self) -> None:
        self._scheduler.run.forget()  # If it has not ended, the next leader resumes it.
        if self._run_lock:
            self._leases.unlock(self._run_lock)
        with self._job_lock:
            done, self._end_scan_job, self._run_lock = self._end_scan_job, None, None
        if done:
            done()

    def has_work(self) -> bool:
        return self._scheduler.workers.is_busy or self._others_have_work

    def dispatch(self) -> float:
        context = self.context
        is_due = context.journal.claims.upcoming(context.queue, due_by=time.time())
        if is_due and (delay := context.restrictions.delay_of_work()):
            self._others_have_work = context.journal.claims.any_open(context.id, ANY_VALUES)
            return min(delay, _RESTRICTED_POLL_SECONDS)
        if context.is_serial:  # One batch at a time gains nothing from the job queue.
            self._scheduler.workers.dispatch()
        has_jobs = not context.is_serial and self._offer_jobs()
        self._others_have_work = has_jobs or context.journal.claims.any_open(context.id, ANY_VALUES)
        return _LEAD_POLL_SECONDS

    def _offer_jobs(self) -> bool:
        """Keep a job waiting for each thread of each host. Return True if any job is unfinished."""
        context, run, now = self.context, self._scheduler.run, time.time()
        offered = self._jobs.offered(context.id)
        threads = max(self._jobs.workers(), 1) * context.max_batches
        if offered.waiting > threads // 2:
            return True
        limit = _ROUNDS * threads * context.batch_files + len(offered.ids)
        upcoming = context.journal.claims.upcoming(context.queue, limit)
        due = [each for each in upcoming if each.due <= now and each.id not in offered.ids]
        batches = pacing.divide(due, _ROUNDS * threads, context.batch_files)
        del batches[threads - offered.waiting :]
        if context.rule.report and not run.has_new_files and any(map(self._has_new_files, batches)):
            run.note_new_files()
        self._jobs.offer(context.id, batches)
        return bool(batches or offered.ids)

    def _has_new_files(self, ids: list[int]) -> bool:
        condition = f"id IN ({placeholders(ids)}) AND failures + waits = 0 AND finished_at IS NULL"
        return bool(self.context.journal.transfers.select(condition, ids))
