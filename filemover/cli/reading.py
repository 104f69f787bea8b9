"""Opens the journal for `status` and `history`, also while the rules file is spoiled."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path

import yaml

from filemover.cli.context import read_rules, rules_named, without_host
from filemover.config.loader import find_rules_file
from filemover.config.problems import RulesError
from filemover.engine.placement import identities
from filemover.journal.journal import Tables, is_in_postgres, open_for_reading
from filemover.journal.rules import split_name
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.settings import default_state_dir
from filemover.text.names import printable


@dataclass
class Reading:
    state_dir: Path
    tables: Tables | None
    """None if no rule has run yet."""
    rulebook: Rulebook | None
    """None if the rules file has errors."""
    ids: dict[str, int] = field(default_factory=dict)
    """Of the rules that have run, also those that are no longer in the rules file."""

    @property
    def zone(self) -> tzinfo | None:
        return self.rulebook.settings.timezone if self.rulebook else None

    @property
    def rules(self) -> dict[str, Rule]:
        """Also as `name@host`, for those that other hosts run on folders of their own."""
        rules = self.rulebook.rules if self.rulebook else {}
        twins = {each: rules[name] for each in self.ids if (name := without_host(each)) in rules}
        return {**rules, **twins}

    def named(self, wanted: Sequence[str]) -> list[str]:
        """The rules that have one of these names or groups; with none given, all."""
        groups = {name: rule.group for name, rule in self.rules.items()}
        return rules_named({name: groups.get(name, "") for name in (*groups, *self.ids)}, wanted)

    def stamp(self, moment: float | None) -> str | None:
        if moment is None:
            return None
        local = datetime.fromtimestamp(moment, self.zone).astimezone(self.zone)
        return local.isoformat(timespec="seconds")


@contextmanager
def open_reading(given: Path | None) -> Iterator[Reading]:
    """With errors in the rules, the block runs on the journal alone, and then they are raised."""
    path = find_rules_file(given)
    rulebook, errors = None, None
    try:
        rulebook = read_rules(path, needs_secrets=False)
    except RulesError as error:
        errors = error
    state_dir = rulebook.state_dir if rulebook else _likely_state_dir(path)
    reading = Reading(state_dir, _open(state_dir, rulebook), rulebook)
    if reading.tables:
        with closing(reading.tables):
            reading.ids = _ids(reading.tables, path, rulebook)
            if reading.ids or rulebook:
                yield reading
    elif rulebook:
        yield reading
    if errors:
        sys.stdout.flush()
        raise errors


def _open(state_dir: Path, rulebook: Rulebook | None) -> Tables | None:
    if not rulebook:
        return None if is_in_postgres(state_dir) else open_for_reading(state_dir)
    settings = rulebook.settings
    return open_for_reading(state_dir, settings.database, settings.shared_folders)


def _ids(tables: Tables, path: Path, rulebook: Rulebook | None) -> dict[str, int]:
    present = tables.rules.recognise(identities(rulebook, tables.host)) if rulebook else {}
    ids = {name: record.id for name, record in present.items()}
    for record in tables.rules.all():
        # Rules files in one folder share a journal.
        name, host = split_name(record)
        is_twin = host and rulebook and name in rulebook.rules
        if (
            is_twin or record.rules_file == printable(str(path))
        ) and record not in present.values():
            ids[record.name] = record.id
    return ids


def _likely_state_dir(path: Path) -> Path:
    """As far as the file can be read. The journal there counts only if it names this file."""
    with suppress(OSError, yaml.YAMLError):
        events = yaml.parse(path.read_bytes())
        words = (event.value for event in events if isinstance(event, yaml.ScalarEvent))
        if "state_dir" in words and (folder := next(words, "")):
            return path.parent / os.path.expanduser(folder)
    return default_state_dir(path)
