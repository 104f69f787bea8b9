"""The history and the audit as lines of CSV, for a spreadsheet."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import chain
from operator import attrgetter

from filemover.app.audit import AuditEntry
from filemover.app.history import EventDetails, TransferDetails
from filemover.text.spreadsheet import csv_lines

_AUDIT_COLUMNS = [field.name for field in fields(AuditEntry)]
_PLAIN_COLUMNS = (
    *("id", "rule", "file", "state", "size", "md5", "found_at", "finished_at", "source"),
    *("resend_of", "resent_by", "resend_reason", "cause"),
)
_HISTORY_COLUMNS = (
    *_PLAIN_COLUMNS,
    "delivered_to",
    "delivered_md5",
    "verified",
    "bundle",
    "actions",
)


def audit_csv(entries: Iterable[AuditEntry]) -> Iterator[str]:
    return csv_lines(chain([_AUDIT_COLUMNS], map(attrgetter(*_AUDIT_COLUMNS), entries)))


def history_csv(transfers: Iterable[TransferDetails]) -> Iterator[str]:
    return csv_lines(chain([_HISTORY_COLUMNS], map(_history_row, transfers)))


def _history_row(transfer: TransferDetails) -> list[object]:
    outputs = [each for each in transfer.deliveries if each.role == "output" and each.at]
    return [
        *(getattr(transfer, name) for name in _PLAIN_COLUMNS),
        "; ".join(each.to for each in outputs),
        "; ".join(each.md5 or "unknown" for each in outputs),
        "; ".join(each.verified for each in outputs),
        transfer.bundle and transfer.bundle.id,
        "; ".join(f"{each.at} {describe_action(each)}" for each in transfer.events if each.user),
    ]


def describe_action(event: EventDetails) -> str:
    new = f" as {event.resent_as}" if event.resent_as else ""
    origin = ", ".join(filter(None, (event.via, event.address)))
    return f"{event.kind}{new} by {event.user} ({origin})" + (event.reason and f": {event.reason}")
