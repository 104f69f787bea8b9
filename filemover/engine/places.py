"""Gives each folder one spelling, so that two names for it are seen to be the same."""

import os
import posixpath
from itertools import combinations
from typing import NamedTuple

from filemover.backends.base import Connection, Endpoint
from filemover.engine import aliases
from filemover.rules.location import LOCAL, Location
from filemover.rules.rulebook import Rulebook
from filemover.text import names


class Place(NamedTuple):
    """A path in the one spelling that holds across connection names and symbolic links."""

    address: str
    """The server's address, which all connections to it share. It is empty for local disks."""
    path: str

    def overlaps(self, other: "Place") -> bool:
        return self.address == other.address and _are_nested(self.path, other.path)


def _are_nested(one: str, other: str) -> bool:
    return names.below(one, other) is not None or names.below(other, one) is not None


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
        self._members: dict[str, list[Connection]] = {}
        for name, address in self._addresses.items():
            self._members.setdefault(address, []).append(self._connections[name])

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

    def account(self, location: Location) -> str:
        """Return a name for the location's account, or '' if its address has only one."""
        address = self._addresses.get(location.connection)
        names_there = sorted(name for name, it in self._addresses.items() if it == address)
        ours = self._connections[location.connection].account_options()
        alike = [name for name in names_there if self._connections[name].account_options() == ours]
        return "" if alike == names_there else alike[0]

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
