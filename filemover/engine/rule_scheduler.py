"""Keeps one rule going: scans when asked, starts batches when due, and ends each run."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from filemover.engine import pacing, waiting
from filemover.engine.report import write_report
from filemover.engine.retention import prune
from filemover.engine.rule_context import RuleContext
from filemover.engine.scan import Scanner
from filemover.engine.troubles import Troubles
from filemover.engine.worker import sweep_spool
from filemover.engine.worker_pool import WorkerPool
from filemover.journal.database import JournalAway, JournalError
from filemover.rules.schedule import Interval

# `once` waits for a file to settle this many times. If it still changes, it is left for later.
_WAITS_IN_ONE_PASS = 3
_MOST_HINTS = 10_000
_RECHECK_SECONDS = 0.25
_AWAY_SECONDS = 1.0
# A run does not wait for a file that is further off than this.
_LONGEST_WAIT = 3600.0
_REVISIT_SECONDS = 2.0
_REMOTE_REVISIT_SECONDS = 10.0
_CLOCK_TOLERANCE = 2.0


class Run(NamedTuple):
    started: float
    scanned: bool
    """False if it was only for events or retries, or if its scan failed or was stopped."""


class RuleScheduler:
    """`work` runs in a thread of its own. The other methods may be called from any."""

    def __init__(self, context: RuleContext, *, once: bool = False, again: bool = False) -> None:
        self.context = context
        self._once = once
        self._again_up_to = context.journal.transfers.last_id() if again else 0
        rule = context.rule
        context.again = again
        self._patient = context.queue._replace(
            most_failures=rule.retries, most_waits=_WAITS_IN_ONE_PASS
        )
        self._wake = threading.Event()
        self._workers = WorkerPool(context, self._patient if once else context.queue, self.wake)
        self._scanner = Scanner(context, on_new_files=self._workers.start_worker_process)
        self.troubles = Troubles(context)
        self._lock = threading.Lock()
        self._hints: dict[str, bool] = {}
        self._busy_hints: dict[str, bool] = {}
        self._recheck_at = 0.0
        self._scan_at: float | None = None
        self._run_started: float | None = None
        self._run_scanned = False
        self._retired = False
        self._needs_rearming = True
        self._revisit_at = 0.0
        self._clock_offset = time.time() - time.monotonic()
        self._arrived: set[tuple[object, ...]] = set()
        self._has_told_wait = False
        self.breakdowns = 0
        self.before_scan: Callable[[], None] = lambda: None
        self.after_run: Callable[[RuleScheduler, Run], None] = lambda _, __: None

    def wake(self) -> None:
        self._wake.set()

    def request_scan(self) -> None:
        self._scan_at = 0.0
        self.wake()

    def take_up_run(self, scanned_at: float) -> None:
        """Before `work`: go on with the run of that scan, if a reload or a stop cut it short."""
        if self._has_work_ahead():
            self._run_started, self._run_scanned = scanned_at, True

    def hint(self, path: str, *, renamed: bool) -> None:
        """An event has named this file. It only brings forward what a scan would find."""
        with self._lock:
            if len(self._hints) < _MOST_HINTS:
                self._hints[path] = renamed
            else:
                self._scan_at = 0.0
        self.wake()

    def retire(self) -> None:
        """Take on nothing more. `work` returns when the batches in flight have ended."""
        self._retired = True
        self.wake()

    def work(self) -> None:
        while True:
            self._wake.clear()
            if self._is_ending:
                pause, finished = None, self._wind_down()
            else:
                pause, finished = self._turn_or_back_off()
            if finished:
                return
            self._wake.wait(pause)

    @property
    def _is_ending(self) -> bool:
        return self._retired or self.context.engine.stopping.is_set()

    def _wind_down(self) -> bool:
        """Whether all has ended."""
        self._workers.stop_worker_process()
        if self._workers.is_busy:
            return False
        # If work is left, the run goes on after the reload or the restart.
        with suppress(JournalError):
            if not self._has_work_ahead():
                self._end_run()
        return True

    def _turn_or_back_off(self) -> tuple[float | None, bool]:
        try:
            return self._turn()
        except JournalError as error:
            if isinstance(error, JournalAway) and not self._once:
                # The service says so once for all rules, and none should be late when it is back.
                self._needs_rearming = True
                self.context.engine.stopping.wait(_AWAY_SECONDS)
                return 0, False
            self.breakdowns += 1
            self.context.log.error("failed", step="journal", cause=error.cause, remedy=error.remedy)
            if self._once and self.breakdowns > self.context.rule.retries:
                self.retire()
            else:
                self._needs_rearming = True
                if isinstance(self.context.rule.schedule, Interval) and not self._once:
                    self._scan_at = 0.0  # Events may have been dropped with the error.
                self.context.engine.stopping.wait(pacing.backoff(self.breakdowns))
            return 0, False

    def _turn(self) -> tuple[float | None, bool]:
        """Gives the seconds until the next turn, if not woken, and whether `once` is over."""
        was_idle = not self._workers.has_work
        self._mend()
        if self._scan_at is not None and self._scan_at <= time.time():
            self._scan()
        self._look_at_hints()
        begun = time.time()
        pause = self._workers.dispatch()
        if self._workers.has_work or not was_idle:
            self._run_started = self._run_started or begun
        elif self._workers.breakdown is None and not self._run_goes_on():
            self._end_run()
            self.breakdowns = 0
            if self._once:
                return None, True
        timers = [self._scan_at, self._recheck_at if self._busy_hints else None]
        timers.append(self._revisit_at if self._revisits else None)
        pauses = [pause, *(max(timer - time.time(), 0) for timer in timers if timer is not None)]
        return min((each for each in pauses if each is not None), default=None), False

    def _mend(self) -> None:
        if breakdown := self._workers.breakdown:
            self._workers.breakdown = None
            raise breakdown
        earlier, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        if self._clock_offset < earlier - _CLOCK_TOLERANCE:
            # The clock has been set back, so every time that was planned is that much too late.
            self._needs_rearming = True
            self._recheck_at = self._revisit_at = 0.0
            self._scan_at = self._scan_at and 0.0
        if self._needs_rearming:
            self._rearm()

    def _rearm(self) -> None:
        context = self.context
        self._recover()
        with context.journal.commit(durable=False):
            context.journal.transfers.rearm(context.id, time.time(), commands=self._once)
            context.journal.transfers.reconsider_removals(context.id, time.time())
            settle = context.rule.settle_time(writers_visible=False)
            context.journal.transfers.hasten(context.id, time.time() + settle)
        # An edit of the rules may have taken away what was failing.
        steps = [f"prune {each.id}" for each in context.targets.values() if each.options.prunes]
        steps += ["report"] if context.rule.report else []
        for step in self.troubles.present.keys() - steps:
            if step.startswith(("prune ", "report")):
                self.troubles.clear(step, quietly=True)
        self._needs_rearming = False

    def _recover(self) -> None:
        if freed := self.context.journal.claims.recover(self.context.id):
            sweep_spool(self.context.journal)
            self.context.log.info("recovering", files=freed)

    def _scan(self) -> None:
        context, retries = self.context, self.context.rule.retries
        self._run_started = self._run_started or time.time()
        self.before_scan()
        self._recover()
        # What a failed scan has missed belongs with what it found, and must not clear that away.
        if context.clearing and "scan" not in self.troubles.present:
            with context.journal.commit():
                context.journal.rules.open_run(context.id)
        self._scan_at = None
        try:
            failures = self.troubles.attempt("scan", self._scan_to_end, retries)
        except JournalError:
            self._scan_at = 0.0
            raise
        if failures and (failures <= retries or not self._once) and self._scan_at is None:
            self._scan_at = time.time() + pacing.backoff(failures)

    def _scan_to_end(self) -> None:
        self._scanner.scan(again_up_to=self._again_up_to)
        self._run_scanned = True

    def _look_at_hints(self) -> None:
        with self._lock:
            hints, self._hints = self._hints, {}
        if self._busy_hints and time.time() >= self._recheck_at:
            hints, self._busy_hints = self._busy_hints | hints, {}
        if hints and (busy := self._scanner.look(hints)):
            self._busy_hints |= busy
            self._recheck_at = time.time() + _RECHECK_SECONDS
        self._revisit_between_scans()

    @property
    def _revisits(self) -> bool:
        """True if files can wait for markers, or behind others, until a scan that is far off."""
        context = self.context
        may_wait = not self._once and bool(context.rule.sidecars or context.rule.order)
        return may_wait and context.journal.transfers.any_unfinished(context.id)

    def _revisit_between_scans(self) -> None:
        context, started = self.context, time.time()
        if self._once or started < self._revisit_at:
            return
        earlier, self._arrived = self._arrived, waiting.arrived_sidecars(context)
        waiting.revisit(context, wakes=not self._arrived <= earlier)
        pause = _REVISIT_SECONDS if context.source.is_local else _REMOTE_REVISIT_SECONDS
        # However many files wait, this takes only a small part of the time.
        self._revisit_at = time.time() + max(pause, 20 * (time.time() - started))

    def _run_goes_on(self) -> bool:
        """`once` and cron runs wait for files to settle, and for their retries."""
        context = self.context
        if isinstance(context.rule.schedule, Interval) and not self._once:
            return False
        if self._once and self._scan_at is not None:
            return True
        self._tell_wait()
        return self._has_work_ahead()

    def _has_work_ahead(self) -> bool:
        claims = self.context.journal.claims
        return bool(claims.upcoming(self._patient, due_by=time.time() + _LONGEST_WAIT))

    def _tell_wait(self) -> None:
        """Say once in a run what it waits for, if that is a file that has yet to settle."""
        context, now = self.context, time.time()
        if self._has_told_wait or self._run_started is None:
            return
        for candidate in context.journal.claims.upcoming(self._patient):
            transfer = context.journal.transfers.get(candidate.id)
            if candidate.due > now + 1 and transfer and transfer.state == "waiting":
                ready = datetime.fromtimestamp(candidate.due, context.zone)
                cause = f"it must settle until {ready.isoformat(timespec='seconds')}"
                if candidate.due > now + _LONGEST_WAIT:
                    cause += ", so it is left for a later run"
                context.log.info("waiting", id=transfer.id, file=transfer.path, cause=cause)
                self._has_told_wait = candidate.due <= now + _LONGEST_WAIT

    def _end_run(self) -> None:
        context, started = self.context, self._run_started
        if started is None:
            return
        if self._once and context.rule.order:
            waiting.note_settled(context)
        for target in context.targets.values():
            if target.options.prunes:
                self.troubles.attempt(f"prune {target.id}", partial(prune, context, target))
        if context.rule.report and self._workers.met_new_files:
            self.troubles.attempt(
                "report", partial(write_report, context, context.rule.report, started)
            )
        if context.clearing:
            with context.journal.commit():
                context.journal.rules.close_run(context.id)
        self.after_run(self, Run(started, self._run_scanned))
        self._run_started = None
        self._has_told_wait = False
        self._run_scanned = self._workers.met_new_files = False
