"""Tells whether two endpoints are one server under two names."""

import socket
import threading
import time
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

from filemover.backends.base import Endpoint

_PATIENCE = 3.0
_KEEP_ANSWER_FOR = 60.0
_RETRY_AFTER = 10.0


class _LookUp:
    """Runs in a thread, because the resolver has no deadline."""

    def __init__(self, name: str, earlier: frozenset[str]) -> None:
        self.addresses = earlier
        """An earlier answer stands until there is a new one."""
        self._started = time.monotonic()
        self._thread = threading.Thread(target=self._ask, args=(name,), daemon=True)
        self._thread.start()

    def _ask(self, name: str) -> None:
        with suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            self.addresses = frozenset(_literal(str(each[4][0])) for each in found)

    @property
    def is_stale(self) -> bool:
        limit = _KEEP_ANSWER_FOR if self.addresses else _RETRY_AFTER
        return time.monotonic() - self._started > limit and not self._thread.is_alive()

    def wait(self) -> frozenset[str]:
        self._thread.join(max(self._started + _PATIENCE - time.monotonic(), 0))
        return self.addresses


_look_ups: dict[str, _LookUp] = {}


def start_look_ups(endpoints: list[Endpoint]) -> None:
    """Resolve the names of endpoints that agree in all else, so that they share one wait."""
    if len({_name(each) for each in endpoints}) > 1:
        for each in endpoints:
            if not _literal(_name(each)):
                _look_up(each.host)


def is_same_server(one: Endpoint, other: Endpoint) -> bool | None:
    """Return None if a name that would tell cannot be resolved."""
    if one.rest != other.rest:
        return False
    if _name(one) == _name(other):
        return True
    are_sites = not any(_literal(name) or name == "localhost" for name in map(_name, (one, other)))
    if are_sites and one.login != other.login:
        return False
    ours, theirs = _addresses(one), _addresses(other)
    return bool(ours & theirs) if ours and theirs else None


def _name(endpoint: Endpoint) -> str:
    return endpoint.host.lower().removesuffix(".")


def _literal(host: str) -> str:
    """Return the one spelling of an IP address, or an empty string for a name."""
    try:
        address = ip_address(host)
    except ValueError:
        return ""
    return str(address.ipv4_mapped or address if isinstance(address, IPv6Address) else address)


def _addresses(endpoint: Endpoint) -> frozenset[str]:
    literal = _literal(_name(endpoint))
    return frozenset([literal]) if literal else _look_up(endpoint.host).wait()


def _look_up(name: str) -> _LookUp:
    last = _look_ups.get(name)
    if last is None or last.is_stale:
        last = _look_ups[name] = _LookUp(name, last.addresses if last else frozenset())
    return last
