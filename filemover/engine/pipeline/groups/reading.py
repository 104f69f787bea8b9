"""Lets a parent read its members' files, and give up those that it cannot read."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import chain, pairwise

from filemover.backends.local.read_ahead import Contents, ReadAhead
from filemover.core.transfer import Transfer
from filemover.engine.content import SourceContent
from filemover.engine.originals import find_copy
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.prepare.deselected import is_deselected
from filemover.engine.pipeline.prepare.rescue import recover_download
from filemover.engine.pipeline.spool import write_item
from filemover.engine.rule_context import RuleContext
from filemover.errors import (
    LoginRefused,
    MoverError,
    NotReady,
    Stopping,
    TryLater,
    Unreachable,
    os_errors,
)
from filemover.journal.parents import Parents
from filemover.model import Chunks, Entry, Item
from filemover.rules.location import LOCAL
from filemover.system.spool_space import SpoolFull
from filemover.system.tuning import has_spare_core
from filemover.text import names

# Starting a process pays from about this many members on.
_READ_AHEAD_FROM = 10_000


def open_member(
    batch: Batch, transfer: Transfer, md5: str | None, parent: Transfer, *, is_owed: bool = False
) -> tuple[Attempt, Item]:
    """Return a member's file, and an attempt for its steps. That attempt is never finalised.

    If the parent has read the file before, `md5` is that of the content which it must still have.
    A file that `is_owed` is opened even if the rule no longer takes it.
    """
    attempt = Attempt(batch, transfer)
    attempt.parent = parent
    if parent.resend_of:
        connection, entry = find_copy(batch.context, transfer)
        attempt.content = SourceContent(batch.context, batch.context.pool(connection), entry, None)
    elif transfer.outcome or transfer.accepted or (is_deselected(attempt) and not is_owed):
        raise NotReady(f"{transfer.path} is no longer to be delivered")
    elif md5 and (rewritten := _rewritten(attempt, parent)):
        attempt.content = SourceContent(batch.context, attempt.content.pool, rewritten, None)
    elif not attempt.content.pool.is_local:
        recover_download(attempt)
        if transfer.origin == "rescued":
            batch.commits.commit_only_copy(transfer)
    content = attempt.content
    content.md5 = md5 or content.md5
    item = Item(names.confined(transfer.path), content.open, content.size)
    if parent.resend_of and not content.pool.is_local:
        content.spooled = batch.spool.copy_of(item, write_item)
    elif not content.pool.is_local:
        attempt.spool(item)
    return attempt, item


def _rewritten(member: Attempt, parent: Transfer) -> Entry | None:
    """Return the file that has replaced a member, if it may hold what has gone out already."""
    transfer, parents = member.transfer, Parents(member.context.journal.database)
    is_replaced = transfer.origin == "file" and transfer.source_state == "replaced"
    entry = member.stat_source() if is_replaced and parents.is_exposed(parent.id) else None
    return entry if entry and entry.size == transfer.size else None


def pages_of(
    context: RuleContext, ids: Sequence[int]
) -> Generator[tuple[list[Transfer], Contents], None, None]:
    """Yield these members a page at a time, with any files that have been read ahead for them."""
    pages = context.journal.transfers.pages_in_order(ids)
    if len(ids) < _READ_AHEAD_FROM or not context.source.is_local or not has_spare_core():
        yield from ((page, {}) for page in pages)
        return
    with os_errors("start a second process"), closing(ReadAhead()) as reader:
        contents: Contents = {}
        for page, following in pairwise(chain(pages, [[]])):
            reader.request(it.entry for it in following if it.connection == LOCAL)
            yield page, contents
            contents = reader.collect()


def version_read(attempt: Attempt) -> tuple[str, int | None, str | None, int]:
    """Return what `Members.note_read` needs of a member that has been read to its end."""
    content = attempt.content
    return content.entry.stamp, content.size, content.md5, attempt.transfer.id


def concerns_only_the_member(error: MoverError, parent: Attempt) -> bool:
    """Return False if the parent should fail and be tried again with all its members."""
    if isinstance(error, Unreachable | LoginRefused | Stopping | SpoolFull):
        return False
    has_retries = parent.transfer.failures < parent.context.rule.retries
    return not (isinstance(error, TryLater) and has_retries)


def leave_out(batch: Batch, transfers: Sequence[int]) -> None:
    """Give members back to their own attempts, which find and report what is wrong with them."""
    journal, now = batch.context.journal, time.time()
    with batch.lazy_commit():
        journal.members.remove(transfers)
        journal.transfers.wake(transfers, now)


def unreadable(error: MoverError) -> Chunks:
    """Raise when read. Outputs that have been delivered need no content, and so do not fail."""
    raise error
    yield
