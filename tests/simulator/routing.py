"""Says which rules take a file and where they send it, by the manual and without the engine."""

import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from tests.simulator.groups import LARGEST
from tests.simulator.host import CONNECTIONS
from tests.simulator.kernel import START

_SINCE = START - 7 * 86400


class Place(NamedTuple):
    """A folder that the rules name, with all that lies below it."""

    server: str
    folder: str

    @property
    def role(self):
        """Return `in`, `mid`, `out`, `archive` or `quarantine`."""
        return self.folder.rpartition("/")[2].rstrip("0123456789")

    def __str__(self):
        return f"{self.server}:{self.folder}"


def place_of(server, path):
    top, _, rest = path.partition("/")
    below, slash, _ = rest.partition("/")
    is_nested = slash and below.startswith(("archive", "quarantine"))
    return Place(server, f"{top}/{below}" if is_nested and top in ("in", "mid") else top)


@cache
def _located(location):
    connection, colon, path = location.partition("/{")[0].partition(":")
    if colon:
        return place_of(CONNECTIONS[connection], path + "/")
    return place_of("disk", location.partition("/")[2] + "/")


def _as_list(patterns):
    return patterns if isinstance(patterns, list) else [patterns]


def _matches(patterns, name):
    return any(
        re.search(it["regex"], name) if isinstance(it, dict) else fnmatchcase(name.lower(), it)
        for it in _as_list(patterns)
    )


class Rule:
    """One rule in one version of the rules file."""

    def __init__(self, name, keys):
        self.name = name
        self.keys = keys
        self.family = keys["description"]
        """The rule's first name, which outlasts renaming and splitting."""
        self.source = _located(keys["from"])
        self.sidecars = [keys[key] for key in ("wait_for", "verify_against") if key in keys]
        self.companions = [keys["with"]] if "with" in keys else []
        self.bundles = any("bundle" in step for step in keys.get("steps", ()))
        self.has_password = any(
            "password" in step["bundle"] for step in keys.get("steps", ()) if "bundle" in step
        )
        self.removes = keys.get("remove_source", "true" if "archive" in keys else "") == "true"
        has_work = keys["to"] or keys.keys() & {"archive", "before", "after"}
        self.only_deletes = self.removes and "older_than" in keys and not has_work
        self.is_enabled = keys.get("enabled") != "false"
        self.runs_once = self.is_enabled and keys.get("on_demand") != "false"
        self.targets = [(_located(each["path"]), each) for each in keys["to"]]
        """Each place that the rule writes to, with the keys for that place."""
        if archive := keys.get("archive"):
            options = {} if archive == "true" else archive
            path = options.get("path", "archive")
            self.targets.append(
                (_located(path if ":" in path else f"{keys['from']}/{path}"), options)
            )
        if "quarantine" in keys:
            self.targets.append((_located(keys["quarantine"]), {}))

    def has_sidecar(self, name):
        return any(name.endswith(each.rpartition("}")[2]) for each in self.sidecars)

    def has_companion(self, name):
        """Return True if the name is that of a file which travels with one that the rule takes."""
        stem, _, suffix = name.lower().partition(".")
        patterns = _as_list(self.keys.get("match", "*"))
        return bool(self.companions and suffix == "xml") and any(
            isinstance(each, dict) or fnmatchcase(stem, each.partition(".")[0]) for each in patterns
        )

    def matches_file(self, offer):
        """Return True if the rule takes the file, unless it leaves it to another rule."""
        keys, name = self.keys, offer.name
        if offer.place != self.source or (offer.is_in_subfolder and "recursive" not in keys):
            return False
        if self.has_sidecar(name):
            suffix = "*." + name.rpartition(".")[2]
            if suffix not in _as_list(keys.get("match")):
                return False
        if "exclude" in keys and _matches(keys["exclude"], name):
            return False
        return "match" not in keys or _matches(keys["match"], name) or self.has_companion(name)

    def is_beyond_limits(self, offer):
        if "max_size" in self.keys and not 0 < len(offer.file.data) <= LARGEST:
            return True
        return "since" in self.keys and offer.mtime < _SINCE

    def places_for(self, offer):
        """Return a place for each destination, or archive, that gets the file."""
        is_skipped = not offer.file.data and self.keys.get("empty", "deliver") != "deliver"
        name = "bundle" if self.bundles else offer.name
        return [
            place
            for place, options in self.targets
            if place.role == "archive"
            or (place.role != "quarantine" and not is_skipped and _accepts(options, name))
        ]


def _accepts(destination, name):
    # Steps change a name, but never the word in it that destinations go by.
    if "exclude" in destination and _matches(destination["exclude"], name):
        return False
    return "match" not in destination or _matches(destination["match"], name)


def rules_taking(rules, offer):
    """Return the rules of one version that take the file, whether or not they are enabled."""
    matching = [rule for rule in rules if rule.matches_file(offer)]
    has_specific_rule = any(
        "match" in it.keys or it.has_companion(offer.name) for it in matching
    ) or any(rule.source == offer.place and rule.has_sidecar(offer.name) for rule in rules)
    return [
        rule
        for rule in matching
        if "match" in rule.keys or rule.has_companion(offer.name) or not has_specific_rule
        if not rule.is_beyond_limits(offer)
    ]
