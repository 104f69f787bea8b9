"""Finds the original bytes of a finished transfer, for `resend`."""

import time
from contextlib import suppress
from itertools import chain

from filemover.core.transfer import Transfer
from filemover.engine.companion_names import companion_paths
from filemover.engine.rule_context import RuleContext
from filemover.errors import NameTaken, NeedsOperator, NotFound
from filemover.model import Entry
from filemover.text import names


def find_original(context: RuleContext, transfer: Transfer) -> tuple[str, Entry]:
    """Return the connection and file that still hold the version: the archive's, or the source.

    A bundle or manifest has no file, and is made again.
    """
    journal = context.journal
    first = journal.transfers.original(transfer)
    unarchived = journal.members.unarchived_ids_of(first.id) if first else ()
    for member in journal.transfers.in_order(unarchived):
        if not (member.is_latest or member.resend_of):
            raise _gone(member.path)
    if first and first.origin == "bundle" and first.accepted and not first.md5:
        raise NeedsOperator(
            f"{first.path} was delivered by hand before filemover had made it",
            "copy its files by hand from the archive or the source",
        )
    if transfer.is_generated and first:
        if first.outcome != "delivered":
            raise NeedsOperator(
                f"{first.path} was never delivered everywhere ({first.outcome})",
                f"to try it again: filemover retry {first.id}",
            )
        return "", Entry(transfer.key, transfer.path, transfer.size, transfer.mtime, "")
    return find_copy(context, transfer)


def is_for_other_places(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if a resend would give a new destination a file that no scan would give it."""
    journal = context.journal
    first = journal.transfers.original(transfer) or transfer
    served = {each.target for each in journal.deliveries.of([first.id]) if each.may_have_arrived}
    targets = ({it.id, *context.equivalents[it.id]} for it in context.destinations)
    if first.origin == "manifest" or not any(map(served.isdisjoint, targets)):
        return False
    files = chain([first], journal.transfers.in_order(journal.members.ids_of(first.id)))
    return not all(_is_still_found(context, each) for each in files if each.has_source)


def _is_still_found(context: RuleContext, file: Transfer) -> bool:
    source = present_source(context, file)
    return source is not None and context.selection.relative(source) == file.path


def present_source(context: RuleContext, transfer: Transfer) -> str | None:
    """Return the whole path under which the rule takes the file, or a rescued file's original."""
    connection, original = transfer.connection, transfer.source
    if transfer.origin == "rescued":
        connection, _, original = transfer.rescued_from.partition(":")
        # The journal has that path as printable text, and only `path` has the exact name.
        original = names.join(names.split(original)[0], names.split(transfer.path)[1])
    elif context.takes(transfer):
        return original
    for shared in context.shared_sources():
        path = shared.our_path(original) if shared.record.connection == connection else None
        if path and context.selection.could_take(path):
            return path
    return None


def require_fit_for_next_bundle(context: RuleContext, transfer: Transfer, to: str) -> None:
    """Raise for a resend that needs more than a place in the rule's next bundle."""
    rule = context.rule
    flaw = (
        (to and "goes to all destinations")
        or (rule.companions and "would hold only one file of a pair")
        or (rule.after and "would give it to the after command again")
    )
    if rule.bundle and not transfer.is_generated and flaw:
        raise NeedsOperator(
            f"{transfer.path} has no bundle in this rule's history, and a new bundle {flaw}",
            "copy it by hand from the archive or the source",
        )


def require_whole_pair(context: RuleContext, transfer: Transfer) -> None:
    """Raise for a resend of a companion, or of a lead that has never had its companions."""
    first = context.journal.transfers.original(transfer) or transfer
    if not (context.rule.companions and first.has_source):
        return
    # A delivered pair was whole, even if `with` has named more files since.
    needed = 1 if first.outcome == "delivered" else len(companion_paths(context.rule, first))
    if len(context.journal.members.ids_of(first.id)) < needed:
        raise NeedsOperator(
            f"{transfer.path} would go alone, as this rule's history has no pair with it",
            "copy it by hand from the archive or the source",
        )


def require_checked(context: RuleContext, transfer: Transfer) -> None:
    """Raise for a resend of a file that `before`, a marker or a checksum may have kept back."""
    rule, journal = context.rule, context.journal
    if not ((rule.before or rule.sidecars) and transfer.has_source):
        return
    outputs = (each for each in journal.deliveries.of([transfer.id]) if each.role == "output")
    if any(each.has_begun for each in outputs):
        return
    if transfer.outcome in ("skipped", "quarantined", "vanished"):
        is_skipped = transfer.outcome == "skipped"
        raise NeedsOperator(
            f"{transfer.path} was never delivered, and resend makes none of the rule's checks",
            f"filemover retry {transfer.id}" if is_skipped else "put it back into the source",
        )
    if transfer.accepted and not _has_passed_checks(context, transfer):
        raise NeedsOperator(
            f"{transfer.path} was delivered by hand, and has never passed the rule's checks",
            "copy it by hand from the archive or the source",
        )


def _has_passed_checks(context: RuleContext, transfer: Transfer) -> bool:
    rule = context.rule
    if rule.before and not any(context.journal.commands.of(transfer.id, "before").values()):
        return False
    is_verified = transfer.readiness == "verified" or not rule.verify_against
    return is_verified and bool(transfer.readiness or not rule.wait_for)


def find_copy(context: RuleContext, transfer: Transfer) -> tuple[str, Entry]:
    """Return the archive's copy of a transfer's file, or else the source."""
    places: list[tuple[str, str, str | None]] = [
        (each.connection, each.path, None)
        for each in context.journal.deliveries.of([transfer.id])
        if (each.role, each.member, each.state) == ("archive", "", "delivered")
    ]
    if transfer.is_latest or transfer.origin == "resend":
        places.append((transfer.connection, transfer.source, transfer.key))
    for connection, path, key in places:
        is_elsewhere = not context.is_here and context.journal.host.owns(connection, path)
        if is_elsewhere or context.restrictions.on_connection(connection, time.time()):
            # Without a stamp, the worker compares the content before it sends anything.
            return connection, Entry(key or path, path, transfer.size, transfer.mtime, "")
        with context.pool(connection).source() as source, suppress(NameTaken):
            entry = source.stat(path, key)
            # Of a file that was never read, no MD5 would show that this is another version.
            may_be_another = entry and key and not transfer.md5 and transfer.differs(entry)
            if entry and entry.size in (None, transfer.size) and not may_be_another:
                return connection, entry
    raise _gone(transfer.path)


def _gone(path: str) -> NotFound:
    return NotFound(
        f"{path} is neither in the archive nor in the source any more",
        "have it sent again; archive: true keeps a copy of each file",
    )
