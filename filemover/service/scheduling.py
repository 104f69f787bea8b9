"""Calls functions on a schedule, through APScheduler."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from filemover.rules.cron import Cron
from filemover.system.clock import LONGEST_REPEAT, ClockSteps

_CLOCK_CHECK_SECONDS = 1.0
_TURN_SECONDS = 0.001

_Function = Callable[[], object]


class _CronSlots(BaseTrigger):  # type: ignore[misc]
    """A trigger for a `Cron`. APScheduler's own differs on weekdays and daylight saving."""

    def __init__(self, cron: Cron, zone: tzinfo, done_until: float) -> None:
        self._cron = cron
        self._zone = zone
        self._done_until = done_until

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        after = (previous or now).timestamp()
        if self._done_until - after <= LONGEST_REPEAT:
            after = max(after, self._done_until)
        return datetime.fromtimestamp(self._cron.timestamp_after(after, self._zone), UTC)


class BackgroundTask:
    """Slow work in a thread of its own, which the process does not wait for at exit."""

    def __init__(self, work: _Function) -> None:
        self._work = work
        self._thread = threading.Thread()

    def start(self) -> None:
        """Start the work, unless it is still running."""
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()


class Scheduler:
    """Timers whose functions all run in one thread, so each must return at once."""

    def __init__(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            # A slot that was missed, as in a suspended machine, is made up once.
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()
        self._at_intervals: dict[float, list[_Function]] = {}
        self._latest_time = time.time()
        self._stopping = threading.Event()
        threading.Thread(target=self._watch_for_clock_steps, daemon=True).start()

    def _watch_for_clock_steps(self) -> None:
        """Correct the timers whenever the wall clock is set, which APScheduler does not notice."""
        steps = ClockSteps()
        while not self._stopping.wait(_CLOCK_CHECK_SECONDS):
            step = steps.since_last_call()
            if step < -LONGEST_REPEAT:
                self._latest_time = 0.0
            self._latest_time = max(self._latest_time, time.time())
            if step < 0:
                self._plan_again(step)
            elif step:
                self._scheduler.wakeup()

    def _plan_again(self, step: float) -> None:
        """Keep the intervals' rhythm after a step back. Cron slots keep their times."""
        for job in self._scheduler.get_jobs():
            with suppress(JobLookupError):  # A reload may have removed the job.
                if isinstance(job.trigger, IntervalTrigger):
                    job.modify(next_run_time=job.next_run_time + timedelta(seconds=step))
                elif step < -LONGEST_REPEAT:
                    job.reschedule(job.trigger)

    def every(self, seconds: float, function: _Function) -> None:
        """Call `function` at an interval. Equal intervals share a job, and take turns."""
        functions = self._at_intervals.setdefault(seconds, [])
        functions.append(function)
        if len(functions) == 1:
            trigger = IntervalTrigger(seconds=seconds, timezone=UTC)
            task = BackgroundTask(partial(_call_in_turn, functions, within=seconds / 2))
            self._scheduler.add_job(task.start, trigger)

    def at(self, cron: Cron, zone: tzinfo, function: _Function, last_run: float | None) -> None:
        """Call `function` at each slot, but not at one that the clock has passed before."""
        done_until = max(self._latest_time, last_run or 0)
        self._scheduler.add_job(function, _CronSlots(cron, zone, done_until))

    def clear(self) -> None:
        self._scheduler.remove_all_jobs()
        self._at_intervals.clear()

    def stop(self) -> None:
        self._stopping.set()
        self._scheduler.shutdown(wait=False)


def _call_in_turn(functions: list[_Function], within: float) -> None:
    """Pause between the calls, as threads that wake together spend most time on taking locks."""
    for function in functions:
        function()
        time.sleep(min(_TURN_SECONDS, within / len(functions)))
