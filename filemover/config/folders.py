"""Folders by what they are, whatever they are called in the rules."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filemover import names
from filemover.config.problems import Keys
from filemover.rules.location import LOCAL, Location
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.templates import Template

_MAY_BE_EMPTY = ("dir", "source.dir")


@dataclass(frozen=True)
class Folder:
    address: str
    root: str
    rest: Template | None = None

    def holds(self, other: "Folder") -> bool:
        """Whether the fixed part of `other` is this one's, or lies below it."""
        return self.address == other.address and names.below(self.root, other.root) is not None

    def may_be(self, other: "Folder") -> bool:
        """Whether both are one folder, or are for some filling of their fields."""
        if self.root == other.root and self.rest == other.rest:
            return self.address == other.address
        return self._may_become(other) or other._may_become(self)

    def _may_become(self, other: "Folder") -> bool:
        if self.rest is None or other.rest or not self.holds(other):
            return False
        if self.root == other.root:
            return all(
                not part.strip("/.") if isinstance(part, str) else part.name in _MAY_BE_EMPTY
                for part in self.rest.parts
            )
        below = names.below(self.root, other.root) or ""
        return re.fullmatch(self.rest.pattern(re.escape).rstrip("/"), below) is not None


class Target(NamedTuple):
    """A place where a rule puts files."""

    role: str
    keys: Keys
    location: Location
    folder: Folder


class Layout:
    """Where each rule reads and writes."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._connections = rulebook.connections
        rules = rulebook.rules.items()
        self.sources = {name: self._folder(rule.source) for name, rule in rules}
        self.targets = {name: list(self._targets(rule)) for name, rule in rules}

    def _folder(self, location: Location) -> Folder:
        if location.connection == LOCAL:
            return local(location.root, location.rest)
        address = self._connections[location.connection].address()
        return Folder(address, location.root, location.rest)

    def _targets(self, rule: Rule) -> Iterator[Target]:
        places: list[tuple[str, Keys, Location | None]] = [
            *(("destination", ("to", n, "path"), each.path) for n, each in enumerate(rule.to)),
            ("archive", ("archive", "path"), rule.archive_location),
            ("quarantine", ("quarantine",), rule.quarantine),
        ]
        for role, keys, location in places:
            if location:
                yield Target(role, keys, location, self._folder(location))


def local(path: str | Path, rest: Template | None = None) -> Folder:
    return Folder(LOCAL, os.path.realpath(path), rest)
