"""Warns of what is allowed in a rules file, but is seldom what its writer meant."""

import mimetypes
import os
import re
from collections.abc import Iterator
from itertools import chain

from filemover.config.folders import Layout
from filemover.engine.output_names import lossy_overwrites
from filemover.rules.location import LOCAL
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.schedule import Manual
from filemover.text.names import printable
from filemover.text.patterns import Pattern

_WILDCARDS = re.compile(r"[*?\[{](?:.*[*?\]}])?", re.DOTALL)
_CURLY_QUOTES = ("\N{LEFT DOUBLE QUOTATION MARK}", "\N{LEFT SINGLE QUOTATION MARK}")


def warnings(rulebook: Rulebook) -> Iterator[str]:
    yield from (f"{problem} (no enabled rule needs it)" for problem in rulebook.tolerated)
    yield from rulebook.warnings
    layout = Layout(rulebook)
    for name, rule in rulebook.rules.items():
        if rule.enabled:
            messages = chain(
                _held_removals(name, rule, layout),
                _suspect_patterns(rule),
                _suspect_folders(rule),
                _missing_colons(rule, rulebook),
                _suspect_times(rule),
                _possible_loops(name, layout),
                lossy_overwrites(rule),
            )
            yield from (printable(f"{name}: {message}") for message in messages)


def _held_removals(name: str, rule: Rule, layout: Layout) -> Iterator[str]:
    if not rule.removes_source or rule.only_deletes:
        return
    for other_name, other in layout.rules.items():
        if other.only_deletes or (other.enabled and other.removes_source):
            continue
        ours, theirs = layout.sources[name], layout.sources[other_name]
        overlaps = layout.scans(name, theirs) or layout.scans(other_name, ours)
        if not (overlaps and _may_share_files(rule, other)):
            continue
        stay = f"files that '{other_name}' also takes will not be removed"
        if other.enabled:
            yield f"{stay}, as it keeps its sources; give both the same remove_source"
        else:
            yield f"{stay} while it is disabled; enable it, delete it, or narrow its match"


def _may_share_files(one: Rule, other: Rule) -> bool:
    if one.match is None or other.match is None:
        return one.match is other.match
    return any(
        _may_overlap(mine, theirs)
        for mine in one.match.items
        for theirs in other.match.items
        if not _excludes(one, theirs) and not _excludes(other, mine)
    )


def _excludes(rule: Rule, pattern: Pattern) -> bool:
    return rule.exclude is not None and pattern in rule.exclude.items


def _may_overlap(one: Pattern, other: Pattern) -> bool:
    """Return False only for two globs whose fixed starts or ends differ."""
    if one.is_regex or other.is_regex:
        return True
    pieces = [_WILDCARDS.split(str(each).lower().rpartition("/")[2]) for each in (one, other)]
    short_start, long_start = sorted((each[0] for each in pieces), key=len)
    short_end, long_end = sorted((each[-1] for each in pieces), key=len)
    return long_start.startswith(short_start) and long_end.endswith(short_end)


def _suspect_patterns(rule: Rule) -> Iterator[str]:
    for patterns in filter(None, (rule.match, rule.exclude)):
        for glob in (str(pattern) for pattern in patterns.items if not pattern.is_regex):
            suffix = "." + glob.lower().removeprefix(".")
            if re.search(r"[,;|] ?\*| \*\.", glob):
                yield f"'{glob}' is one pattern; for several, write a list"
            elif len(suffix) > 2 and suffix in mimetypes.types_map:
                yield f"'{glob}' matches only that very name; for the suffix, write \"*{suffix}\""
            elif re.search(r"^\^|\\[.dw]|\$$", glob):
                yield f"'{glob}' is read as a glob; for a regular expression, write {{regex: …}}"
            elif glob.startswith(_CURLY_QUOTES):
                yield f"the curly quotes are part of the pattern {glob}; type straight ones"
            elif glob.startswith(("/", "./")):
                yield f"'{glob}' matches nothing; write the path as it goes on from 'from'"
            elif "/" in glob.replace("**/", "") and not rule.recursive:
                yield f"'{glob}' matches nothing, as no subfolder is scanned; add recursive: true"


def _suspect_folders(rule: Rule) -> Iterator[str]:
    if rule.source.connection == LOCAL and os.path.isfile(rule.source.root):
        yield f"{rule.source.root} is a file; put its folder in 'from', and its name in 'match'"
    for path in (str(destination.path) for destination in rule.to):
        if ", " in path:
            yield f"{path} is one folder; for several, write a list"
        elif path.endswith(("{name}", "{stem}{ext}")):
            yield f"{path} makes a folder for each file; to name the file, use a rename step"


def _missing_colons(rule: Rule, rulebook: Rulebook) -> Iterator[str]:
    for path in (each.path for each in rule.to if each.path.connection == LOCAL):
        folder, name = os.path.split(path.root)
        is_beside_rules = name and folder == str(rulebook.path.parent)
        if is_beside_rules and name in rulebook.connections and not os.path.isdir(path.root):
            yield f'{path} is a new local folder; for the connection, write "{name}:"'


def _suspect_times(rule: Rule) -> Iterator[str]:
    for place in filter(None, (*rule.to, rule.archive)):
        minutes = (place.keep_for or 0) / 60
        if minutes in range(1, 60):
            yield f"keep_for: {minutes:.0f}m means minutes; for months, write {minutes * 30:.0f}d"
    if (minutes := (rule.older_than or 0) / 60) in range(1, 13) and rule.only_deletes:
        yield f"older_than: {minutes:.0f}m means minutes; for months, write {minutes * 30:.0f}d"
    if isinstance(rule.schedule, Manual) and not rule.on_demand:
        yield "it never runs, as it is manual but not on_demand; change one of them"


def _possible_loops(name: str, layout: Layout) -> Iterator[str]:
    for role, _keys, location, folder in layout.targets[name]:
        if folder.may_be(layout.sources[name]):
            cause = f"for some file names the {role} {location} is the rule's own source"
            yield f"{cause}; put a fixed folder before the first field"
