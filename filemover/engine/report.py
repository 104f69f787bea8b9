"""`report`: a CSV file with every file of a run."""

import csv
import os
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path

from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.engine.rule_context import RuleContext
from filemover.errors import os_errors
from filemover.rules.location import Location, format_location
from filemover.text.names import printable
from filemover.text.templates import Values

_COLUMNS = ("id", "file", "size", "md5", "outcome", "destinations", "cause")
# A spreadsheet that splits at semicolons starts a cell after each, even within our quotes.
# Commas are safe within quotes, and tabs are spelled as escapes.
_BEFORE_FORMULA = re.compile(r"""(?:\A|(?<=[;|]))(?=[ "]*[-=+@\uff1d\uff0b\uff0d\uff20])""")


def write_report(context: RuleContext, location: Location, started: float) -> None:
    now = context.engine.fixed_now or datetime.fromtimestamp(started, context.zone)
    path = Path(location.folder(Values(now)))
    draft = path.with_name(f"{TEMPORARY_PREFIX}report-{context.id}.part")
    with os_errors(f"write the report {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", newline="") as file:
            plain, quoting = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            for row in chain([_COLUMNS], _rows(context, started)):
                # Some spreadsheets split at commas and semicolons alike.
                (quoting if any(";" in str(cell) for cell in row) else plain).writerow(row)
        os.replace(draft, path)
    context.log.info("reported", path=str(path))


def _rows(context: RuleContext, started: float) -> Iterator[tuple[object, ...]]:
    transfers = context.journal.transfers
    unfinished = (each for each in transfers.unfinished(context.id) if not each.finished_at)
    for transfer in chain(transfers.finished_since(context.id, started), unfinished):
        destinations = "; ".join(
            format_location(each.connection, each.path)
            for each in context.journal.deliveries.of([transfer.id])
            if each.delivered_at
        )
        outcome = transfer.outcome if transfer.state == "done" else transfer.state
        yield (
            *(transfer.id, _text(transfer.path), transfer.size, transfer.md5, outcome),
            *(_text(destinations), _text(transfer.cause)),
        )


def _text(cell: str) -> str:
    """Return the cell with an apostrophe wherever a spreadsheet could find a formula's start."""
    return _BEFORE_FORMULA.sub("'", printable(cell))
