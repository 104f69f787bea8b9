"""Finds out whether another account at the same address sees a source file, or has its own.

The rules cannot tell: a share or bucket may be one folder for all accounts, or one for each.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from filemover.core.transfer import Transfer
from filemover.engine.rule_context import RuleContext
from filemover.engine.selection import Selection
from filemover.errors import MoverError, TryLater
from filemover.journal.folders import FolderRecord
from filemover.model import Entry
from filemover.text import names


def is_other_account(context: RuleContext, connection: str) -> bool:
    engine, ours = context.engine, context.selection.account
    return connection in engine.pools and engine.places.account_of(connection) != ours


def is_only_ours(context: RuleContext, entry: Entry, connection: str, their_path: str) -> bool:
    """Return True if we have this version and that account has not. Raise if it cannot be asked.

    Call it while no client is borrowed, or two rules that ask each other could deadlock.
    """
    if not is_other_account(context, connection):
        return False
    return not _sees(context, entry, connection, their_path) and _is_unchanged(context, entry)


def _sees(context: RuleContext, entry: Entry, connection: str, their_path: str) -> bool:
    theirs = _stat(context, connection, their_path, entry)
    return theirs is not None and theirs.stamp == entry.stamp


def _is_unchanged(context: RuleContext, entry: Entry) -> bool:
    """Return False if the other account would now lack the file even in a shared folder."""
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


class OtherLogins:
    """Finds the rules of a server's other users that take a batch's files.

    Each user may see a folder under another path, or be confined to a home. Only asking can tell.
    """

    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._apart: set[tuple[str, str, str]] = set()
        """The rules, each with its folder and ours, that have proved to be different folders."""

    def takers(self, entry: Entry) -> list[tuple[Selection, str]]:
        """Return the rules that take the file, or may. Call it while no client is borrowed."""
        return [
            (other, path)
            for other in self._context.selection.other_logins
            for path in _possible_paths(other.rule.source.root, entry.path)
            if other.could_take(path) and self._may_see(other, path, entry)
        ]

    def sidecar_readers(self, entry: Entry) -> Iterator[tuple[Selection, str]]:
        """Yield the rules to which the file may be a sidecar. No client may be borrowed."""
        for other in self._context.selection.other_logins:
            if other.is_sidecar(entry.path):
                paths = _possible_paths(other.rule.source.root, entry.path)
                yield from ((other, it) for it in paths if self._may_see(other, it, entry))

    @cached_property
    def sources(self) -> list[FolderRecord]:
        """Each `from` that the other users' rules have had, deleted rules included."""
        context, engine = self._context, self._context.engine
        if not (server := engine.places.server(context.source.name)):
            return []
        apart = {context.id, *(engine.rule_ids[name] for name in context.selection.deleting_rules)}
        records = (record for record, _ in engine.folder_history.sources())
        return [it for it in records if it.rule not in apart and self._may_be_on(server, it)]

    def _may_be_on(self, server: str, record: FolderRecord) -> bool:
        context, connection = self._context, record.connection
        if connection not in context.engine.pools:  # It is deleted, so it may have led anywhere.
            return context.journal.transfers.any_unfinished(record.rule)
        is_on_server = context.engine.places.server(connection) == server
        return is_on_server and is_other_account(context, connection)

    def transfers(self, entry: Entry) -> Iterator[Transfer]:
        """Yield the other users' transfers of a file with this name and stamp."""
        for record in self.sources:
            keys = _possible_paths(record.path, entry.path)
            found = self._context.journal.transfers.latest_of(record.rule, keys).values()
            wanted = record.connection, entry.stamp
            yield from (each for each in found if (each.connection, each.stamp) == wanted)

    def _may_see(self, other: Selection, path: str, entry: Entry) -> bool:
        context, journal = self._context, self._context.journal
        folders = other.name, names.split(path)[0], names.split(entry.path)[0]
        if folders in self._apart:
            return False
        pair = [names.printable(" ".join(each.root)) for each in (context.selection, other)]
        known = journal.folder_pairs.is_shared(*pair)
        try:
            is_shared = _sees(context, entry, other.rule.source.connection, path)
            if not (is_shared or _is_unchanged(context, entry)):
                return True
        except MoverError:
            # One partner's outage must not hold up the others, if they have never shared a file.
            return known is not False
        if is_shared != known and not known:
            with journal.commit(durable=False):
                journal.folder_pairs.note(*pair, is_shared=is_shared)
        if not is_shared:
            self._apart.add(folders)
        return is_shared


def _possible_paths(root: str, foreign: str) -> list[str]:
    """Return the paths within `root` that a file may have, which another user calls `foreign`."""
    parts = foreign.strip("/").split("/")
    paths = [names.join(root, "/".join(parts[start:])) for start in range(len(parts))]
    return [*paths, root] if names.split(root)[1] == parts[-1] else paths  # `from` may be a file.


def _stat(context: RuleContext, connection: str, path: str, like: Entry) -> Entry | None:
    readers = (it for it in context.siblings.values() if it.source.name == connection)
    if reader := next(readers, None):
        if reader.restrictions.on_source(time.time()):
            raise TryLater(f"the connection {connection} may not be used now")
        return reader.source.stat(path, None if like.key == like.path else like.key)
    raise TryLater(f"no rule reads from the connection {connection}")
