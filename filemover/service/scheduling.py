"""Calls functions on a schedule, through APScheduler."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from filemover.rules.cron import Cron


class _CronSlots(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger differs from cron on weekdays and daylight saving."""

    def __init__(self, cron: Cron, zone: tzinfo) -> None:
        self._cron = cron
        self._zone = zone

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return self._cron.next_after((previous or now).astimezone(self._zone)).astimezone(UTC)


class Chore:
    """Work that may take long. It gets a thread of its own, for which the exit does not wait."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._thread = threading.Thread()

    def start(self) -> None:
        """Unless it is still under way."""
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()


class Timetable:
    """Its functions all run in one thread, so each must return at once."""

    def __init__(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            # A slot that was missed, as in a suspended machine, is made up once.
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()
        self._at_intervals: dict[float, list[Callable[[], object]]] = {}

    def every(self, seconds: float, function: Callable[[], object]) -> None:
        """Those of one interval share a job, or hundreds of rules would each wake that thread."""
        functions = self._at_intervals.setdefault(seconds, [])
        functions.append(function)
        if len(functions) == 1:
            trigger = IntervalTrigger(seconds=seconds, timezone=UTC)
            self._scheduler.add_job(_call_each, trigger, [functions])

    def at(self, cron: Cron, zone: tzinfo, function: Callable[[], object]) -> None:
        self._scheduler.add_job(function, _CronSlots(cron, zone))

    def clear(self) -> None:
        self._scheduler.remove_all_jobs()
        self._at_intervals.clear()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)


def _call_each(functions: list[Callable[[], object]]) -> None:
    for function in functions:
        function()
