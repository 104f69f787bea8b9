"""`once --dry-run`: each file's route, worked out by the real steps without opening anything."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

from filemover.core.records import RuleRecord
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.listing import Listing
from filemover.engine.selection import Selection
from filemover.engine.targets import Target, archive, destinations
from filemover.errors import MoverError
from filemover.journal.journal import Tables
from filemover.model import Entry, Item
from filemover.rules.destination import Destination
from filemover.rules.location import format_location
from filemover.rules.rule import Rule
from filemover.steps.base import apply_steps
from filemover.text import names
from filemover.text.templates import Values

T = TypeVar("T")

OVERWRITE_REMEDY = "add archive: true, set if_exists: rename, or give each file a name of its own"


def may_lose_replaced(rule: Rule, destination: Destination) -> bool:
    """Return True if a file that is replaced there is in neither the source nor an archive."""
    return destination.if_exists == "replace" and rule.removes_source and not rule.archive


class Prospect(NamedTuple):
    rule: str
    file: str
    size: int | None
    to: list[str]
    archive: str | None
    removes_source: bool
    notes: list[str]


class _Unopened(MoverError):
    pass


def _refuse() -> NoReturn:
    raise _Unopened("the names depend on its content")


class _DryContext:
    def __init__(self, values: Values) -> None:
        self._values = values

    def values(self, item: Item) -> Values:
        return self._values._replace(path=item.path)

    def spool(self, item: Item) -> Path:
        _refuse()

    def scratch(self) -> Path:
        _refuse()

    def hold(self, resource: AbstractContextManager[T]) -> T:
        _refuse()

    def log_output(self, program: str, line: str) -> None:
        _refuse()


class Preview:
    def __init__(
        self,
        selection: Selection,
        now: datetime,
        history: tuple[Tables, RuleRecord] | None,
        at_risk: dict[str, str],
    ) -> None:
        """`at_risk` is shared by all rules: the source of each name that must not be replaced."""
        self._at_risk = at_risk
        self._selection = selection
        self._rule: Rule = selection.rule
        self._now = now
        self._history = history

    def prospects(self, pool: ConnectionPool, *, again: bool, catch_up: bool) -> Iterator[Prospect]:
        record = self._history[1] if self._history else None
        first_scan = record.first_scan if record else None
        last_scan = record.last_scan if record and catch_up else None
        with pool.source() as source:
            listing = Listing(self._selection, self._now, first_scan, last_scan)
            for entry, path in listing.walk(source):
                notes = [] if again else self._notes_from_history(entry)
                if notes is not None:
                    yield self._prospect(entry, path, notes)

    def _notes_from_history(self, entry: Entry) -> list[str] | None:
        """None if it is done."""
        if not self._history:
            return []
        tables, record = self._history
        last = tables.transfers.latest(record.id, entry.key)
        if last is None:
            return []
        if last.state != "done":
            return [f"{last.state}: {last.cause}"] if last.cause else []
        if last.stamp == entry.stamp:
            return None
        return ["only if its content has changed"] if entry.size in (None, last.size) else []

    def _prospect(self, entry: Entry, path: str, notes: list[str]) -> Prospect:
        rule, name = self._rule, self._selection.name
        extra = {"rule": name, **rule.groups(path)}
        context = _DryContext(Values(self._now, "", path, entry.mtime, extra))
        to: list[str] = []
        kept = None
        try:
            item = Item(names.confined(path), _refuse, entry.size)
            notes += [f"waits for {each.render(context.values(item))}" for each in rule.sidecars]
            notes += [f"runs {command.run[0]}" for command in rule.commands]
            if target := archive(rule):
                (kept,) = _paths(target, [item], context)
            if entry.size == 0 and rule.empty != "deliver":
                notes.append(f"empty: {rule.empty}")
            else:
                to = self._route(
                    item, format_location(rule.source.connection, entry.path), context, notes
                )
        except MoverError as error:
            notes.append(f"would fail: {error.cause}")
        return Prospect(name, path, entry.size, to, kept, rule.removes_source, notes)

    def _route(self, item: Item, source: str, context: _DryContext, notes: list[str]) -> list[str]:
        to = []
        for target in destinations(self._rule):
            try:
                paths = _paths(target, apply_steps(self._rule.steps, item, context), context)
                to += paths
                notes += self._overwrites(target, source, paths)
            except _Unopened as error:
                to.append(names.join(str(target.options.path), "…"))
                notes[:] = dict.fromkeys([*notes, error.cause])
            if target.options.clear:
                notes.append(f"clears {target.options.path} first")
        return to

    def _overwrites(self, target: Target, source: str, paths: list[str]) -> Iterator[str]:
        """Yield a warning for each of the paths that an earlier file of this run goes to."""
        for path in paths if may_lose_replaced(self._rule, target.options) else ():
            if (other := self._at_risk.setdefault(path, source)) != source:
                yield (
                    f"warning: {other} also goes to {path}, so one replaces the other, "
                    f"and both sources are removed; {OVERWRITE_REMEDY}"
                )


def _paths(target: Target, items: list[Item], context: _DryContext) -> list[str]:
    return [
        format_location(target.connection, path)
        for item in items
        if target.takes(item, context)
        for _, path in target.prepare(item, context)
    ]
