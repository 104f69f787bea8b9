"""Keeps apart the main rules files that share a journal.

The journal knows rules and connections by their names. If a name meant two things, each file would
take the other's work for its own.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.placement import identities
from filemover.engine.places import Place, Places
from filemover.engine.targets import all_targets
from filemover.errors import NeedsOperator
from filemover.journal.host import host_name
from filemover.journal.journal import Tables
from filemover.journal.owners import is_served
from filemover.journal.rules import split_name
from filemover.rules.location import LOCAL, Location
from filemover.rules.rulebook import Rulebook
from filemover.rules.settings import default_state_dir

_OtherFiles = dict[str, Rulebook | None]


@contextmanager
def admitting(rulebook: Rulebook, tables: Tables) -> Iterator[None]:
    """Refuse a clash before the block registers the rules. Call it in a transaction.

    A rule stays with a service's file when a copy is run, or the copy could then be edited freely.
    """
    others = other_files(rulebook, tables)
    for error in clashes(rulebook, others, tables):
        raise error
    served = {path: it for path, it in others.items() if it and is_served(it.state_dir, path)}
    records = tables.rules.all() if served else []
    yield
    for record in records:
        if (other := served.get(record.rules_file)) and split_name(record.name)[0] in other.rules:
            tables.rules.set_rules_file(record.id, record.rules_file)


def clashes(rulebook: Rulebook, others: _OtherFiles, tables: Tables) -> Iterator[NeedsOperator]:
    """Yield an error for each name that has another meaning in another rules file."""
    for path, other in others.items():
        for name in _taken_rule_names(rulebook, path, other, tables):
            yield NeedsOperator(
                f"the rule {name} of {path} has the same name and journal",
                "rename one of the two rules, or move that file away if this one replaces it",
            )
        if other and _has_same_journal(rulebook, other, tables):
            for name in _confusable_connections(rulebook, other):
                yield NeedsOperator(
                    f"the connection {name} of {path} has the same name, folder and journal, "
                    "but may be another server or account",
                    "rename one of the two connections, or make them the same",
                )


def contested_sources(rulebook: Rulebook, others: _OtherFiles) -> Iterator[str]:
    """Yield a warning for each pair of rules of which one may remove a file unseen by the other."""
    for other in filter(None, others.values()):
        their_sources = _by_source(other)
        for place, names in _by_source(rulebook).items():
            for name, their_name in product(names, their_sources.get(place, ())):
                ours, theirs = rulebook.rules[name], other.rules[their_name]
                may_match = ours.match == theirs.match or not (ours.match and theirs.match)
                may_remove = ours.removes_source or theirs.removes_source
                if may_match and may_remove and name != their_name:
                    yield (
                        f"{name}: the rule {their_name} of {other.path} has the same source, and "
                        "one may remove a file before the other finds it; put both in one file"
                    )


def other_files(rulebook: Rulebook, tables: Tables) -> _OtherFiles:
    """Return this host's other files that have used the journal. One with errors has None."""
    found: _OtherFiles = {}
    for path in sorted({each.rules_file for each in tables.rules.all()} - {str(rulebook.path)}):
        if os.path.isfile(path) and os.path.realpath(path) != os.path.realpath(rulebook.path):
            other = None
            with suppress(RulesError):
                other = load(Path(path), needs_secrets=False)
            # Another host's file, which may be visible here, differs while an edit is rolled out.
            state_dir = other.state_dir if other else default_state_dir(Path(path))
            with suppress(OSError):
                if not tables.host.name or host_name(state_dir) == tables.host.name:
                    found[path] = other
    return found


def has_same_state(one: Rulebook, other: Rulebook) -> bool:
    return os.path.realpath(one.state_dir) == os.path.realpath(other.state_dir)


def _has_same_journal(one: Rulebook, other: Rulebook, tables: Tables) -> bool:
    is_running_here = is_served(one.state_dir, str(other.path))
    return bool(tables.host.name) or is_running_here or has_same_state(one, other)


def _taken_rule_names(
    ours: Rulebook, path: str, other: Rulebook | None, tables: Tables
) -> Iterator[str]:
    """Yield our rules that have that file's names, and are neither copies nor moved from there."""
    present = identities(ours, tables.host)
    for record in tables.rules.all():
        name = split_name(record.name)[0]
        if record.rules_file != path or record.is_deleted or name not in present:
            continue
        new = present[name]
        if other and name in other.rules and _has_same_journal(ours, other, tables):
            is_same = _is_copy(name, ours, other)
        elif other and name in other.rules:
            # The state folder has been copied or moved, so only the rule's past is shared.
            is_written_alike = ours.written[name]["from"] == other.written[name]["from"]
            is_same = is_written_alike or record.source == new.source
        else:
            known = {each.id for each in tables.destinations.of(record.id)}
            takes_same_files = (record.source, record.selector) == (new.source, new.selector)
            is_same = bool(other) and takes_same_files and known.issuperset(new.destinations)
        if not is_same:
            yield name


def _by_source(rulebook: Rulebook) -> dict[Place, list[str]]:
    places, names = Places(rulebook), defaultdict(list)
    for name, rule in rulebook.rules.items():
        if rule.enabled:
            names[places.of(rule.source)].append(name)
    return names


def _is_copy(name: str, ours: Rulebook, other: Rulebook) -> bool:
    places, their_places = _locations(ours, name), _locations(other, name)
    return (
        ours.written[name] == other.written[name]
        and [*map(str, places)] == [*map(str, their_places)]
        and all(_is_same_account(each.connection, ours, other) for each in places)
    )


def _confusable_connections(ours: Rulebook, other: Rulebook) -> list[str]:
    """Return the connections on which one path is a different file for each of the two."""
    pairs = product(_remote_folders(ours), _remote_folders(other))
    shared = {one.address for one, two in pairs if one.overlaps(two)}
    return [name for name in sorted(shared) if not _is_same_account(name, ours, other)]


def _remote_folders(rulebook: Rulebook) -> set[Place]:
    every = (each for name in rulebook.rules for each in _locations(rulebook, name))
    return {Place(each.connection, each.root) for each in every if each.connection != LOCAL}


def _locations(rulebook: Rulebook, name: str) -> list[Location]:
    rule = rulebook.plain_rules.get(name) or rulebook.rules[name]
    return [rule.source, *(target.options.path for target in all_targets(rule))]


def _is_same_account(name: str, ours: Rulebook, other: Rulebook) -> bool:
    one, two = ours.connections[name], other.connections[name]
    # No field is set if the options could not be read without their secrets.
    if name == LOCAL or (one.model_fields_set and two.model_fields_set):
        return (one.address(), one.account_options()) == (two.address(), two.account_options())
    is_written_alike = ours.written_connections[name] == other.written_connections[name]
    return is_written_alike and ours.secrets_file == other.secrets_file
