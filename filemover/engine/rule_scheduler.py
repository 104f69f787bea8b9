"""Keeps one rule going: scans when asked, starts batches when due, and ends each run."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from filemover.engine import closing, pacing, waiting
from filemover.engine.coordinator import Coordinator, SingleHost
from filemover.engine.other_variables import log_left_alone
from filemover.engine.report import write_report
from filemover.engine.restrictions import require_calendar
from filemover.engine.retention_timer import RetentionTimer
from filemover.engine.rule_context import RuleContext
from filemover.engine.run import Run
from filemover.engine.scan import Scanner
from filemover.engine.troubles import Troubles
from filemover.engine.worker import recover_claims
from filemover.engine.worker_pool import WorkerPool
from filemover.journal.database import JournalError, JournalUnreachable
from filemover.rules.schedule import Interval
from filemover.system.clock import ClockSteps

# A run waits this many times for a file to settle. If it still changes, it is left for later.
_WAITS_IN_ONE_RUN = 3
_MOST_HINTS = 10_000
_RECHECK_SECONDS = 0.25
_AWAY_SECONDS = 1.0
_REVISIT_SECONDS = 2.0
_REMOTE_REVISIT_SECONDS = 10.0
_CLOCK_TOLERANCE = 2.0


class Mode(NamedTuple):
    """All that differs between `once`, the service, and a rule that several hosts share."""

    once: bool = False
    """Make one run and end. Try failed commands again, give up on a file, the scan or the journal
    after `retries` failures, and do not look for markers between scans."""
    again: bool = False
    """Take the files that have been delivered before, too."""
    coordinator: Callable[["RuleScheduler"], Coordinator] = lambda it: SingleHost(it.workers)


class RuleScheduler:
    """`work` runs in a thread of its own. The other methods may be called from any thread."""

    def __init__(self, context: RuleContext, mode: Mode) -> None:
        self.context = context
        context.again = mode.again
        self._once = mode.once
        self._again_up_to = context.journal.transfers.last_id() if mode.again else 0
        self.is_continuous = isinstance(context.rule.schedule, Interval) and not mode.once
        """True if a run ends as soon as nothing is due, without waiting for files to settle."""
        self._run_queue = context.queue._replace(
            most_failures=context.rule.retries, most_waits=_WAITS_IN_ONE_RUN
        )
        self._wake = threading.Event()
        self._has_thread = threading.Lock()
        self._has_thread.acquire()
        self.start_thread: Callable[[], None] = lambda: None
        """Calls `work` again in a new thread, when an idle rule is woken."""
        self.run = Run(context)
        queue = self._run_queue if mode.once else context.queue
        self.workers: WorkerPool = WorkerPool(context, queue, self.wake, self.run.note_new_files)
        self._scanner = Scanner(context, on_new_files=self.workers.start_worker_process)
        self.troubles = Troubles(context)
        self._retention = RetentionTimer(context, self.troubles)
        self._hints_lock = threading.Lock()
        self._hints: dict[str, bool] = {}
        self._busy_hints: dict[str, bool] = {}
        self._recheck_at = self._revisit_at = 0.0
        self._is_retired = False
        self._needs_rearming = True
        self._clock = ClockSteps()
        self._arrived_sidecars: set[tuple[object, ...]] = set()
        self._has_logged_wait = False
        self.journal_failures = 0
        self.before_scan: Callable[[], None] = lambda: None
        self.coordinator = mode.coordinator(self)

    def wake(self) -> None:
        self._wake.set()
        if self._has_thread.acquire(blocking=False):
            self.start_thread()

    def request_scan(self) -> None:
        self.coordinator.scan_at = 0.0
        self.wake()

    def hint(self, path: str, *, renamed: bool) -> None:
        """Look at a file that an event has named, sooner than a scan would find it."""
        with self._hints_lock:
            if len(self._hints) < _MOST_HINTS:
                self._hints[path] = renamed
            else:
                self.coordinator.scan_at = 0.0
        self.wake()

    def retire(self) -> None:
        """Start nothing more, so that `work` returns when the running batches have ended."""
        self._is_retired = True
        self.workers.worker_process.stop()
        self.wake()

    @property
    def is_ending(self) -> bool:
        return self._is_retired or self.context.engine.stopping.is_set()

    def work(self, after_run: Callable[[Run], None]) -> bool:
        """Return True once the scheduler has ended, or False as soon as the rule is idle."""
        self._wake.clear()
        while not self.is_ending:
            try:
                pause = self._step(after_run)
            except JournalError as error:
                self._back_off(error)
            else:
                if self.is_ending:
                    break
                if pause is None and self._gives_up_thread():
                    return False
                self._wake.wait(pause)
            self._wake.clear()
        self._finish(after_run)
        return True

    def _gives_up_thread(self) -> bool:
        """Leave an idle rule to the next `wake`, as a thread costs more memory than its rule."""
        if self._once or self.workers.is_busy or self._wake.is_set():
            return False
        self._has_thread.release()
        return not (self._wake.is_set() and self._has_thread.acquire(blocking=False))

    def _finish(self, after_run: Callable[[Run], None]) -> None:
        self._wake.clear()
        self.coordinator.resign()
        while self.workers.is_busy:
            self.workers.worker_process.stop()
            self._wake.wait()
            self._wake.clear()
        # The new rules end a cron or manual run after a reload, and after a stop if work is left.
        is_handed_over = (self.run.is_stored or self._once) and self.context.engine.is_replaced
        with suppress(JournalError):
            if self.run.started and not (is_handed_over or self._has_work_ahead()):
                self._end_run(after_run)

    def _back_off(self, error: JournalError) -> None:
        context, pause = self.context, _AWAY_SECONDS
        self.coordinator.resign()
        self._needs_rearming = True
        # The service logs an absent server once for all rules, and keeps asking at a short pause.
        if self._once or not isinstance(error, JournalUnreachable):
            self.journal_failures += 1
            context.log.error("failed", step="journal", cause=error.cause, remedy=error.remedy)
            if self._once and self.journal_failures > context.rule.retries:
                self.retire()
                return
            if self.is_continuous:
                self.coordinator.scan_at = 0.0  # Events may have been dropped with the error.
            pause = pacing.backoff(self.journal_failures)
        context.engine.stopping.wait(pause)

    def _step(self, after_run: Callable[[Run], None]) -> float | None:
        """Do all that is due. Return the seconds until more is, or None to wait for `wake`."""
        coordinator, pause, closes_at, prunes_in = self.coordinator, None, None, None
        was_idle = not coordinator.has_work()
        self._repair()
        self.context.restrictions.end_expired_pauses()
        leads = coordinator.lead(self._scan)
        self._look_at_hints()
        if self.is_ending:  # A reload or a stop has come during the scan.
            return None
        if leads:
            begun = time.time()
            pause = coordinator.dispatch()
            if coordinator.has_work() or not was_idle:
                self.run.begin(begun)
            elif self.workers.error is None and not self._run_goes_on():
                if self.context.has_groups and self._close_groups():
                    self.run.begin(begun)
                    return 0.0
                closes_at = self._next_closing()
                self._end_run(after_run)
                prunes_in = self._retention.catch_up()
                self.journal_failures = 0
                coordinator.resign()
                if self._once:
                    self.retire()
        else:
            self.journal_failures = 0
        timers = [coordinator.scan_at, closes_at, self._recheck_at if self._busy_hints else None]
        timers.append(self._revisit_at if self._needs_revisits else None)
        pauses = [pause, *(max(timer - time.time(), 0) for timer in timers if timer is not None)]
        pauses.append(prunes_in)
        return min((each for each in pauses if each is not None), default=None)

    def _close_groups(self) -> bool:
        """Close the bundles that are due, or else the manifests. Return True if there were any."""
        context = self.context
        if context.restrictions.on_work(time.time()):
            return False
        if self.is_continuous:
            has_closed = closing.close_if_quiet(context)
        else:
            scanned_at = self._last_complete_scan()
            has_closed = bool(scanned_at) and closing.close_after_scan(
                context, scanned_at, has_scanned=self.run.scanned or self._once
            )
        return has_closed or bool(closing.close_manifests(context))

    def _last_complete_scan(self) -> float:
        """Return when the scan began whose files are to be bundled, or 0 while it is retried."""
        if self._once:
            return self.run.started
        if trouble := self.troubles.present.get("scan"):
            return trouble.since if trouble.failures > self.context.rule.retries else 0.0
        return self.context.journal.rules.get(self.context.id).last_scan or 0.0

    def _next_closing(self) -> float | None:
        """Return when to look again for a bundle or manifest that has yet to be closed."""
        context, now = self.context, time.time()
        if context.has_groups and (restriction := context.restrictions.on_work(now)):
            return now + restriction.recheck_in(now)
        due = closing.quiet_until(context) if self.is_continuous else None
        return None if due is None else max(due, now + _RECHECK_SECONDS)

    def _repair(self) -> None:
        """Raise a worker's error, and plan the work afresh after an error or a clock change."""
        if error := self.workers.error:
            self.workers.error = None
            raise error
        if self._clock.since_last_call() < -_CLOCK_TOLERANCE:
            # The clock has been set back, so every time that was planned is that much too late.
            self._needs_rearming = True
            self._recheck_at = self._revisit_at = 0.0
            self.coordinator.scan_at = self.coordinator.scan_at and 0.0
        if self._needs_rearming:
            self._reset_retries()

    def _reset_retries(self) -> None:
        context = self.context
        recover_claims(context)
        log_left_alone(context)
        with context.journal.commit(durable=False):
            context.journal.transfers.reset_retries(
                context.id, time.time(), context.variables, commands=self._once
            )
            context.journal.transfers.reconsider_removals(context.id, time.time())
            settle = context.rule.settle_time(writers_visible=False)
            context.journal.transfers.limit_due(context.id, time.time() + settle)
        # An edit of the rules may have taken away what was failing.
        steps = [f"prune {each.id}" for each in context.targets.values() if each.options.prunes]
        steps += ["report"] if context.rule.report else []
        for step in self.troubles.present.keys() - steps:
            if step.startswith(("prune ", "report")):
                self.troubles.clear(step, quietly=True)
        self._needs_rearming = False

    def _scan(self) -> None:
        coordinator, retries = self.coordinator, self.context.rule.retries
        if self._postpones_scan():
            return
        self.run.begin(time.time())
        if not (self._once or self.is_continuous):
            self.run.store()
        self.before_scan()
        recover_claims(self.context)
        # The scan after a failed one continues its run, so `clear` spares the first scan's files.
        if "scan" not in self.troubles.present:
            self.run.take_number()
        coordinator.scan_at = None
        try:
            failures = self.troubles.attempt("scan", self._scan_to_end, retries)
        except JournalError:
            coordinator.scan_at = 0.0
            raise
        if failures and (failures <= retries or not self._once) and coordinator.scan_at is None:
            coordinator.scan_at = time.time() + pacing.backoff(failures)
        elif not self.run.scanned:
            self._postpones_scan()  # The window may have shut just before the login.

    def _postpones_scan(self) -> bool:
        """Return True, and plan another try, if the source's server must be left alone."""
        if delay := self.context.restrictions.delay_of_scan():
            self.coordinator.scan_at = None if self._once else time.time() + delay
        return bool(delay)

    def _scan_to_end(self) -> None:
        self._scanner.scan(again_up_to=self._again_up_to)
        require_calendar(self.context.restrictions.timing, time.time())
        self.run.note_scanned()
        if not self.context.rule.sidecars:
            self._plan_revisit(time.time())  # The scan has just revisited the waiting files.

    def _look_at_hints(self) -> None:
        with self._hints_lock:
            hints, self._hints = self._hints, {}
        if self._busy_hints and time.time() >= self._recheck_at:
            hints, self._busy_hints = self._busy_hints | hints, {}
        if hints and (busy := self._scanner.scan_paths(hints)):
            self._busy_hints |= busy
            self._recheck_at = time.time() + _RECHECK_SECONDS
        self._revisit_between_scans()

    @property
    def _needs_revisits(self) -> bool:
        """True if files can wait for markers, or behind others, until a scan that is far off."""
        context = self.context
        may_wait = not self._once and bool(context.rule.sidecars or context.rule.order)
        return may_wait and context.journal.transfers.any_unfinished(context.id)

    def _revisit_between_scans(self) -> None:
        context, started = self.context, time.time()
        if self._once or started < self._revisit_at:
            return
        if not context.restrictions.on_source(started):
            earlier = self._arrived_sidecars
            self._arrived_sidecars = waiting.arrived_sidecars(context)
            waiting.revisit(context, wakes=not self._arrived_sidecars <= earlier)
        self._plan_revisit(started)

    def _plan_revisit(self, started: float) -> None:
        pause = _REVISIT_SECONDS if self.context.source.is_local else _REMOTE_REVISIT_SECONDS
        # However many files wait, revisiting them takes only a small part of the time.
        self._revisit_at = time.time() + max(pause, 20 * (time.time() - started))

    def _run_goes_on(self) -> bool:
        """Return True if a `once` or cron run must wait for a file to settle, or for a retry."""
        if self.is_continuous:
            return False
        if self._once and self.coordinator.scan_at is not None:
            return True
        if self._once and self.context.restrictions.delay_of_work():
            self._leave_run()
            return False
        self._log_wait()
        # The batches from before a reload belong to the run, too.
        has_batches = self.run.is_stored and self.context.journal.claims.any_here(self.context.id)
        return has_batches or self._has_work_ahead()

    def _leave_run(self) -> None:
        """Leave an unfinished run to a later `once`, so that `clear` and `expect` see all of it."""
        if self._has_work_ahead() or not self.run.has_new_files:
            self._write_report()
            self.run.forget()

    def _has_work_ahead(self) -> bool:
        due_by = time.time() + pacing.LONGEST_WAIT_IN_A_RUN
        return bool(self.context.journal.claims.upcoming(self._run_queue, due_by=due_by))

    def _log_wait(self) -> None:
        """Log once in a run that it waits for a file to settle."""
        context, now = self.context, time.time()
        if self._has_logged_wait or not self.run.started:
            return
        for candidate in context.journal.claims.upcoming(self._run_queue):
            transfer = context.journal.transfers.get(candidate.id)
            if candidate.due > now + 1 and transfer and transfer.state == "waiting":
                ready = datetime.fromtimestamp(candidate.due, context.zone)
                cause = f"it must settle until {ready.isoformat(timespec='seconds')}"
                self._has_logged_wait = candidate.due <= now + pacing.LONGEST_WAIT_IN_A_RUN
                if not self._has_logged_wait:
                    cause += ", so it is left for a later run"
                context.log.info("waiting", id=transfer.id, file=transfer.path, cause=cause)

    def _end_run(self, after_run: Callable[[Run], None]) -> None:
        context, run = self.context, self.run
        if not run.started:
            return
        if self._once and context.rule.order:
            waiting.note_settled(context)
        self._retention.prune(may_postpone=self.is_continuous and not run.scanned)
        self._write_report()
        run.end(after_run)
        self._has_logged_wait = False

    def _write_report(self) -> None:
        context, run, report = self.context, self.run, self.context.rule.report
        if report and run.has_new_files:
            self.troubles.attempt("report", partial(write_report, context, report, run.started))
