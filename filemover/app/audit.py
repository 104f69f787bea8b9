"""Who did what, when, from where and why. The fields are the keys of `audit --json`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from filemover.app.arguments import checked_id, one_of, period
from filemover.app.view import View
from filemover.journal.events import Action, AuditSearch

ACTIONS: tuple[str, ...] = get_args(Action)


@dataclass(frozen=True)
class AuditFilter:
    rules: Sequence[str] = ()
    user: str = ""
    actions: Sequence[str] = ()
    since: str = ""
    until: str = ""
    before: int | None = None
    """The id of the last entry on the previous page."""


@dataclass
class AuditEntry:
    id: int
    at: str | None
    user: str
    via: str
    address: str
    action: str
    rule: str | None
    transfer: int | None
    subject: str
    detail: str
    resent_as: int | None
    reason: str


def find_audit(view: View, wanted: AuditFilter) -> Iterator[AuditEntry]:
    """Check the filter now, and return a lazy iterator over the entries, newest first."""
    rules = view.names_by_id(wanted.rules) if wanted.rules or view.is_limited else None
    actions = [one_of(ACTIONS, each, "action") for each in wanted.actions]
    since, until = period(wanted.since, wanted.until, view.zone)
    search = AuditSearch(
        rules, wanted.user.strip(), actions, since, until, checked_id(wanted.before)
    )
    if not (tables := view.tables):
        return iter(())
    # The audit is the whole journal's, which may also hold the rules of another rules file.
    names = {record.id: record.name for record in tables.rules.all()} | view.names_by_id()
    return (
        AuditEntry(
            *(it.id, view.iso_time(it.first_at), it.actor, it.via, it.address, it.kind),
            *(names.get(it.rule), it.transfer or None, it.subject, it.detail, it.resent_as),
            it.reason,
        )
        for it in tables.events.audit(search)
    )
