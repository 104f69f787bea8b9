"""Remembers what came of each recent form, to show it, and so that no form acts twice."""

import threading
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

_REMEMBERED = 1000

Tone = Literal["good", "warn", "bad"]


class Outcome(NamedTuple):
    tone: Tone
    summary: str
    details: Sequence[str] = ()


_UNDER_WAY = Outcome("warn", "This is under way. It was sent twice, and is carried out once.")


class Outcomes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcomes: dict[str, Outcome] = {}

    def get(self, key: str) -> Outcome | None:
        return self._outcomes.get(key)

    def act_once(self, key: str, act: Callable[[], Outcome]) -> None:
        """Call `act`, unless a double click or the back button has sent this form before."""
        with self._lock:
            if key in self._outcomes:
                return
            self._outcomes[key] = _UNDER_WAY
            if len(self._outcomes) > _REMEMBERED:
                del self._outcomes[next(iter(self._outcomes))]
        try:
            self._outcomes[key] = act()
        except BaseException:
            self._outcomes.pop(key, None)
            raise
