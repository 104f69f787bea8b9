"""When the service sends a notice: soon, but one for a burst of files and few for a trickle."""

from filemover.journal.notices import Subscription

_QUIET_SECONDS = 1.5
_LONGEST_WAIT = 30.0
_LONGEST_WAIT_FOR_A_RUN = 3600.0
_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 900.0
_CALM_SECONDS = 60.0


def next_pause(subscription: Subscription, now: float) -> float:
    """Return the pause after this message. It doubles while messages follow each other closely."""
    if now - subscription.notified_at > subscription.pause + _CALM_SECONDS:
        return _FIRST_PAUSE
    return min(2 * subscription.pause, _LONGEST_PAUSE)


class Debouncer:
    """A delay for one rule's messages while more events are coming in."""

    def __init__(self, *, has_runs: bool) -> None:
        """Set `has_runs` if the rule's runs have an end, which its successes should wait for."""
        self._has_runs = has_runs
        self._pending: dict[Subscription, object] = {}
        self._changed_at = 0.0
        self._first_seen: dict[Subscription, float] = {}

    def due(
        self, pending: dict[Subscription, object], now: float, *, busy: bool
    ) -> list[Subscription]:
        if busy or any(changes != self._pending.get(each) for each, changes in pending.items()):
            self._changed_at = now
        self._pending = pending
        self._first_seen = {each: self._first_seen.get(each, now) for each in pending}
        is_quiet = now - self._changed_at >= _QUIET_SECONDS
        return [
            each
            for each, first_seen in self._first_seen.items()
            if not each.notified_at <= now < each.notified_at + each.pause
            and (is_quiet or now - first_seen >= self._longest_wait(each))
        ]

    def _longest_wait(self, subscription: Subscription) -> float:
        waits_for_end = self._has_runs and subscription.kind == "success"
        return _LONGEST_WAIT_FOR_A_RUN if waits_for_end else _LONGEST_WAIT
