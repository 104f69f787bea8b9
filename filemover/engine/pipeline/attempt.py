"""One attempt at one transfer: its source's content, its deliveries and its failures."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from filemover.core.delivery import Delivery, DeliveryKey
from filemover.core.records import Member
from filemover.core.transfer import Transfer
from filemover.engine.content import SourceContent
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.checkpoints import LARGE
from filemover.engine.pipeline.download import Download
from filemover.engine.pipeline.spool import write_item
from filemover.engine.progress import READING, watched
from filemover.errors import MoverError, NameTaken, as_mover_error
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.journal.parents import Parents
from filemover.model import Chunks, Entry, Item
from filemover.rules.location import LOCAL
from filemover.system.spool_space import SpoolFull
from filemover.system.streams import read_file
from filemover.text import names
from filemover.text.templates import Values

T = TypeVar("T")


class Failure(NamedTuple):
    step: str
    target: str | None
    """The id of the target that failed, or None if the error stops the file at every target."""
    error: MoverError


class Attempt:
    """A transfer while a batch works on it. The rule's steps get it as their `Context`."""

    member: Member | None = None
    """Set if the file is in a bundle, travels with another file, or waits to."""
    parent: Transfer | None = None
    """The transfer whose outcome the file shares, as it was when the attempt began."""

    companion_times: Mapping[str, float] = {}
    """The modification time of each companion, by the `member` with which its outputs begin."""

    def __init__(self, batch: Batch, transfer: Transfer) -> None:
        self.batch = batch
        self.context = context = batch.context
        self.transfer = transfer
        self.first_stamp = transfer.stamp
        self.failures: list[Failure] = []
        self.deliveries: dict[DeliveryKey, Delivery] = {}
        self.resumables: dict[DeliveryKey, Delivery] = {}
        """Broken uploads and downloads to resume. They do not count as work on the file."""
        pool = context.engine.pools.get(transfer.connection) or context.engine.pools[LOCAL]
        self.content = SourceContent(context, pool, transfer.entry, transfer.md5)
        self.sidecars: list[Entry] = []
        """The marker and checksum files that came with the source."""
        self.has_download = False
        """True while `only_copy` holds a download of the source."""
        self.output_names: dict[str, dict[str, str]] = {}
        """The `member` that is to get each name, by connection and then by path."""
        self._values: Values | None = None

    @property
    def about(self) -> dict[str, object]:
        """The fields that name this transfer in the job log."""
        return {"id": self.transfer.id, "file": self.transfer.path}

    @property
    def awaits_parent(self) -> bool:
        """True if the file's outcome depends on that of its parent, which is still open."""
        return self.parent is not None and not (self.parent.outcome or self.transfer.outcome)

    @property
    def is_companion(self) -> bool:
        """True if the file goes only `with` another."""
        context, transfer = self.context, self.transfer
        if not context.rule.companions or transfer.resend_of:
            return False
        return context.selection.is_companion(transfer.path)

    @property
    def is_exposed(self) -> bool:
        """True if an output may have reached a destination or a command."""
        has_begun = any(it.role == "output" and it.has_begun for it in self.deliveries.values())
        return has_begun or bool(self.context.journal.commands.of(self.transfer.id, "after"))

    def doing(self, step: str, target: str | None = None) -> "Guard":
        """Return a `with` block that turns an error into a failure of this attempt."""
        return Guard((self,), step, target)

    def may_go_to(self, target: str | None) -> bool:
        """Return True unless a failure has stopped the file at this target, or at all targets."""
        return not self.failures or all(it.target not in (None, target) for it in self.failures)

    @property
    def item(self) -> Item:
        """The source, as an item for the steps."""
        content = self.content
        if (content.size or 0) >= LARGE and not content.watch:
            journal = self.context.journal
            content.watch = partial(watched, journal, self.transfer, READING, content.size)
            if Download.can_use(content):
                content.resumer = Download(
                    self.batch, self.transfer, content, self.resumables, self.keep_download
                )
        return Item(names.confined(self.transfer.path), content.open, content.size)

    def keep_download(self, path: Path) -> None:
        """Keep a whole download of the source, if its server may never serve the file again."""
        if only_copy.may_be_served_once(self.content.pool):
            only_copy.keep(self.context, self.transfer, path)
            self.has_download = True
            if self.context.serves_once is None:
                # Otherwise the next file of this name would be used up by a mere comparison.
                only_copy.learn_if_served_once(self.batch, self.transfer, self.content)

    def become_version_of(self, member: Member) -> None:
        """Stand for the version that a parent has read, if it has read any."""
        transfer = self.transfer
        if member.md5:
            transfer.note_read_by_parent(member.stamp, member.size, member.md5)
        if member.md5 and self.content.md5 != transfer.md5:
            self.content = SourceContent(
                self.context, self.content.pool, transfer.entry, transfer.md5
            )

    def mtime_of(self, member: str) -> float:
        """Return the modification time of the file that an output was made from."""
        own = (time for part, time in self.companion_times.items() if member.startswith(part))
        return next(own, self.transfer.mtime)

    def stat_source(self) -> Entry | None:
        """Return the source's present entry, or None if no file has its name."""
        transfer = self.transfer
        with suppress(NameTaken):
            return self.context.pool(transfer.connection).stat(transfer.source, transfer.key)
        return None

    def is_source(self, item: Item) -> bool:
        return item.open == self.content.open

    def fetch(self) -> None:
        """Bring a remote source into the spool, so that it is downloaded only once."""
        if not self.content.pool.is_local:
            self.spool(self.item)

    def fetch_if_small(self) -> None:
        """Fetch a small source before a mere comparison, as some servers serve a file only once."""
        if (self.content.size or 0) <= only_copy.CHEAP_TO_SPOOL or self.context.serves_once:
            self.fetch()

    def fetch_if_only_copy(self) -> None:
        """Fetch a source that could be streamed, in case its server removes it once it is read."""
        may_stream = self.context.serves_once is False and (self.content.size or 0) >= LARGE
        if only_copy.may_be_served_once(self.content.pool) and not may_stream:
            with suppress(SpoolFull):  # SpoolFull comes before anything is read.
                self.fetch_if_small()

    def via_spool(self, item: Item) -> Item:
        """Wrap an item so that its content is made only once, however often it is opened."""

        def open_spooled() -> Chunks:
            yield from read_file(self.spool(item))

        return item._replace(open=open_spooled)

    def spool(self, item: Item) -> Path:
        """Return the path of a spooled copy of the item, and make that copy if needed."""
        if not (self.is_source(item) or self.transfer.outcome):
            self.fetch_if_only_copy()  # Making the item reads the source.
        path = self.batch.spool.copy_of(item, self._write, self.transfer.id)
        if self.is_source(item):
            self.content.spooled = path
        return path

    def _write(self, path: Path, item: Item) -> None:
        content, is_source = self.content, self.is_source(item)
        if isinstance(content.resumer, Download):
            write = partial(content.resumer.write, path, item, is_source=is_source)
        else:
            write = partial(write_item, path, item)
        if is_source and only_copy.may_be_served_once(content.pool):
            only_copy.download(self.batch, self.transfer, content, path, write)
            self.has_download = True
        else:
            write()

    def values(self, item: Item) -> Values:
        self._values = self._values or self.context.values_of(self.transfer, self.parent)
        now, _, source_path, mtime, known = self._values
        return Values(now, item.path, source_path, mtime, known)

    def forget_values(self) -> None:
        """Work the values out again, since the transfer has a new name, time or number."""
        self._values = None

    def scratch(self) -> Path:
        return self.batch.spool.scratch()

    def hold(self, resource: AbstractContextManager[T]) -> T:
        return self.batch.resources.enter_context(resource)

    def log_output(self, program: str, line: str) -> None:
        self.context.log.info("output", id=self.transfer.id, program=program, line=line)


def start_attempts(batch: Batch, transfers: list[Transfer]) -> list[Attempt]:
    """Return an attempt for each transfer, with the deliveries that earlier attempts have left."""
    context = batch.context
    replaces = any(each.options.if_exists == "replace" for each in context.destinations)
    if replaces or context.oldest_first or context.rule.duplicates != "deliver":
        transfers = sorted(transfers, key=lambda it: it.arrival)  # The newest file must go last.
    attempts = {transfer.id: Attempt(batch, transfer) for transfer in transfers}
    tried = [each.id for each in transfers if each.attempts > 1]
    # Between two reads, a parent could leave a member out and be delivered without it.
    with batch.lazy_commit() if tried and context.has_groups else nullcontext():
        load_membership(context.journal, [attempts[each] for each in tried])
    for delivery in context.journal.deliveries.of(tried):
        attempt = attempts[delivery.transfer]
        is_resumable = delivery.progress and delivery.state == "staging"
        (attempt.resumables if is_resumable else attempt.deliveries)[delivery.key] = delivery
    return list(attempts.values())


def load_membership(journal: Journal, attempts: list[Attempt]) -> None:
    members = journal.members.of([each.transfer.id for each in attempts])
    parents = Parents(journal.database).followed_by(members.values())
    for attempt in attempts if members else ():
        number = attempt.transfer.id
        attempt.member, attempt.parent = members.get(number), parents.get(number)


class Guard:
    """Turns an error in a `with` block into a failure of some attempts, and lets the rest go on."""

    __slots__ = ("_attempts", "_step", "_target")

    def __init__(self, attempts: Sequence[Attempt], step: str, target: str | None = None) -> None:
        self._attempts = attempts
        self._step = step
        self._target = target

    def __enter__(self) -> None:
        return

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if error is None or not isinstance(error, Exception) or isinstance(error, JournalError):
            return False
        known = as_mover_error(error).with_traceback(None)
        for attempt in self._attempts:
            attempt.failures.append(Failure(known.step or self._step, self._target, known))
        return True
