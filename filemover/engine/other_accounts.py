"""Finds out whether another account at the same address sees a source file, or has its own.

The rules cannot tell: a share or bucket may be one folder for all accounts, or one for each.
"""

import time
from contextlib import suppress

from filemover.core.transfer import Transfer
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, TryLater
from filemover.model import Entry


def is_other_account(context: RuleContext, connection: str) -> bool:
    pool = context.engine.pools.get(connection)
    return pool is not None and pool.connection.account_options() != context.selection.account


def is_only_ours(context: RuleContext, entry: Entry, connection: str, their_path: str) -> bool:
    """Return True if we have this version and that account has not. Raise if it cannot be asked.

    Call it while no client is borrowed, or two rules that ask each other could deadlock.
    """
    if not is_other_account(context, connection):
        return False
    theirs = _stat(context, connection, their_path, entry)
    if theirs and theirs.stamp == entry.stamp:
        return False
    # They would also lack a shared file that has just been changed or removed.
    ours = context.source.stat(entry.path, entry.key)
    return ours is not None and ours.stamp == entry.stamp


def has_found(context: RuleContext, rule: str, their_path: str, entry: Entry) -> bool:
    """Return True if the journal shows that the rule sees this version."""
    key = their_path if entry.key == entry.path else entry.key
    theirs = context.journal.transfers.latest(context.engine.rule_ids[rule], key)
    return bool(theirs and theirs.seen == entry.stamp and theirs.source_state != "removed")


def is_still_there(context: RuleContext, theirs: Transfer, removed: Entry) -> bool:
    """Return True if another rule's file has outlasted the removal of ours, as it is another."""
    if not is_other_account(context, theirs.connection):
        return False
    with suppress(MoverError):
        found = _stat(context, theirs.connection, theirs.source, theirs.entry)
        return found is not None and found.stamp in (theirs.stamp, theirs.seen)
    return theirs.stamp != removed.stamp


def _stat(context: RuleContext, connection: str, path: str, like: Entry) -> Entry | None:
    readers = (it for it in context.siblings.values() if it.source.name == connection)
    if reader := next(readers, None):
        if reader.restrictions.on_source(time.time()):
            raise TryLater(f"the connection {connection} may not be used now")
        return reader.source.stat(path, None if like.key == like.path else like.key)
    raise TryLater(f"no rule reads from the connection {connection}")
