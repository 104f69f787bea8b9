"""Finds transfers, with all that the journal has on each. The fields are the keys of the JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, get_args

from filemover.app.arguments import Unknown, Usage, checked_id, one_of, period
from filemover.app.doubts import question
from filemover.app.view import View
from filemover.core.delivery import Delivery, Role
from filemover.core.transfer import Origin, Transfer
from filemover.engine.actions import REOPENS
from filemover.engine.pipeline.log_events import advice
from filemover.engine.redirection import place_of
from filemover.journal.events import Action, Event
from filemover.journal.history import STATES, Glob, Match, Search, search_transfers, with_deliveries
from filemover.journal.journal import Tables
from filemover.journal.parents import Parents
from filemover.rules.location import format_location
from filemover.rules.rule import Rule

_MD5 = re.compile(r"[0-9a-f]{32}")
_LONGEST_GLOB = 4096
_FIRST_MEMBERS = 10


@dataclass(frozen=True)
class HistoryFilter:
    glob: str = ""
    rules: Sequence[str] = ()
    states: Sequence[str] = ()
    since: str = ""
    until: str = ""
    md5: str = ""
    before: int | None = None
    """The id of the last transfer on the previous page."""
    bundle: int | None = None
    """The id of a transfer whose members are wanted."""
    after: int = 0
    """Only higher ids are wanted."""

    def text(self, typed: str) -> Self:
        """Add what someone has typed into a search field: an MD5, a glob, or part of a name."""
        text = typed.strip()
        if _MD5.fullmatch(text.lower()):
            return replace(self, md5=text)
        if not text or "*" in text or "?" in text:
            return replace(self, glob=text)
        literal = text.replace("[", "[[]")
        return replace(self, glob=f"{literal}*" if "/" in text else f"*{literal}*")


@dataclass
class DeliveryDetails:
    role: str
    to: str
    state: str
    at: str | None
    size: int | None
    md5: str | None
    verified: str
    through: int | None
    """For a member, the id of the bundle or matched file that made this delivery."""


@dataclass
class Related:
    id: int
    name: str
    state: str
    origin: Origin


@dataclass
class CommandDetails:
    hook: str
    output: str
    state: str


@dataclass
class EventDetails:
    """A failure, with how often it has happened in a row, or an operator's action."""

    kind: str
    at: str | None
    last_at: str | None
    times: int
    step: str
    detail: str
    user: str
    via: str
    address: str
    reason: str
    resent_as: int | None


@dataclass
class TransferDetails:
    id: int
    rule: str
    file: str
    state: str
    """The state of an unfinished transfer, or the outcome of a finished one."""
    origin: Origin
    source: str
    """Empty, as `source_state` is, for a bundle or manifest."""
    source_state: str
    size: int | None
    md5: str | None
    found_at: str | None
    finished_at: str | None
    attempts: int
    seq: int | None
    bundle: Related | None
    """The bundle that delivers this file, or the matched file that it travels with."""
    members: int
    first_members: list[Related]
    resend_of: int | None
    resend_to: str
    resent_by: str
    resend_reason: str
    accepted: bool
    step: str
    cause: str
    remedy: str
    reason: str
    resolve: str
    ask: str
    """For a file in doubt, the question to put to the other side."""
    actions: list[Action]
    """What an operator can do about it now."""
    deliveries: list[DeliveryDetails]
    commands: list[CommandDetails]
    events: list[EventDetails]


def find_transfers(view: View, wanted: HistoryFilter) -> Iterator[TransferDetails]:
    """Check the filter now, and return a lazy iterator over the matches, newest first."""
    names, md5 = view.names_by_id(wanted.rules), wanted.md5.strip().lower()
    if md5 and not _MD5.fullmatch(md5):
        raise Usage(f"'{wanted.md5}' is not an MD5", "give its 32 hexadecimal digits")
    states = [one_of(STATES, each, "state") for each in wanted.states]
    since, until = period(wanted.since, wanted.until, view.zone)
    glob, before, bundle = _glob(wanted.glob), checked_id(wanted.before), checked_id(wanted.bundle)
    if not (tables := view.tables):
        return iter(())
    if bundle is not None:
        found = tables.transfers.get(bundle)
        if not (found and found.rule in view.ids.values()):
            raise Unknown(f"no file has the id {wanted.bundle}")
        bundle = _holder(tables, found)
    search = Search([*names], glob, md5, states, since, until, before, bundle, wanted.after)
    pages, every = search_transfers(tables.database, search), view.names_by_id()
    return (each for page in pages for each in _Page(view, tables, every, page).details())


def _holder(tables: Tables, transfer: Transfer) -> int:
    """Return the id under which a transfer's members are. A resend has those of its original."""
    return (tables.transfers.original(transfer) or transfer).id


def one_transfer(view: View, number: int) -> TransferDetails:
    tables, names = view.tables, view.names_by_id()
    found = with_deliveries(tables.database, "id = ?", [checked_id(number)]) if tables else []
    if not (tables and found and found[0][0].rule in names):
        raise Unknown(f"no file has the id {number}")
    return next(_Page(view, tables, names, found).details())


def _glob(text: str) -> Glob | None:
    if len(text) > _LONGEST_GLOB or "\0" in text:
        raise Usage("no file can have such a name", "give a shorter one, of printable characters")
    try:
        return Glob(text) if text else None
    except re.error as error:
        raise Usage(f"'{text}' is not a glob: {error.msg}", "write it like '*.csv'") from None


class _Page:
    """Some transfers, with their commands, events and parents read in a few queries."""

    def __init__(
        self, view: View, tables: Tables, names: dict[int, str], page: list[Match]
    ) -> None:
        self._view, self._names, self._page = view, names, page
        ids = [transfer.id for transfer, _ in page]
        self._commands: dict[int, list[CommandDetails]] = defaultdict(list)
        for run in tables.commands.runs(ids):
            self._commands[run.transfer].append(CommandDetails(run.command, run.member, run.state))
        self._read_events(tables)
        self._read_groups(tables, ids)

    def _read_groups(self, tables: Tables, ids: list[int]) -> None:
        self._parents = Parents(tables.database)
        self._holders = {transfer.id: _holder(tables, transfer) for transfer, _ in self._page}
        self._member_counts = self._parents.member_counts(list(self._holders.values()))
        found = self._parents.of(ids).items()
        self._parent_of = {number: it for number, it in found if it.rule in self._names}
        self._outputs_of: dict[int, list[Delivery]] = defaultdict(list)
        for each in tables.deliveries.of(list({it.id for it in self._parent_of.values()})):
            if each.role == "output":
                self._outputs_of[each.transfer].append(each)

    def _read_events(self, tables: Tables) -> None:
        by_rule: dict[int, set[int]] = defaultdict(set)
        for transfer, _ in self._page:
            by_rule[transfer.rule].update((transfer.id, transfer.resend_of or transfer.id))
        self._events: dict[int | None, list[Event]] = defaultdict(list)
        for rule, ids in by_rule.items():
            for event in tables.events.of(rule, list(ids)):
                self._events[event.transfer].append(event)
                self._events[event.resent_as].append(event)

    def details(self) -> Iterator[TransferDetails]:
        return (self._details(*each) for each in self._page)

    def _details(self, transfer: Transfer, deliveries: list[Delivery]) -> TransferDetails:
        view, events, rule = self._view, self._events[transfer.id], self._names[transfer.rule]
        resend = next((each for each in events if each.resent_as == transfer.id), None)
        parent, holder = self._parent_of.get(transfer.id), self._holders[transfer.id]
        has_members = holder in self._member_counts
        members = self._parents.first_members(holder, _FIRST_MEMBERS) if has_members else []
        if parent and transfer.outcome in (None, parent.outcome):
            deliveries = [*self._outputs_of[parent.id], *deliveries]
        deliveries = sorted(deliveries, key=lambda each: get_args(Role).index(each.role))
        source = format_location(transfer.connection, transfer.source)
        return TransferDetails(
            id=transfer.id,
            rule=rule,
            file=transfer.path,
            state=_state(transfer),
            origin=transfer.origin,
            source="" if transfer.is_generated else source,
            source_state=_source_state(transfer),
            size=transfer.size,
            md5=transfer.md5,
            found_at=view.iso_time(transfer.found_at),
            finished_at=view.iso_time(transfer.finished_at),
            attempts=transfer.attempts,
            seq=transfer.seq,
            bundle=_related(parent) if parent else None,
            members=self._member_counts.get(holder, 0),
            first_members=[_related(each) for each in members if each.rule in self._names],
            resend_of=transfer.resend_of,
            resend_to=place_of(transfer.resend_to),
            resent_by=resend.actor if resend else "",
            resend_reason=resend.reason if resend else "",
            accepted=bool(transfer.accepted),
            step=transfer.error_step or transfer.removal_wait or transfer.reason_step,
            cause=view.text(transfer.cause),
            remedy=view.text(transfer.error_remedy),
            reason=view.text(transfer.reason),
            resolve=advice(transfer) if transfer.state in ("failed", "in_doubt") else "",
            ask=question(view, transfer, deliveries),
            actions=_actions(transfer, view.rules.get(rule)),
            deliveries=[self._delivery(each, transfer) for each in deliveries],
            commands=self._commands[transfer.id],
            events=list(map(self._event, events)),
        )

    def _delivery(self, it: Delivery, transfer: Transfer) -> DeliveryDetails:
        to, at = format_location(it.connection, it.path), self._view.iso_time(it.delivered_at)
        through = None if it.transfer == transfer.id else it.transfer
        return DeliveryDetails(it.role, to, it.state, at, it.size, it.md5, it.verified, through)

    def _event(self, it: Event) -> EventDetails:
        at, last_at = map(self._view.iso_time, (it.first_at, it.last_at))
        who = it.actor, it.via, it.address, it.reason
        detail = self._view.text(it.detail)
        return EventDetails(it.kind, at, last_at, it.times, it.step, detail, *who, it.resent_as)


def _state(transfer: Transfer) -> str:
    return (transfer.state == "done" and transfer.outcome) or transfer.state


def _related(transfer: Transfer) -> Related:
    return Related(transfer.id, transfer.path, _state(transfer), transfer.origin)


def _actions(transfer: Transfer, rule: Rule | None) -> list[Action]:
    if transfer.claim:
        return []
    if transfer.state != "done":
        is_stuck = rule and transfer.state != "waiting"
        return ["retry", "skip_delivered", "skip"] if is_stuck else ["skip"]
    if rule and transfer.outcome in REOPENS:
        return ["retry"] if transfer.source_state == "present" else []
    return ["resend"] if rule and rule.to and transfer.outcome == "delivered" else []


def _source_state(transfer: Transfer) -> str:
    if transfer.is_generated:
        return ""
    if transfer.outcome == "vanished":
        return "gone"
    if transfer.source_state == "removed":
        return "removed"
    return "kept" if transfer.is_latest or transfer.resend_of else "replaced"
