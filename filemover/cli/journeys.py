"""A file's journey, as `history --json` prints it."""

from dataclasses import dataclass
from typing import get_args

from filemover.cli.reading import Reading
from filemover.core.records import Delivery, Hook, Role, Transfer
from filemover.engine.pipeline.log_events import way_out
from filemover.journal.journal import Tables
from filemover.rules.location import format_location


@dataclass
class ShownDelivery:
    role: str
    to: str
    state: str
    at: str | None
    size: int | None
    md5: str | None
    verified: str


@dataclass
class ShownCommand:
    hook: str
    output: str
    state: str


@dataclass
class Journey:
    id: int
    rule: str
    file: str
    state: str
    """The outcome, once it is done."""
    source: str
    source_state: str
    size: int | None
    md5: str | None
    found_at: str | None
    finished_at: str | None
    attempts: int
    resend_of: int | None
    accepted: bool
    step: str
    cause: str
    remedy: str
    reason: str
    resolve: str
    deliveries: list[ShownDelivery]
    commands: list[ShownCommand]


class Narrator:
    def __init__(self, reading: Reading, tables: Tables) -> None:
        self._stamp = reading.stamp
        self._tables = tables
        self._names = {number: name for name, number in reading.ids.items()}

    def journey(self, transfer: Transfer, deliveries: list[Delivery]) -> Journey:
        name = self._names[transfer.rule]
        deliveries = sorted(deliveries, key=lambda each: get_args(Role).index(each.role))
        return Journey(
            id=transfer.id,
            rule=name,
            file=transfer.path,
            state=(transfer.state == "done" and transfer.outcome) or transfer.state,
            source=format_location(transfer.connection, transfer.source),
            source_state=_source_state(transfer),
            size=transfer.size,
            md5=transfer.md5,
            found_at=self._stamp(transfer.found_at),
            finished_at=self._stamp(transfer.finished_at),
            attempts=transfer.attempts,
            resend_of=transfer.resends,
            accepted=bool(transfer.accepted),
            step=transfer.step,
            cause=transfer.cause,
            remedy=transfer.remedy,
            reason=transfer.reason,
            resolve=way_out(transfer) if transfer.state in ("failed", "in_doubt") else "",
            deliveries=list(map(self._delivery, deliveries)),
            commands=self._commands(transfer),
        )

    def _delivery(self, each: Delivery) -> ShownDelivery:
        to, at = format_location(each.connection, each.path), self._stamp(each.delivered_at)
        return ShownDelivery(each.role, to, each.state, at, each.size, each.md5, each.verified)

    def _commands(self, transfer: Transfer) -> list[ShownCommand]:
        commands, shown = self._tables.commands, []
        for hook in get_args(Hook):
            for member, succeeded in commands.of(transfer.id, hook).items():
                state = "succeeded" if succeeded else "started"
                is_accepted = member in commands.accepted(transfer.id, hook)
                shown.append(ShownCommand(hook, member, "accepted" if is_accepted else state))
        return shown


def _source_state(transfer: Transfer) -> str:
    if transfer.outcome == "vanished":
        return "gone"
    if transfer.removed:
        return "removed"
    return "kept" if transfer.latest or transfer.resends else "replaced"
