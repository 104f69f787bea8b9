"""Read access to the journal and the connections, with no need of an engine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path

import yaml

from filemover.app.arguments import rules_named, without_host
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.placement import identities
from filemover.journal.journal import Tables, is_in_postgres, open_for_reading
from filemover.journal.rules import split_name
from filemover.rules.rulebook import Rulebook
from filemover.rules.settings import default_state_dir
from filemover.text.names import printable


class View:
    """A journal, together with the rules of one rules file."""

    def __init__(self, rules_file: Path, rulebook: Rulebook | None, tables: Tables | None) -> None:
        """`rulebook` is None if the file has errors, and `tables` if no rule has run yet."""
        self.rulebook = rulebook
        self.tables = tables
        self.state_dir = rulebook.state_dir if rulebook else _likely_state_dir(rules_file)
        self.zone = rulebook.settings.timezone if rulebook else None
        self.ids = _rule_ids(tables, rules_file, rulebook) if tables else {}
        """The ids of all rules that have run, including those that have left the rules file."""
        rules = rulebook.rules if rulebook else {}
        elsewhere = {it: rules[name] for it in self.ids if (name := without_host(it)) in rules}
        self.rules = {**rules, **elsewhere}
        """The rules by name, and by `name@host` where another host runs one on its own folder."""

    def rules_named(self, wanted: Sequence[str]) -> list[str]:
        groups = {name: rule.group for name, rule in self.rules.items()}
        return rules_named({name: groups.get(name, "") for name in (*groups, *self.ids)}, wanted)

    def iso_time(self, moment: float | None) -> str | None:
        if moment is None:
            return None
        local = datetime.fromtimestamp(moment, self.zone).astimezone(self.zone)
        return local.isoformat(timespec="seconds")


def plain_time(iso_time: str | None) -> str:
    """Format an ISO time for people, without its offset."""
    return (iso_time or "")[:19].replace("T", " ")


@contextmanager
def open_view(path: Path) -> Iterator[View]:
    """Open a rules file's journal. Errors in the rules are raised only after the block has run."""
    try:
        rulebook = load(path, needs_secrets=False)
    except RulesError:
        state_dir = _likely_state_dir(path)
        if not is_in_postgres(state_dir) and (tables := open_for_reading(state_dir)):
            with closing(tables):
                if (view := View(path, None, tables)).ids:
                    yield view
        raise
    with open_tables(rulebook) as tables:
        yield View(path, rulebook, tables)


def open_tables(rulebook: Rulebook) -> AbstractContextManager[Tables | None]:
    """Open the journal for reading. The block gets None if no rule has run yet."""
    settings = rulebook.settings
    tables = open_for_reading(rulebook.state_dir, settings.database, settings.shared_folders)
    return closing(tables) if tables else nullcontext()


@contextmanager
def open_pools(rulebook: Rulebook) -> Iterator[dict[str, ConnectionPool]]:
    pools = {name: ConnectionPool(name, each) for name, each in rulebook.connections.items()}
    try:
        yield pools
    finally:
        for pool in pools.values():
            pool.close_idle(0)


def _rule_ids(tables: Tables, path: Path, rulebook: Rulebook | None) -> dict[str, int]:
    present = tables.rules.recognise(identities(rulebook, tables.host)) if rulebook else {}
    ids = {name: record.id for name, record in present.items()}
    for record in tables.rules.all():
        # Rules files in one folder share a journal.
        name, host = split_name(record)
        is_twin = host and rulebook and name in rulebook.rules
        is_ours = is_twin or record.rules_file == printable(str(path))
        if is_ours and record not in present.values():
            ids[record.name] = record.id
    return ids


def _likely_state_dir(path: Path) -> Path:
    """Guess the state folder from the readable part of a rules file that has errors."""
    with suppress(OSError, yaml.YAMLError):
        events = yaml.parse(path.read_bytes())
        words = (event.value for event in events if isinstance(event, yaml.ScalarEvent))
        if "state_dir" in words and (folder := next(words, "")):
            return path.parent / os.path.expanduser(folder)
    return default_state_dir(path)
