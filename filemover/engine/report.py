"""`report`: a CSV file with every file of a run."""

import os
import zlib
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path

from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.core.transfer import Transfer
from filemover.engine.rule_context import RuleContext
from filemover.errors import os_errors
from filemover.rules.location import Location, format_location
from filemover.text.names import to_bytes
from filemover.text.spreadsheet import csv_lines
from filemover.text.templates import Values

_COLUMNS = ("id", "file", "size", "md5", "outcome", "destinations", "cause")


def write_report(context: RuleContext, location: Location, started: float) -> None:
    now = context.engine.fixed_now or datetime.fromtimestamp(started, context.zone)
    path = Path(location.folder(Values(now)))
    # Other runs may be writing other reports into this folder, or this very report.
    tag = f"{context.id}-{zlib.crc32(to_bytes(str(location))):08x}"
    draft = path.with_name(f"{TEMPORARY_PREFIX}report-{tag}.part")
    with context.journal.owners.exclusive(context.id), os_errors(f"write the report {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(csv_lines(chain([_COLUMNS], _rows(context, started))))
        os.replace(draft, path)
    context.log.info("reported", path=str(path))


def _with_parent(context: RuleContext, transfer: Transfer) -> list[int]:
    """Return the ids of the transfers that have taken this file anywhere."""
    member = context.journal.members.of([transfer.id]).get(transfer.id)
    return [transfer.id, member.parent] if member and member.md5 else [transfer.id]


def _rows(context: RuleContext, started: float) -> Iterator[tuple[object, ...]]:
    transfers = context.journal.transfers
    unfinished = (each for each in transfers.unfinished(context.id) if not each.finished_at)
    for transfer in chain(transfers.finished_since(context.id, started), unfinished):
        if not context.variables.fit(transfer.variables):
            continue
        destinations = "; ".join(
            format_location(each.connection, each.path)
            for each in context.journal.deliveries.of(_with_parent(context, transfer))
            if each.delivered_at
        )
        outcome = transfer.outcome if transfer.state == "done" else transfer.state
        facts = transfer.id, transfer.path, transfer.size, transfer.md5
        yield *facts, outcome, destinations, context.for_its_group(transfer.cause)
