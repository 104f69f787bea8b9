"""Finds transfers, with all that the journal has on each. The fields are the keys of the JSON."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from filemover.app.arguments import Usage, moment
from filemover.app.view import View
from filemover.core.delivery import Delivery, Role
from filemover.core.records import CommandKey
from filemover.core.transfer import Transfer
from filemover.engine.pipeline.log_events import advice
from filemover.errors import suggest
from filemover.journal.events import Event
from filemover.journal.history import STATES, Glob, Search, search_transfers
from filemover.journal.journal import Tables
from filemover.rules.location import format_location


@dataclass
class DeliveryDetails:
    role: str
    to: str
    state: str
    at: str | None
    size: int | None
    md5: str | None
    verified: str


@dataclass
class CommandDetails:
    hook: str
    output: str
    state: str


@dataclass
class TransferDetails:
    id: int
    rule: str
    file: str
    state: str
    """The state of an unfinished transfer, or the outcome of a finished one."""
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
    deliveries: list[DeliveryDetails]
    commands: list[CommandDetails]


def find_transfers(
    view: View,
    glob: str | None = None,
    rules: Sequence[str] = (),
    states: Sequence[str] = (),
    since: str | None = None,
) -> Iterator[TransferDetails]:
    """Check the arguments now, and return a lazy iterator over the matches, newest first."""
    try:
        pattern = Glob(glob) if glob else None
    except re.error as error:
        raise Usage(f"'{glob}' is not a glob: {error.msg}", "write it like '*.csv'") from None
    names = {view.ids[name]: name for name in view.rules_named(rules) if name in view.ids}
    wanted_states = list(map(_state, states))
    start = moment(since, "--since", view.zone).timestamp() if since else None
    if not (tables := view.tables):
        return iter(())
    found = search_transfers(tables.database, Search(pattern, list(names), wanted_states, start))
    return (_details(view, tables, names[it.rule], it, deliveries) for it, deliveries in found)


def find_events(
    view: View, rules: Sequence[str] = (), transfer: int | None = None
) -> dict[str, list[Event]]:
    """Return each rule's failures and actions, oldest first, or only those of one transfer."""
    if not (tables := view.tables):
        return {}
    names = (name for name in view.rules_named(rules) if name in view.ids)
    return {name: found for name in names if (found := tables.events.of(view.ids[name], transfer))}


def _state(text: str) -> str:
    state = text.lower().replace("-", "_")
    if state not in STATES:
        raise Usage(f"there is no state '{text}'", suggest(state, STATES))
    return state


def _details(
    view: View, tables: Tables, rule: str, transfer: Transfer, deliveries: list[Delivery]
) -> TransferDetails:
    shown = []
    for it in sorted(deliveries, key=lambda each: get_args(Role).index(each.role)):
        to, at = format_location(it.connection, it.path), view.iso_time(it.delivered_at)
        shown.append(DeliveryDetails(it.role, to, it.state, at, it.size, it.md5, it.verified))
    return TransferDetails(
        id=transfer.id,
        rule=rule,
        file=transfer.path,
        state=(transfer.state == "done" and transfer.outcome) or transfer.state,
        source=format_location(transfer.connection, transfer.source),
        source_state=_source_state(transfer),
        size=transfer.size,
        md5=transfer.md5,
        found_at=view.iso_time(transfer.found_at),
        finished_at=view.iso_time(transfer.finished_at),
        attempts=transfer.attempts,
        resend_of=transfer.resend_of,
        accepted=bool(transfer.accepted),
        step=transfer.error_step or transfer.removal_wait or transfer.reason_step,
        cause=transfer.cause,
        remedy=transfer.error_remedy,
        reason=transfer.reason,
        resolve=advice(transfer) if transfer.state in ("failed", "in_doubt") else "",
        deliveries=shown,
        commands=list(_commands(tables, transfer)),
    )


def _commands(tables: Tables, transfer: Transfer) -> Iterator[CommandDetails]:
    for hook in get_args(CommandKey):
        for member, succeeded in tables.commands.of(transfer.id, hook).items():
            state = "succeeded" if succeeded else "started"
            is_accepted = member in tables.commands.accepted(transfer.id, hook)
            yield CommandDetails(hook, member, "accepted" if is_accepted else state)


def _source_state(transfer: Transfer) -> str:
    if transfer.outcome == "vanished":
        return "gone"
    if transfer.source_state == "removed":
        return "removed"
    return "kept" if transfer.is_latest or transfer.resend_of else "replaced"
