"""Decides which rules take a file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain

from filemover.backends.renaming import is_temporary
from filemover.engine.companion_names import CompanionPattern
from filemover.engine.places import Place, Places
from filemover.engine.sidecar_paths import SidecarPattern
from filemover.rules.location import Location
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.text import names
from filemover.text.patterns import Matcher, hidden_affixes, hidden_folder_affix


class Selection:
    """The files of one rule. Paths are relative to its `from`, unless they are called whole."""

    def __init__(self, name: str, rule: Rule, places: Places) -> None:
        self.name = name
        self.rule = rule
        self.root = places.of(rule.source)
        self.account = places.account_of(rule.source.connection)
        self._server = places.server(rule.source.connection)
        self._places = places
        self._ignores_case = places.ignores_case(rule.source)
        self.neighbours: list[Selection] = []
        """The other rules whose folders overlap with this one's, except those that only delete."""
        self.other_logins: list[Selection] = []
        """The delivering rules of other users on this server, whose paths say nothing of ours."""
        self.deleting_rules: list[str] = []
        """The names of all rules that only delete old files, and so hold back no other rule."""
        self.own_paths: list[str] = []
        """The whole paths of filemover's own folders and files within the source."""
        self.former_paths: list[str] = []
        """The whole paths of the folders that were filemover's own under earlier rules."""
        self.includes: list[re.Pattern[str]] = []
        """The real paths within the source that `include` names, though no file is there yet."""
        rest = rule.source.rest
        self._dated_folder = re.compile(rf"{rest.pattern(re.escape)}(?:/|\Z)") if rest else None
        self.sidecars = [SidecarPattern(each, rule.match) for each in rule.sidecars]
        self._companions = [CompanionPattern(each, rule.match) for each in rule.companions]

    def moved_to(self, source: Location, every: Iterable["Selection"]) -> "Selection":
        """Return this rule's selection for another `from`. `every` has all rules' selections."""
        moved = Selection(self.name, self.rule.model_copy(update={"source": source}), self._places)
        moved.deleting_rules = self.deleting_rules
        moved.find_neighbours(each for each in every if not each.rule.only_deletes)
        return moved

    def find_neighbours(self, delivering: Iterable["Selection"]) -> None:
        others = [other for other in delivering if other.name != self.name]
        on_server = (it for it in others if it._server == self._server) if self._server else ()
        self.other_logins = [it for it in on_server if it.account != self.account]
        self.neighbours = [it for it in others if self._places.may_overlap(self.root, it.root)]

    def is_companion(self, path: str) -> bool:
        """Return True if the file is one that travels `with` a file that the rule matches."""
        return any(each.matches(path) for each in self._companions)

    def is_sidecar(self, path: str) -> bool:
        """Return True if the name is like that of this rule's markers or checksum files."""
        return any(each.matches(path) for each in self.sidecars)

    def is_own(self, whole: str) -> bool:
        owned: Iterator[str] = chain(self.own_paths, self.former_paths)
        if self._ignores_case:
            whole, owned = whole.lower(), map(str.lower, owned)
        return any(names.below(own, whole) is not None for own in owned)

    def enters(self, whole: str) -> bool:
        """Return True if a scan goes into this subfolder."""
        if not self.rule.recursive or self.is_own(whole):
            return False
        patterns = self.rule.match.items if self.rule.match else ()
        hidden = hidden_folder_affix(names.split(whole)[1])
        if hidden and not any(pattern.spells_out(hidden) for pattern in patterns):
            return False
        if not (folder := self._relative_folder(whole)):
            return True
        excluded = self.rule.exclude.items if self.rule.exclude else ()
        may_match = not patterns or any(each.may_match_below(folder) for each in patterns)
        return may_match and not any(each.matches_all_below(folder) for each in excluded)

    def names_in_exclude(self, whole: str) -> bool:
        """Return True if `exclude` names this subfolder, or the files right in it."""
        folder = self._relative_folder(whole)
        return bool(folder) and any(self._excludes(path, None) for path in (folder, f"{folder}/"))

    def _relative_folder(self, whole: str) -> str:
        return (self.relative(f"{whole}/") or "").removesuffix("/")

    def matcher(self, dates: Sequence[datetime]) -> Matcher | None:
        match = self.rule.match
        if not match:
            return None
        return Matcher(match.items, dates) if match.dated else match.any_date

    def takes(
        self,
        whole: str,
        path: str,
        match: Matcher | None,
        now: datetime | None,
        seen_by: "Selection | None" = None,
    ) -> bool:
        """Return True if the rule takes the file. A dated `exclude` applies only with `now`.

        A catch-all yields to the rules of its own account, and of that of `seen_by`, which is known
        to see the file. Whether it must yield to `rivals` too is for the caller to find out.
        """
        if is_temporary(path) or ("/" in path and not self.rule.recursive):
            return False
        affixes = hidden_affixes(path)
        is_companion = bool(self._companions) and self.is_companion(path)
        if not (is_companion or (match.search(path, affixes) if match else not affixes)):
            return False
        if self._excludes(path, now):
            return False
        if self.sidecars and any(it.matches(path) and not it.is_data(path) for it in self.sidecars):
            return False
        if (self.own_paths or self.former_paths) and self.is_own(whole):
            return False
        if self.includes and any(each.fullmatch(self._real(whole)) for each in self.includes):
            return False
        if match or is_companion or self.rule.only_deletes:
            return True
        if not self.neighbours:
            return True
        accounts = self.account, (seen_by or self).account
        return not any(other.account in accounts for other, _ in self._claims(whole))

    @property
    def may_have_rivals(self) -> bool:
        is_catch_all = not (self.rule.match or self.rule.only_deletes)
        return is_catch_all and any(other.account != self.account for other in self.neighbours)

    def rivals(self, whole: str, path: str) -> list[tuple["Selection", str]]:
        """Return the other accounts' rules that have a catch-all's file first, if they see it."""
        return [] if self.is_companion(path) else list(self._claims(whole))

    def _excludes(self, path: str, now: datetime | None) -> bool:
        exclude = self.rule.exclude
        if not exclude:
            return False
        if exclude.dated:
            return now is not None and exclude.matches(path, now)
        return exclude.any_date.search(path) is not None

    def _claims(self, whole: str) -> Iterator[tuple["Selection", str]]:
        """Yield the rules that name this file, each with its own spelling of the path."""
        return (
            (other, theirs)
            for other, theirs in self._neighbours_paths(whole)
            if other.is_sidecar(theirs)
            or ((other.rule.match or other.is_companion(theirs)) and other.could_take(theirs))
        )

    def is_within_limits(self, path: str, size: int | None, mtime: float, now: float) -> bool:
        """Return True if the file is old enough, and neither too small nor too large."""
        return self.allows_size(path, size) and not self.rule.is_too_young(mtime, now)

    def allows_size(self, path: str, size: int | None) -> bool:
        """Return True unless the file's size leaves it out. A companion may have any size."""
        return self.rule.allows_size(size) or self.is_companion(path)

    def could_take(self, whole: str, seen_by: "Selection | None" = None) -> bool:
        """Return True if the rule would take the file on some date."""
        path = self.relative(whole)
        match = self.rule.match.any_date if self.rule.match else None
        return path is not None and self.takes(whole, path, match, None, seen_by)

    def takers(self, whole: str) -> list[tuple["Selection", str]]:
        """Return every rule that takes this file as data, including this rule."""
        return [(each, path) for each, path in self.readers(whole) if each.could_take(path, self)]

    def readers(self, whole: str) -> list[tuple["Selection", str]]:
        """Return every rule in whose source this file lies, with its own spelling of the path."""
        return [(self, whole), *self._neighbours_paths(whole)]

    def is_anyones_sidecar(self, whole: str) -> bool:
        return any(each.sidecars and each.is_sidecar(whole) for each in (self, *self.neighbours))

    def other_takers(self, whole: str) -> list[tuple["Selection", str]]:
        """Return the other rules that take this file, each with its own spelling of the path."""
        seen = self._neighbours_paths(whole)
        return [(other, theirs) for other, theirs in seen if other.could_take(theirs, self)]

    def _real(self, whole: str) -> str:
        return names.join(self.root.path, names.below(self.rule.source.root, whole) or "")

    def _neighbours_paths(self, whole: str) -> Iterator[tuple["Selection", str]]:
        real = self._real(whole)
        for other in self.neighbours:
            tail = self._places.below(other.root, Place(self.root.address, real))
            if tail is not None:
                yield other, names.join(other.rule.source.root, tail)

    def relative(self, whole: str) -> str | None:
        """Return a file's path below `from`, or None if it lies elsewhere."""
        tail = names.below(self.rule.source.root, whole)
        if tail is not None and self._dated_folder:
            dated = self._dated_folder.match(tail)
            tail = tail[dated.end() :] if dated else None
        return None if tail is None else tail or names.split(whole)[1]


def selections(rulebook: Rulebook, places: Places | None = None) -> dict[str, Selection]:
    places = places or Places(rulebook)
    every = {name: Selection(name, rule, places) for name, rule in rulebook.rules.items()}
    internal = list(_internal_places(rulebook, places))
    includes = [(Place("", os.path.realpath(it.folder)), it.regex()) for it in rulebook.includes]
    delivering = [each for each in every.values() if not each.rule.only_deletes]
    deleting = [each.name for each in every.values() if each.rule.only_deletes]
    for selection in every.values():
        rule, root = selection.rule, selection.root
        selection.deleting_rules = deleting
        selection.find_neighbours(delivering)
        selection.includes = [regex for at, regex in includes if places.may_overlap(root, at)]
        outputs = [each.path for each in rule.to] + ([rule.report] if rule.report else [])
        for place in (*internal, *(places.of(each) for each in outputs)):
            if place.address == root.address and (tail := names.below(root.path, place.path)):
                selection.own_paths.append(names.join(rule.source.root, tail))
    return every


def _internal_places(rulebook: Rulebook, places: Places) -> Iterator[Place]:
    settings = rulebook.settings
    for path in (*rulebook.files, rulebook.state_dir, settings.log_file, rulebook.secrets_file):
        if path:
            yield Place("", os.path.realpath(path))
    for rule in rulebook.rules.values():
        for location in (rule.archive_location, rule.quarantine):
            if location:
                yield places.of(location)
