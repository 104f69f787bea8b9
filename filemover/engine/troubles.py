"""Failures of a rule as a whole: journalled for `status`, and logged when they begin and end."""

import time
from collections.abc import Callable

from filemover.core.records import Trouble
from filemover.engine.error_kinds import error_kind
from filemover.engine.rule_context import RuleContext
from filemover.errors import LoginRefused, Stopping, as_mover_error
from filemover.journal.database import JournalError
from filemover.system.secrets import mask
from filemover.text.windows import OutsideWindow


class Troubles:
    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._failures: dict[str, int] = {}
        self.present = context.journal.rules.troubles(context.id)

    def refresh(self) -> None:
        """Read the troubles again, since other hosts may have noted or cleared some."""
        self.present = self._context.journal.rules.troubles(self._context.id)
        self._failures = {
            step: max(trouble.failures, self._failures.get(step, 0))
            for step, trouble in self.present.items()
        }

    def attempt(self, step: str, work: Callable[[], object], retries: int = 0) -> int:
        """Do `work`, and return how many times in a row this step has now failed."""
        try:
            work()
        except JournalError:
            raise
        except (Stopping, OutsideWindow):
            pass
        except Exception as error:
            self._note(step, error, retries)
        else:
            self.clear(step)
        return self._failures.get(step, 0)

    def _note(self, step: str, raised: Exception, retries: int) -> None:
        context, error = self._context, as_mover_error(raised)
        before, earlier = self._failures.get(step, 0), self.present.get(step)
        failures = max(before + 1, retries + 1 if isinstance(error, LoginRefused) else 0)
        self._failures[step] = failures
        since = earlier.since if earlier else time.time()
        trouble = Trouble(context.id, step, mask(error.cause), mask(error.remedy), failures, since)
        self.present[step] = trouble
        is_repeat = before and earlier and earlier.cause == trouble.cause
        if is_repeat and not before <= retries < failures:
            return
        with context.journal.commit():
            context.journal.rules.note_trouble(trouble, error_kind(error, trouble.cause))
        log = context.log.error if failures > retries else context.log.warning
        event = "failed" if failures > retries else "retrying"
        log(event, step=step, cause=trouble.cause, remedy=trouble.remedy)

    def clear(self, step: str, *, quietly: bool = False) -> None:
        self._failures.pop(step, None)
        if self.present.pop(step, None):
            with self._context.journal.commit():
                self._context.journal.rules.clear_trouble(self._context.id, step)
            if not quietly:
                self._context.log.info("recovered", step=step)
