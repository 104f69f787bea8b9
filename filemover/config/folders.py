"""Compares the rules' folders, however they are spelled and whatever fields they hold."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filemover.config.problems import Keys
from filemover.engine.places import Places
from filemover.rules.location import LOCAL, Location
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.text import names
from filemover.text.templates import Template

_EMPTY_AT_THE_TOP = ("dir", "source.dir")


@dataclass(frozen=True)
class Folder:
    address: str
    root: str
    rest: Template | None = None

    def holds(self, other: "Folder") -> bool:
        """Return True if the root of `other` is this folder's root, or lies below it."""
        return self.address == other.address and names.below(self.root, other.root) is not None

    def is_same(self, other: "Folder") -> bool:
        """Return True if both are the same folder on some date, for a file in no subfolder."""
        if self.root == other.root:
            return self.address == other.address and self._regex == other._regex
        return any(
            ".*" not in one._regex and one._matches(two, one._regex)
            for one, two in ((self, other), (other, self))
        )

    def may_be(self, other: "Folder") -> bool:
        """Return True if some file's name could make this folder the root of `other`."""
        return bool(self.rest and self._matches(other, self.rest.pattern(re.escape).rstrip("/")))

    def is_inside(self, other: "Folder") -> bool:
        """Return True if a recursive scan of `other` reaches this folder."""
        if not other.rest:
            return other.holds(self)
        if self.root == other.root:
            return self.address == other.address and self._regex.startswith(other._regex + "/")
        return other._matches(self, other._regex + "(/.*)?")

    def _matches(self, other: "Folder", regex: str) -> bool:
        below = names.below(self.root, other.root) if self.address == other.address else None
        return bool(below and re.fullmatch(regex, below))

    @cached_property
    def _regex(self) -> str:
        """A regular expression for what follows the root."""
        parts = self.rest.parts if self.rest else ()
        kept = (it for it in parts if isinstance(it, str) or it.name not in _EMPTY_AT_THE_TOP)
        segments = Template(tuple(kept)).pattern(re.escape).split("/")
        return "/".join(each for each in segments if each not in ("", r"\."))


class Target(NamedTuple):
    """A place where a rule puts files."""

    role: str
    keys: Keys
    location: Location
    folder: Folder


class Layout:
    """Where each rule reads and writes."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._places = Places(rulebook)
        self.rules = rulebook.rules
        self.sources = {name: self._folder(rule.source) for name, rule in self.rules.items()}
        self.targets = {name: list(self._targets(rule)) for name, rule in self.rules.items()}

    def scans(self, name: str, folder: Folder) -> bool:
        """Return True if the rule finds files in `folder`."""
        source = self.sources[name]
        if not (folder.root.startswith(source.root) or source.root.startswith(folder.root)):
            return False
        if folder.is_same(source):
            return True
        if not self.rules[name].recursive or not folder.is_inside(source):
            return False
        # A scan leaves out the fixed folders that the rule itself fills.
        own = (each.folder for each in self.targets[name] if each.folder.root != source.root)
        return not any(source.holds(each) and each.holds(folder) for each in own)

    def _folder(self, location: Location) -> Folder:
        return Folder(*self._places.of(location), location.rest)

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
