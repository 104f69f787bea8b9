"""Works out each file's route with the real steps, but opens no file and changes nothing."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple, NoReturn

from filemover.app.view import open_pools, open_tables
from filemover.backends.base import Source
from filemover.core.records import RuleRecord
from filemover.engine.duplicates import DuplicateFinder
from filemover.engine.folder_history import FolderHistory, SharedSource
from filemover.engine.listing import Listing, files_in
from filemover.engine.old_files import OtherRules
from filemover.engine.output_names import OVERWRITE_REMEDY, may_lose_replaced
from filemover.engine.placement import identities
from filemover.engine.places import Places
from filemover.engine.restrictions import restriction_on_rule
from filemover.engine.selection import Selection, selections
from filemover.engine.targets import Target, archive, destinations
from filemover.errors import MoverError, with_remedy
from filemover.journal.journal import Tables
from filemover.journal.pauses import Pauses
from filemover.model import Entry, Item
from filemover.rules.location import format_location
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.rules.timing import Timing
from filemover.steps.base import apply_steps
from filemover.text import names
from filemover.text.templates import Values


class Route(NamedTuple):
    rule: str
    file: str
    size: int | None
    to: list[str]
    archive: str | None
    removes_source: bool
    notes: list[str]


class _NeedsContent(MoverError):
    """A step has asked for the file's content, which a dry run does not read."""


def _refuse(*_: object, **__: object) -> NoReturn:
    raise _NeedsContent("the names depend on its content")


class _DryContext:
    spool = scratch = hold = log_output = _refuse

    def __init__(self, values: Values) -> None:
        self._values = values

    def values(self, item: Item) -> Values:
        return self._values._replace(path=item.path)


class DryRun:
    def __init__(self, rulebook: Rulebook, fixed_now: datetime | None, *, again: bool) -> None:
        self._rulebook = rulebook
        self._now = fixed_now or datetime.now(rulebook.settings.timezone)
        self._catches_up = not fixed_now
        self._again = again
        self._first_sources: dict[str, str] = {}
        """For each output that another file could replace, the first file that goes there."""
        self._shared_sources: Callable[[Selection], list[SharedSource]] = lambda _: []
        self.failures: list[MoverError] = []
        """An error for each source that `routes` could not list."""

    def routes(self, chosen: Sequence[str], warn: Callable[[str, str], None]) -> Iterator[Route]:
        """Yield the chosen rules' routes, after calling `warn(rule, text)` for duplicates."""
        rulebook = self._rulebook
        with open_tables(rulebook) as tables, open_pools(rulebook) as pools:
            records = tables.rules.recognise(identities(rulebook, tables.host)) if tables else {}
            places = Places(rulebook)
            every = selections(rulebook, places)
            if tables:
                folders = FolderHistory(rulebook, places, tables)
                folders.refresh()
                self._shared_sources = folders.shared_sources
                for name in chosen:
                    rule_id = records[name].id if name in records else 0
                    every[name].former_paths = folders.former_paths(rule_id, every[name])
                for duplicates in DuplicateFinder(rulebook, places, every, tables).find():
                    if duplicates.rule in chosen:
                        warn(duplicates.rule, with_remedy(duplicates.cause, duplicates.remedy))
            now = time.time()
            pauses = Pauses(tables.database).in_force(now) if tables else []
            for name in chosen:
                timing = Timing(rulebook.rules[name], rulebook)
                rule_id = records[name].id if name in records else 0
                if restriction := restriction_on_rule(timing, name, rule_id or None, pauses, now):
                    warn(name, f"nothing would go now, as {restriction.cause}")
                try:
                    with pools[rulebook.rules[name].source.connection].source() as source:
                        yield from self._scan(every[name], source, tables, records)
                except MoverError as error:
                    self.failures.append(MoverError(f"{name}: {error.cause}", error.remedy))

    def _scan(
        self,
        selection: Selection,
        source: Source,
        tables: Tables | None,
        records: Mapping[str, RuleRecord],
    ) -> Iterator[Route]:
        record, rule = records.get(selection.name), selection.rule
        first_scan = record.first_scan if record else None
        last_scan = None
        if tables and record and self._catches_up:
            last_scan = tables.scans.last(record, self._rulebook.variables[selection.name])
        files: Iterable[tuple[Entry, str]]
        files = Listing(selection, self._now, first_scan, last_scan).walk(source)
        if rule.only_deletes:
            ids, shared = (
                {name: it.id for name, it in records.items()},
                self._shared_sources(selection),
            )
            others = OtherRules(
                selection, tables, ids, shared, self._now, partial(files_in, source)
            )
            # A client serves one request at a time, so the walk must end first.
            files = (each for each in list(files) if not others.objection(each[0]))
        for entry, path in files:
            last, notes = None, []
            if tables and record:
                last = tables.transfers.latest(record.id, entry.key)
            if last and self._again and last.outcome != "skipped":
                last = None
            if last and last.state != "done":
                is_ours = self._rulebook.variables[selection.name].fit(last.variables)
                if not (is_ours or last.differs(entry)):
                    continue
                notes = [f"{last.state}: {last.cause}"] if last.cause else []
            elif last and last.stamp == entry.stamp:
                continue
            elif last and entry.size in (None, last.size):
                notes = ["only if its content has changed"]
            rivals = selection.rivals(entry.path, path) if selection.may_have_rivals else ()
            notes += [f"only if the rule {it.name} does not see it too" for it, _ in rivals]
            if selection.is_companion(path):
                notes.append("goes only with its matched file")
            if rule.remove_empty_folders and rule.removes_source and "/" in path:
                notes.append(f"removes the folder {names.split(path)[0]} once it is empty")
            yield self._route(selection, entry, path, notes)

    def _route(self, selection: Selection, entry: Entry, path: str, notes: list[str]) -> Route:
        name, rule = selection.name, selection.rule
        extra = {"rule": name, "seq": "#", **rule.groups(path)}
        context = _DryContext(Values(self._now, "", path, entry.mtime, extra))
        to: list[str] = []
        archived = None
        try:
            item = Item(names.confined(path), _refuse, entry.size)
            awaited = () if selection.is_companion(path) else (*rule.sidecars, *rule.companions)
            notes += [f"waits for {each.render(context.values(item))}" for each in awaited]
            notes += [f"runs {command.run[0]}" for command in rule.commands]
            if target := archive(rule):
                (archived,) = _paths(target, [item], context)
            if rule.only_deletes:
                notes.append("deleted, with no copy kept")
            elif entry.size == 0 and rule.empty != "deliver":
                notes.append(f"empty: {rule.empty}")
            else:
                source = format_location(rule.source.connection, entry.path)
                to = self._outputs(rule, item, source, context, notes)
        except MoverError as error:
            notes.append(f"would fail: {error.cause}")
        return Route(name, path, entry.size, to, archived, rule.removes_source, notes)

    def _outputs(
        self, rule: Rule, item: Item, source: str, context: _DryContext, notes: list[str]
    ) -> list[str]:
        to, steps = [], rule.steps
        if rule.bundle:
            steps, item = (
                rule.bundle_steps,
                Item(rule.bundle.name.render(context.values(item)), _refuse),
            )
            context = _DryContext(context.values(item)._replace(source_path=item.path))
            notes.append(f"in the bundle {item.path}")
        for target in destinations(rule):
            try:
                paths = _paths(target, apply_steps(steps, item, context), context)
                to += paths
                if may_lose_replaced(rule, target.options):
                    notes += self._overwrites(source, paths)
            except _NeedsContent as error:
                to.append(names.join(str(target.options.path), "…"))
                notes[:] = dict.fromkeys([*notes, error.cause])
            if manifest := target.options.manifest:
                notes.append(f"listed in {manifest.name.render(context.values(item))}")
            if target.options.clear:
                notes.append(f"clears {target.options.path} first")
        return to

    def _overwrites(self, source: str, paths: list[str]) -> Iterator[str]:
        """Yield a warning for each of the paths that an earlier file of this run goes to."""
        for path in paths:
            if (other := self._first_sources.setdefault(path, source)) != source:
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
