"""A rule's current run: a scan and the work that follows it."""

import time
from collections.abc import Callable

from filemover.core.variables import ANY_VALUES
from filemover.engine.rule_context import RuleContext
from filemover.journal.runs import Runs


class Run:
    """The state of a run, and the only writer of the table `runs`.

    It is stored only where the run must outlast this process: its number if the rule has `clear`,
    and its start if it is a cron run or several hosts share it. So an idle rule writes nothing.
    """

    def __init__(self, context: RuleContext) -> None:
        self.context = context
        self._table = Runs(context.journal.database)
        self.forget()

    def forget(self) -> None:
        """Drop the run from memory, and leave its row in the journal as it is."""
        self.started = 0.0
        """When the run began, or 0 between runs."""
        self.scanned = False
        """True once a scan has come to its end. A run for events or retries has no scan."""
        self.has_new_files = False
        """True once a file has had its first attempt, so that a report is worth writing."""
        self.is_stored = False

    def begin(self, now: float) -> None:
        self.started = self.started or now

    def take_number(self) -> None:
        """Number the run before a scan, since `clear` empties a folder once for each number."""
        if self.context.clearing:
            with self.context.journal.commit():
                self._table.open(self.context.id, time.time())

    def note_scanned(self) -> None:
        self.scanned = True

    def note_new_files(self) -> None:
        self.has_new_files = True

    def stored_start(self) -> float | None:
        """Return the start of the stored run that has yet to end, or None."""
        return self._table.started(self.context.id)

    def store(self) -> None:
        """Store the run's start, so that whoever leads the rule next can end the run."""
        if not self.is_stored:
            with self.context.journal.commit(durable=False):
                self._table.set_started(self.context.id, self.started)
            self.is_stored = True

    def resume(self) -> None:
        """Continue the stored run, if a reload, a restart or another host has left one."""
        context, journal = self.context, self.context.journal
        if earlier := self.stored_start():
            self.started, self.is_stored = earlier, True
            self.scanned = (journal.rules.get(context.id).last_scan or 0) >= earlier
            self.has_new_files = bool(context.rule.report) and (
                journal.claims.any_open(context.id, ANY_VALUES)
                or any(journal.transfers.finished_since(context.id, earlier))
                or any(it.found_at >= earlier for it in journal.transfers.unfinished(context.id))
            )

    def take_over(self, run: "Run") -> None:
        """Continue a run that is not stored, from the rules before a reload."""
        self.started, self.scanned, self.has_new_files = run.started, run.scanned, run.has_new_files

    def end(self, after_run: Callable[["Run"], None]) -> None:
        """End the run. If this process dies in `after_run`, its successor repeats that call."""
        context = self.context
        if context.clearing:
            with context.journal.commit():
                self._table.close(context.id)
        after_run(self)
        if self.is_stored:
            with context.journal.commit():
                self._table.set_started(context.id, None)
        self.forget()
