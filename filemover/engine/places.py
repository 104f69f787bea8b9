"""Gives each folder one spelling, so that two names for it are seen to be the same."""

import hashlib
import os
import posixpath
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from filemover.backends.base import Connection, Endpoint
from filemover.engine import aliases
from filemover.options import Options
from filemover.rules.location import LOCAL, Location
from filemover.rules.rulebook import Rulebook
from filemover.system.secrets import Secret
from filemover.text import names

_HASH_ROUNDS = 100_000


class Place(NamedTuple):
    """A path in the one spelling that holds across connection names and symbolic links."""

    address: str
    """The address that all connections to the same files share. It is empty for local disks."""
    path: str

    def overlaps(self, other: "Place") -> bool:
        return self.address == other.address and _are_nested(self.path, other.path)


def _are_nested(one: str, other: str) -> bool:
    return names.below(one, other) is not None or names.below(other, one) is not None


def _spelled_out(value: object) -> object:
    """Return options as plain values. A secret is its text in the rules, and is not looked up."""
    if isinstance(value, Secret):
        return value.text
    if isinstance(value, Options | dict):
        return [(key, _spelled_out(each)) for key, each in sorted(dict(value).items())]
    return [_spelled_out(each) for each in value] if isinstance(value, tuple | list) else value


@lru_cache(maxsize=1024)
def _account_name(options: str, address: str) -> str:
    """Return a hash that is slow to guess from, as the options may hold a password."""
    salt = names.to_bytes(address)
    return hashlib.pbkdf2_hmac("sha256", options.encode(), salt, _HASH_ROUNDS).hex()[:16]


class Places:
    """Turns locations into places, and knows which connections lead to the same server."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._connections = rulebook.connections
        self._addresses = {
            name: f"{type(connection).__name__} {connection.address()}"
            for name, connection in self._connections.items()
        }
        self._unresolved: dict[tuple[str, str], list[tuple[Endpoint, Endpoint]]] = {}
        """Pairs of addresses that may be one server, since a name could not be resolved."""
        self._join_aliases()
        self._group_by_address()
        self._separate_accounts()
        self._group_by_address()

    def _group_by_address(self) -> None:
        self._members: dict[str, list[Connection]] = {}
        for name, address in self._addresses.items():
            self._members.setdefault(address, []).append(self._connections[name])

    def _separate_accounts(self) -> None:
        """Give each account its own address where no source is removed, so none can be lost."""
        unresolved = {address for address, _ in self._unresolved}
        self._addresses |= {
            name: self.address_of_account(name)
            for name, address in self._addresses.items()
            if (it := self._connections[name]).is_readable and not it.traits.writable
            if address not in unresolved
        }

    def _join_aliases(self) -> None:
        groups: dict[object, dict[str, Endpoint]] = {}
        for name, connection in self._connections.items():
            # No field is set if the options could not be read without their secrets.
            if connection.model_fields_set and (endpoint := connection.endpoint()):
                groups.setdefault((type(connection), endpoint.rest), {})[name] = endpoint
        for group in groups.values():
            aliases.start_look_ups(list(group.values()))
        unresolved = []
        for group in groups.values():
            for one, other in combinations(group, 2):
                is_same = aliases.is_same_server(group[one], group[other])
                if is_same is None:
                    unresolved.append((one, other, (group[one], group[other])))
                elif is_same and self._addresses[one] != self._addresses[other]:
                    kept, dropped = sorted((self._addresses[one], self._addresses[other]))
                    self._addresses |= {it: kept for it in group if self._addresses[it] == dropped}
        for one, other, endpoints in unresolved:
            pair = self._addresses[one], self._addresses[other]
            for key in (pair, pair[::-1]):
                self._unresolved.setdefault(key, []).append(endpoints)

    def of(self, location: Location) -> Place:
        if location.connection == LOCAL:
            return Place("", os.path.realpath(location.root))
        return Place(self._addresses[location.connection], location.root)

    def account_of(self, connection: str) -> object:
        """Return a value that is equal for two connections to a server if they are one account."""
        return self._connections[connection].account_options()

    def address_of_account(self, connection: str) -> str:
        """Return the address and, if it has several accounts, a hash of this one, for storing.

        It does not depend on the connections' names, which an edit may change.
        """
        address, ours = self._addresses[connection], self.account_of(connection)
        if all(each.account_options() == ours for each in self._members[address]):
            return address
        return f"{address} as {_account_name(ascii(_spelled_out(ours)), address)}"

    def server(self, connection: str) -> str | None:
        return self._connections[connection].address_without_user()

    def ignores_case(self, location: Location) -> bool:
        return self._connections[location.connection].traits.ignores_case

    def may_overlap(self, one: Place, other: Place) -> bool:
        """Return True if the method `below` could ever find a file of one folder in the other."""
        if one.address != other.address and (one.address, other.address) not in self._unresolved:
            return False
        is_mixed = one.path.startswith("/") != other.path.startswith("/")
        return is_mixed or _are_nested(one.path, other.path)

    def below(self, folder: Place, file: Place) -> str | None:
        """Return the path of `file` below `folder`, or None if it lies elsewhere.

        While a host name cannot be resolved, the file counts as being there. That keeps one rule
        from removing it before the other has it.
        """
        if folder.address != file.address:
            pairs = self._unresolved.get((folder.address, file.address), ())
            if all(aliases.is_same_server(*pair) is False for pair in pairs):
                return None
        if folder.path.startswith("/") == file.path.startswith("/"):
            return names.below(folder.path, file.path)
        members = (*self._members[file.address], *self._members[folder.address])
        # A server that hides its login folder has most often confined the account to it.
        home = next(filter(None, (each.login_folder() for each in members)), "/")
        whole = (posixpath.normpath(posixpath.join(home, each.path)) for each in (folder, file))
        return names.below(*whole)
