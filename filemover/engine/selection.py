"""Which rule gets a file."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from filemover import names
from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.engine.places import Place, Places
from filemover.patterns import Matcher, shy_affixes
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook


class Selection:
    """The files of one rule. Paths are relative to its `from`, unless they are called whole."""

    def __init__(self, name: str, rule: Rule, root: Place) -> None:
        self.name = name
        self.rule = rule
        self.root = root
        self.neighbours: list[Selection] = []
        """The other rules whose folders overlap with this one's."""
        self.own_paths: list[str] = []
        """filemover's own folders and files within the source, whole."""
        rest = rule.source.rest
        self._dated_folder = re.compile(rf"{rest.pattern(re.escape)}(?:/|\Z)") if rest else None
        shapes = [each.pattern(re.escape) for each in rule.companions]
        self._companion = re.compile("|".join(shapes), re.DOTALL) if shapes else None

    def is_companion(self, path: str) -> bool:
        return bool(self._companion and self._companion.fullmatch(names.split(path)[1]))

    def is_own(self, whole: str) -> bool:
        return any(names.below(own, whole) is not None for own in self.own_paths)

    def enters(self, whole: str) -> bool:
        """Whether a scan goes into this subfolder."""
        if not self.rule.recursive or self.is_own(whole):
            return False
        patterns = self.rule.match.items if self.rule.match else ()
        hidden = names.split(whole)[1].startswith(".")
        return not hidden or any(pattern.spells_out(".") for pattern in patterns)

    def matcher(self, dates: Sequence[datetime]) -> Matcher | None:
        match = self.rule.match
        if not match:
            return None
        return Matcher(match.items, dates) if match.dated else match.any_date

    def takes(self, whole: str, path: str, match: Matcher | None, now: datetime | None) -> bool:
        """`now` is for an `exclude` with a date in it, which without one excludes nothing."""
        if TEMPORARY_PREFIX in path or ("/" in path and not self.rule.recursive):
            return False
        affixes = shy_affixes(path)
        if not (match.search(path, affixes) if match else not affixes):
            return False
        if self._excludes(path, now) or (self._companion and self.is_companion(path)):
            return False
        if self.own_paths and self.is_own(whole):
            return False
        return bool(match) or not (self.neighbours and self._belongs_to_another(whole))

    def _excludes(self, path: str, now: datetime | None) -> bool:
        exclude = self.rule.exclude
        if not exclude:
            return False
        if exclude.dated:
            return now is not None and exclude.fits(path, now)
        return exclude.any_date.search(path) is not None

    def _belongs_to_another(self, whole: str) -> bool:
        return any(
            other.is_companion(theirs) or (other.rule.match and other.could_take(theirs))
            for other, theirs in self._as_neighbours_see(whole)
        )

    def could_take(self, whole: str) -> bool:
        """Whether the file is this rule's on any date."""
        path = self._relative(whole)
        match = self.rule.match.any_date if self.rule.match else None
        return path is not None and self.takes(whole, path, match, None)

    def other_takers(self, whole: str) -> list[tuple["Selection", str]]:
        """The other rules that get this file, each with its own spelling of the path."""
        seen = self._as_neighbours_see(whole)
        return [(other, theirs) for other, theirs in seen if other.could_take(theirs)]

    def _as_neighbours_see(self, whole: str) -> Iterator[tuple["Selection", str]]:
        real = names.join(self.root.path, names.below(self.rule.source.root, whole) or "")
        for other in self.neighbours:
            tail = names.below(other.root.path, real)
            if tail is not None:
                yield other, names.join(other.rule.source.root, tail)

    def _relative(self, whole: str) -> str | None:
        tail = names.below(self.rule.source.root, whole)
        if tail is not None and self._dated_folder:
            dated = self._dated_folder.match(tail)
            tail = tail[dated.end() :] if dated else None
        return None if tail is None else tail or names.split(whole)[1]


def selections(rulebook: Rulebook) -> dict[str, Selection]:
    places = Places(rulebook)
    every = {
        name: Selection(name, rule, places.of(rule.source)) for name, rule in rulebook.rules.items()
    }
    kept = list(_kept_by_filemover(rulebook, places))
    for selection in every.values():
        rule, root = selection.rule, selection.root
        selection.neighbours = [
            other
            for other in every.values()
            if other is not selection and _overlap(root, other.root)
        ]
        outputs = [each.path for each in rule.to] + ([rule.report] if rule.report else [])
        for place in (*kept, *(places.of(each) for each in outputs)):
            if place.address == root.address and (tail := names.below(root.path, place.path)):
                selection.own_paths.append(names.join(rule.source.root, tail))
    return every


def _overlap(one: Place, other: Place) -> bool:
    return one.address == other.address and (
        names.below(one.path, other.path) is not None
        or names.below(other.path, one.path) is not None
    )


def _kept_by_filemover(rulebook: Rulebook, places: Places) -> Iterator[Place]:
    settings = rulebook.settings
    for path in (rulebook.path, rulebook.state_dir, settings.log_file, rulebook.secrets_file):
        if path:
            yield Place("", os.path.realpath(path))
    for rule in rulebook.rules.values():
        for location in (rule.archive_location, rule.quarantine):
            if location:
                yield places.of(location)
