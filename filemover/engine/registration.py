"""Describes rules' destinations and folders as the journal stores them."""

import hashlib
from itertools import product
from typing import NamedTuple

from filemover.core.records import RuleRecord
from filemover.engine import targets
from filemover.engine.placement import register_rules
from filemover.engine.places import Places
from filemover.engine.selection import Selection
from filemover.journal.destinations import DestinationRecord
from filemover.journal.folders import FolderRecord
from filemover.journal.journal import Tables
from filemover.journal.rules import split_name
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.steps.command import Command
from filemover.text import names
from filemover.text.names import printable


class Registration(NamedTuple):
    """The ids under which the journal knows a rulebook's rules and destinations."""

    rule_ids: dict[str, int]
    destinations: dict[str, list[DestinationRecord]]


def register(rulebook: Rulebook, places: Places, tables: Tables, now: float) -> Registration:
    """Give each rule and destination its stored id. Call it in a transaction."""
    before = {record.id: record for record in tables.rules.all()}
    ids, destinations = register_rules(rulebook, tables, now), {}
    for name, rule in rulebook.rules.items():
        rule_id, wanted = ids[name], describe_destinations(rule, places)
        if (old := before.get(rule_id)) and _is_replaced(old, name, rule, wanted, tables):
            tables.former_owners.note(rule_id, split_name(old.name)[0])
        destinations[name] = tables.destinations.register(rule_id, wanted, now)
    registration = Registration(ids, destinations)
    _continue_scans(rulebook, registration, before, tables)
    return registration


def _continue_scans(
    rulebook: Rulebook, registration: Registration, before: dict[int, RuleRecord], tables: Tables
) -> None:
    """Let a rule that is split off another find the files that came since that one's last scan."""
    rules, (ids, destinations) = rulebook.rules, registration
    new = [name for name, it in rules.items() if ids[name] not in before and _looks_back(it)]
    folders = tables.folders.all() if new and before else []
    selectors = {(it.rule, it.selector) for it in folders if it.role == "source"}
    for name in new:
        for other, rule in rules.items():
            old = before.get(ids[other])
            if not (old and old.last_scan) or rule.source != rules[name].source:
                continue
            gives_up_files = not rule.match or (old.id, _selector(rule)) not in selectors
            pairs = product(destinations[name], destinations[other])
            has_same_commands = rule.commands and rule.commands == rules[name].commands
            if gives_up_files and (any(a.is_at(b) for a, b in pairs) or has_same_commands):
                tables.scans.pass_on(old, ids[name])
                break


def _looks_back(rule: Rule) -> bool:
    return rule.since is not None or bool(rule.date_fields)


def _is_replaced(
    old: RuleRecord, name: str, rule: Rule, wanted: list[DestinationRecord], tables: Tables
) -> bool:
    """Return True if the rule may be another than the one that has had its record."""
    if rule.only_deletes:
        return not old.only_deletes
    return split_name(old.name)[0] != name and not _keeps_some_work(old.id, rule, wanted, tables)


def _keeps_some_work(
    rule_id: int, rule: Rule, wanted: list[DestinationRecord], tables: Tables
) -> bool:
    """Return True if the rule keeps a destination or, if it had none, its commands."""
    # With variables, the current ones are only those of the last run's `--set`.
    if stored := [each for each in tables.destinations.of(rule_id) if each.is_current or rule.vars]:
        return any(one.is_at(other) for one in wanted for other in stored)
    commands = {it.commands for it in tables.folders.all() if it.rule == rule_id and it.commands}
    return not commands or command_hashes(rule) in commands


def describe_destinations(rule: Rule, places: Places) -> list[DestinationRecord]:
    records = []
    for target in targets.destinations(rule):
        options = target.options
        # A source is safer if two accounts are taken for one. A destination would miss its files.
        address = places.address_of_account(options.path.connection)
        path = places.of(options.path).path
        records.append(
            DestinationRecord(
                id=target.label,
                location=printable(str(options.path)),
                place=printable(f"{address}:{names.join(path, str(options.path.rest or ''))}"),
                selector=printable(f"{options.match} but {options.exclude}"),
                own_steps=_hash(options.steps),
                all_steps=_hash((*rule.steps, *options.steps)),
            )
        )
    return records


def describe_source(rule_id: int, selection: Selection) -> FolderRecord:
    rule, (address, real_path) = selection.rule, selection.root
    return FolderRecord(
        *(rule_id, "source", rule.source.connection, printable(rule.source.root)),
        *(printable(address), printable(real_path)),
        selector=_selector(rule),
        commands=command_hashes(rule),
    )


def _selector(rule: Rule) -> str:
    return printable(f"{rule.match} but {rule.exclude}, recursive: {rule.recursive}")


def command_hashes(rule: Rule) -> str:
    """Return a word each for `before` and `after`: a hash, or `-` if the rule lacks it."""
    return " ".join(command_hash(each) if each else "-" for each in (rule.before, rule.after))


def command_hash(command: Command) -> str:
    return _hash(command.run)


def packing_hash(rule: Rule) -> str:
    """Return a hash of the options that may encrypt the files within the rule's bundle."""
    return _hash((rule.file_steps, bool(rule.bundle and rule.bundle.password)))


def _hash(options: object) -> str:
    """Return a short hash of the options' `repr`, which leaves out secrets."""
    return hashlib.sha256(ascii(options).encode()).hexdigest()[:16]
