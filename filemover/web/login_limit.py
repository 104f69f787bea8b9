"""Limits how fast passwords can be guessed."""

import threading
import time
from collections import deque
from ipaddress import ip_network
from typing import NamedTuple

_WINDOW_SECONDS = 300.0
# The wider limits are higher, so that one person's mistakes lock out no one else.
_FOR_NAME_AND_NETWORK = 5
_FOR_NETWORK = 30
_FOR_NAME = 50


class _Attempt(NamedTuple):
    at: float
    name: str
    network: str


class LoginLimit:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._attempts: deque[_Attempt] = deque()

    def admit(self, name: str, address: str) -> float:
        """Count an attempt and return 0, or else return the seconds until one is allowed.

        An attempt counts before its password is checked, or many could be made side by side.
        """
        now, network = time.monotonic(), _network(address)
        with self._lock:
            while self._attempts and self._attempts[0].at <= now - _WINDOW_SECONDS:
                self._attempts.popleft()
            by_name = [each for each in self._attempts if each.name == name]
            limits = (
                ([each for each in by_name if each.network == network], _FOR_NAME_AND_NETWORK),
                ([each for each in self._attempts if each.network == network], _FOR_NETWORK),
                (by_name, _FOR_NAME),
            )
            if starts := [attempts[-most].at for attempts, most in limits if len(attempts) >= most]:
                return max(starts) + _WINDOW_SECONDS - now
            self._attempts.append(_Attempt(now, name, network))
            return 0.0

    def forgive(self, name: str, address: str) -> None:
        """Forget the attempts that have led to a login."""
        pair = name, _network(address)
        with self._lock:
            self._attempts = deque(it for it in self._attempts if (it.name, it.network) != pair)


def _network(address: str) -> str:
    """Return what counts as one client. With IPv6, a single machine has a whole /64."""
    return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address
