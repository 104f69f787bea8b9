"""Runs each piece of work in a thread of its own, and keeps a few threads for the next."""

import threading
from collections.abc import Callable

_MOST_SPARES = 4

_Work = Callable[[], None]


class _Spare:
    def __init__(self) -> None:
        self._work: list[_Work] = []
        self._has_work = threading.Event()

    def give(self, work: _Work) -> None:
        self._work.append(work)
        self._has_work.set()

    def wait(self) -> _Work:
        self._has_work.wait()
        self._has_work.clear()
        return self._work.pop()


class SpareThreads:
    """Unlike an executor, it ends the threads that it need not keep, and delays no exit."""

    def __init__(self) -> None:
        self._spares: list[_Spare] = []

    def run(self, work: _Work) -> None:
        try:
            self._spares.pop().give(work)
        except IndexError:
            spare = _Spare()
            spare.give(work)
            threading.Thread(target=self._serve, args=(spare,), daemon=True).start()

    def _serve(self, spare: _Spare) -> None:
        while True:
            spare.wait()()
            if len(self._spares) >= _MOST_SPARES:
                return
            self._spares.append(spare)
