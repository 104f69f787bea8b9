"""Prints what `once` or `resend` would do."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from datetime import datetime

from filemover.cli.context import complain, open_pools, print_json, print_json_array
from filemover.cli.terminal import counted, say
from filemover.config.overwrites import lossy_overwrites
from filemover.core.records import Transfer
from filemover.engine.actions import copy_to_resend
from filemover.engine.folder_history import FolderHistory
from filemover.engine.placement import identities
from filemover.engine.places import Places
from filemover.engine.preview import Preview, Prospect
from filemover.engine.repeats import Repeats
from filemover.engine.rule_context import RuleContext
from filemover.engine.selection import selections
from filemover.errors import MoverError, with_remedy
from filemover.journal.journal import open_for_reading
from filemover.rules.location import format_location
from filemover.rules.rulebook import Rulebook
from filemover.text.names import printable
from filemover.text.units import format_size


def show_routes(
    rulebook: Rulebook, chosen: list[str], fixed_now: datetime | None, *, again: bool, as_json: bool
) -> bool:
    """Says whether every source could be listed."""
    failures: list[MoverError] = []
    prospects = _prospects(rulebook, chosen, fixed_now, again, failures)
    if as_json:
        print_json_array(each._asdict() for each in prospects)
    else:
        count = 0
        for prospect in prospects:
            count += 1
            _show(prospect)
        say(f"{counted(count, 'file')} would be taken. Nothing was changed.")
    for name in chosen:
        for warning in lossy_overwrites(rulebook.rules[name]):
            _warn(name, warning)
    for error in failures:
        complain(error)
    return not failures


def _prospects(
    rulebook: Rulebook,
    chosen: list[str],
    fixed_now: datetime | None,
    again: bool,
    failures: list[MoverError],
) -> Iterator[Prospect]:
    settings = rulebook.settings
    tables = open_for_reading(rulebook.state_dir, settings.database, settings.shared_folders)
    with closing(tables) if tables else nullcontext(), open_pools(rulebook) as pools:
        records = tables.rules.recognise(identities(rulebook, tables.host)) if tables else {}
        now, places = fixed_now or datetime.now(settings.timezone), Places(rulebook)
        every = selections(rulebook, places)
        if tables:
            folders = FolderHistory(rulebook, places, tables)
            folders.refresh()
            for name in chosen:
                rule_id = records[name].id if name in records else 0
                every[name].former_paths = folders.former_paths(rule_id, every[name])
            for repeat in Repeats(rulebook, places, every, tables).find():
                if repeat.rule in chosen:
                    _warn(repeat.rule, with_remedy(repeat.cause, repeat.remedy))
        at_risk: dict[str, str] = {}
        for name in chosen:
            history = (tables, records[name]) if tables and name in records else None
            preview = Preview(every[name], now, history, at_risk)
            try:
                pool = pools[rulebook.rules[name].source.connection]
                yield from preview.prospects(pool, again=again, catch_up=not fixed_now)
            except MoverError as error:
                failures.append(MoverError(f"{name}: {error.cause}", error.remedy))


def _warn(rule: str, warning: str) -> None:
    print(printable(f"warning: {rule}: {warning}"), file=sys.stderr)


def _show(prospect: Prospect) -> None:
    size = "" if prospect.size is None else f" ({format_size(prospect.size)})"
    lines = [f"-> {to}" for to in prospect.to]
    lines += [f"archived as {prospect.archive}"] if prospect.archive else []
    lines += ["removed from the source"] if prospect.removes_source else []
    say(f"{prospect.rule}: {prospect.file}{size}")
    for line in lines + prospect.notes:
        say(f"  {line}")


def show_copies(chosen: Mapping[RuleContext, Iterable[Transfer]], *, as_json: bool) -> bool:
    """Says whether each file still has a copy to resend."""
    copies, complete = [], True
    for context, transfers in chosen.items():
        for transfer in transfers:
            try:
                connection, entry = copy_to_resend(context, transfer)
            except MoverError as error:
                complain(error)
                complete = False
                continue
            origin = format_location(connection, entry.path)
            copy = {"rule": context.name, "id": transfer.id, "file": transfer.path, "from": origin}
            if as_json:
                copies.append(copy)
            else:
                say("{rule}: would resend {id} {file} from {from}".format_map(copy))
    if as_json:
        print_json(copies)
    return complete
