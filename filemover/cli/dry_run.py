"""Prints what `once` would do."""

import json
import sys
from collections.abc import Iterator
from datetime import datetime

from filemover.cli.context import complain
from filemover.engine.homes import identities
from filemover.engine.pool import Pool
from filemover.engine.preview import Preview, Prospect
from filemover.engine.selection import selections
from filemover.errors import MoverError
from filemover.journal.journal import open_for_reading
from filemover.names import printable
from filemover.rules.rulebook import Rulebook
from filemover.units import format_size


def show_routes(
    rulebook: Rulebook, chosen: list[str], fixed_now: datetime | None, *, again: bool, as_json: bool
) -> bool:
    """Says whether every source could be listed."""
    failures: list[MoverError] = []
    prospects = _prospects(rulebook, chosen, fixed_now, again, failures)
    if as_json:
        json.dump([each._asdict() for each in prospects], sys.stdout, indent=2)
        print()
    else:
        count = sum(_print(each) for each in prospects)
        print(f"{count} file{'s' * (count != 1)} would be taken. Nothing was changed.")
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
    records = tables.rules.recognise(identities(rulebook, tables.host)) if tables else {}
    pools = {name: Pool(name, connection) for name, connection in rulebook.connections.items()}
    now = fixed_now or datetime.now(rulebook.settings.timezone)
    for name, selection in selections(rulebook).items():
        if name not in chosen:
            continue
        preview = Preview(
            selection, now, (tables, records[name]) if tables and name in records else None
        )
        try:
            pool = pools[selection.rule.source.connection]
            yield from preview.prospects(pool, again=again, catch_up=not fixed_now)
        except MoverError as error:
            failures.append(MoverError(f"{name}: {error.cause}", error.remedy))


def _print(prospect: Prospect) -> int:
    size = "" if prospect.size is None else f" ({format_size(prospect.size)})"
    lines = [f"-> {to}" for to in prospect.to]
    lines += [f"archived as {prospect.archive}"] if prospect.archive else []
    lines += ["removed from the source"] if prospect.removes_source else []
    print(f"{prospect.rule}: {printable(prospect.file)}{size}")
    for line in lines + prospect.notes:
        print(f"  {printable(line)}")
    return 1
