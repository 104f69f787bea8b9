"""Tells whether two endpoints are one server under two names."""

import socket
import threading
import time
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

from filemover.backends.base import Endpoint

_TIMEOUT = 3.0
_KEEP_ANSWER_FOR = 60.0
_RETRY_AFTER = 10.0


class _LookUp:
    """A DNS query. It runs in a thread, because the resolver has no timeout."""

    def __init__(self, name: str, earlier: frozenset[str]) -> None:
        self.addresses = earlier
        """The last answer, which is used until a new answer comes."""
        self._started = time.monotonic()
        self._thread = threading.Thread(target=self._resolve, args=(name,), daemon=True)
        self._thread.start()

    def _resolve(self, name: str) -> None:
        with suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            self.addresses = frozenset(_normal_address(str(each[4][0])) for each in found)

    @property
    def is_stale(self) -> bool:
        limit = _KEEP_ANSWER_FOR if self.addresses else _RETRY_AFTER
        return time.monotonic() - self._started > limit and not self._thread.is_alive()

    def wait(self) -> frozenset[str]:
        self._thread.join(max(self._started + _TIMEOUT - time.monotonic(), 0))
        return self.addresses


_look_ups: dict[str, _LookUp] = {}


def start_look_ups(endpoints: list[Endpoint]) -> None:
    """Resolve the names of endpoints that agree in all else, so that they share one wait."""
    if len({_name(each) for each in endpoints}) > 1:
        for each in endpoints:
            if not _normal_address(_name(each)):
                _look_up(each.host)


def is_same_server(one: Endpoint, other: Endpoint) -> bool | None:
    """Return True if both endpoints are one server, or None if a name cannot be resolved."""
    if one.rest != other.rest:
        return False
    if _name(one) == _name(other):
        return True
    is_domain = (not _normal_address(it) and it != "localhost" for it in map(_name, (one, other)))
    if all(is_domain) and one.login != other.login:
        return False
    ours, theirs = _addresses(one), _addresses(other)
    return bool(ours & theirs) if ours and theirs else None


def _name(endpoint: Endpoint) -> str:
    return endpoint.host.lower().removesuffix(".")


def _normal_address(host: str) -> str:
    """Return the normal form of an IP address, or "" if `host` is a name."""
    try:
        address = ip_address(host)
    except ValueError:
        return ""
    return str(address.ipv4_mapped or address if isinstance(address, IPv6Address) else address)


def _addresses(endpoint: Endpoint) -> frozenset[str]:
    literal = _normal_address(_name(endpoint))
    return frozenset([literal]) if literal else _look_up(endpoint.host).wait()


def _look_up(name: str) -> _LookUp:
    last = _look_ups.get(name)
    if last is None or last.is_stale:
        last = _look_ups[name] = _LookUp(name, last.addresses if last else frozenset())
    return last
