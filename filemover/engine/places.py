"""Gives each folder one spelling, so that two names for it are seen to be the same."""

import os
from typing import NamedTuple

from filemover.rules.location import LOCAL, Location
from filemover.rules.rulebook import Rulebook


class Place(NamedTuple):
    """A path in the one spelling that holds across connection names and symbolic links."""

    address: str
    """Empty for the local disks."""
    path: str


class Places:
    def __init__(self, rulebook: Rulebook) -> None:
        self._connections = rulebook.connections

    def of(self, location: Location) -> Place:
        if location.connection == LOCAL:
            return Place("", os.path.realpath(location.root))
        connection = self._connections[location.connection]
        return Place(f"{type(connection).__name__} {connection.address()}", location.root)
