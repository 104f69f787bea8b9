"""When retention runs."""

import time
from functools import partial

from filemover.engine.expiry import Expiry
from filemover.engine.retention import prune
from filemover.engine.rule_context import RuleContext
from filemover.engine.targets import Target
from filemover.engine.troubles import Troubles

_FILES_PER_SECOND_OF_REST = 1000


class RetentionTimer:
    """Prunes a rule's targets at the end of each run, or soon after.

    Some passes for `keep_last` read all that a target keeps. After one, the target rests for a
    second for each full thousand files, and the arrivals of that time share the next pass.
    """

    def __init__(self, context: RuleContext, troubles: Troubles) -> None:
        self._context = context
        self._troubles = troubles
        pruned = (each for each in context.targets.values() if each.options.prunes)
        self._expiries = {each.id: Expiry(context, each) for each in pruned}
        self._rests_until: dict[str, float] = {}
        self._postponed: set[str] = set()

    def prune(self, *, may_postpone: bool) -> None:
        for target in self._context.targets.values():
            is_resting = may_postpone and self._rest_left(target.id)
            if is_resting and not self._expiries[target.id].updated_ranking():
                self._postponed.add(target.id)
            elif target.options.prunes:
                self._attempt(target)

    def catch_up(self) -> float | None:
        """Make the postponed passes that are due. Return the seconds until the next, if any."""
        for target_id in [each for each in self._postponed if not self._rest_left(each)]:
            self._attempt(self._context.targets[target_id])
        return min(map(self._rest_left, self._postponed), default=None)

    def _rest_left(self, target_id: str) -> float:
        until = self._rests_until.get(target_id)
        return max(until - time.monotonic(), 0) if until else 0

    def _attempt(self, target: Target) -> None:
        self._postponed.discard(target.id)
        if not self._context.restrictions.on_work(time.time()):
            self._troubles.attempt(f"prune {target.id}", partial(self._prune, target))

    def _prune(self, target: Target) -> None:
        expiry = self._expiries[target.id]
        prune(self._context, target, expiry.find(), self._note_revision)
        if rest := expiry.compared // _FILES_PER_SECOND_OF_REST:
            self._rests_until[target.id] = time.monotonic() + rest

    def _note_revision(self) -> None:
        for expiry in self._expiries.values():
            expiry.note_own_revision()
