"""Read access to the journal and the connections, with no need of an engine."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from copy import copy
from datetime import datetime
from pathlib import Path

import yaml

from filemover.app.arguments import Unknown, rules_named, without_host
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.error_kinds import without_shared_reason
from filemover.engine.placement import identities
from filemover.errors import suggest
from filemover.journal.journal import Tables, is_in_postgres, open_for_reading
from filemover.journal.rules import split_name
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.settings import default_state_dir
from filemover.rules.timing import Timing
from filemover.text.names import printable

# The advice in brackets has the id of that rule's file. "The rule is paused" names no rule.
_ABOUT_A_RULE = re.compile(
    r"the rule (?!(?:is|has|next|no|now|that) )([\w.@~-]+)([^(;]*)(?:\([^)]*\))?"
)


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
        self.connections = [name for name in rulebook.connections if name] if rulebook else []
        self.is_limited = False
        """True if only some groups may be seen, and so nothing of the service as a whole."""
        self._timings: dict[str, Timing] = {}

    def limited_to(self, groups: Sequence[str] | None) -> "View":
        """Return a view of only these groups' rules and their connections. None is no limit."""
        if groups is None:
            return self
        view = copy(self)
        view.is_limited = True
        view.rules = {
            name: it for name, it in self.rules.items() if it.group and it.group in groups
        }
        view.ids = {name: number for name, number in self.ids.items() if name in view.rules}
        used = {name for rule in view.rules for name in self.timing(rule).connections}
        view.connections = [name for name in self.connections if name in used]
        return view

    def rules_named(self, wanted: Sequence[str]) -> list[str]:
        groups = {name: rule.group for name, rule in self.rules.items()}
        return rules_named({name: groups.get(name, "") for name in (*groups, *self.ids)}, wanted)

    def rule(self, name: str) -> Rule:
        if name not in self.rules:
            raise Unknown(f"there is no rule '{name}'", suggest(name, self.rules))
        return self.rules[name]

    def timing(self, name: str) -> Timing:
        if name not in self._timings:
            assert self.rulebook
            self._timings[name] = Timing(self.rule(name), self.rulebook)
        return self._timings[name]

    def names_by_id(self, wanted: Sequence[str] = ()) -> dict[int, str]:
        """Return those of the wanted rules, or of all rules, that the journal knows."""
        return {self.ids[name]: name for name in self.rules_named(wanted) if name in self.ids}

    def text(self, message: str) -> str:
        """Return a message of the journal, without what it says of rules outside the view."""
        if not self.is_limited:
            return message
        message = without_shared_reason(message)
        return _ABOUT_A_RULE.sub(
            lambda it: it[0] if it[1] in self.rules else f"another rule{it[2]}".rstrip(), message
        )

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
    pools: dict[str, ConnectionPool] = {}
    for name, connection in rulebook.connections.items():
        pools[name] = ConnectionPool(name, connection, pools.values())
    try:
        yield pools
    finally:
        for pool in pools.values():
            pool.close_idle(0)


def _rule_ids(tables: Tables, path: Path, rulebook: Rulebook | None) -> dict[str, int]:
    present = tables.rules.recognise(identities(rulebook, tables.host)) if rulebook else {}
    ids = {name: record.id for name, record in present.items()}
    recognised = set(ids.values())
    for record in tables.rules.all():
        # Rules files in one folder share a journal.
        name, host = split_name(record.name)
        is_twin = host and rulebook and name in rulebook.rules
        is_ours = is_twin or record.rules_file == printable(str(path))
        if is_ours and record.id not in recognised:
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
