"""Checks what the planned copies of a bundle, manifest or pair would do to other files."""

import time

from filemover.core.transfer import Transfer
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.rule_context import RuleContext
from filemover.errors import NameTaken
from filemover.journal.parents import Parents

_KEEP_BOTH = "have it taken away, put {now} or {seq} in the bundle's name, or add archive: true"


def refuse_to_lose_files(copy: Copy) -> None:
    """Raise if a bundle would replace its members' only copy, or a manifest a delivered file."""
    context, delivery, transfer = copy.attempt.context, copy.delivery, copy.attempt.transfer
    transfers, name = context.journal.transfers, (delivery.connection, delivery.path)
    planned, last = (
        context.names_in_use[delivery.connection].get(delivery.path, delivery),
        context.journal.deliveries.last_at(*name, delivery),
    )
    unconfirmed = Parents(context.journal.database).unconfirmed_bundles_at(context.id, *name)
    is_there = (last or unconfirmed) and (copy.upload.blind or copy.pool.stat(delivery.path))
    # A staged bundle is published by its recovery, whatever has the name by then.
    staged = [each for each in unconfirmed if each.state == "publishing"]
    for other in (planned, last, *unconfirmed) if is_there else (planned, *staged):
        is_output = other and other.role == delivery.role == "output"
        earlier = transfers.original(transfers.get(other.transfer)) if other and is_output else None
        if not earlier or earlier == transfers.original(transfer):
            continue
        if transfer.origin == "manifest" and earlier.origin != "manifest":
            raise NameTaken(
                f"the manifest would replace the delivered file {copy}",
                "give the manifest a name that no file has",
            )
        if earlier.origin == "bundle" and (lost := _first_without_copy(context, earlier)):
            raise NameTaken(
                f"{copy} is an earlier bundle, and the only copy of {lost.path}", _KEEP_BOTH
            )
    if not (last or copy.upload.blind) and _may_be_forgotten_bundle(copy):
        raise NameTaken(
            f"{copy} may be a bundle from before keep_history, and the only copy of its files",
            _KEEP_BOTH,
        )


def _may_be_forgotten_bundle(copy: Copy) -> bool:
    context, rule = copy.attempt.context, copy.attempt.context.rule
    is_bundle = copy.attempt.transfer.origin == "bundle" and copy.delivery.role == "output"
    if not (is_bundle and rule.removes_source) or rule.archive:
        return False
    age = time.time() - context.journal.rules.get(context.id).created_at
    has_forgotten = age > context.engine.rulebook.settings.keep_history
    return has_forgotten and bool(copy.pool.stat(copy.delivery.path))


def _first_without_copy(context: RuleContext, bundle: Transfer) -> Transfer | None:
    """Return a member that is in no archive, and whose source is gone or is about to go."""
    rule, journal = context.rule, context.journal
    for member in journal.transfers.in_order(journal.members.unarchived_ids_of(bundle.id)):
        if member.source_state != "present" or (rule.removes_source and not rule.archive):
            return member
        source = context.pool(member.connection).stat(member.source, member.key)
        if not source or member.differs(source):
            return member
    return None


def leave_together(copies: list[Copy]) -> None:
    """Leave all of a pair's copies at one destination if the name of one of them is taken."""
    left = {copy.attempt for copy in copies if copy.delivery.state == "left"}
    for copy in copies:
        is_open = copy.delivery.role == "output" and copy.delivery.state == "staging"
        if is_open and copy.attempt in left:
            copy.delivery.leave()
