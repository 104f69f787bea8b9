"""One try at advancing one transfer, and the batch that it travels in."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from filemover.core.records import Claim, Delivery, Role, Transfer
from filemover.engine.content import SourceContent
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.checksums import Checksums
from filemover.engine.pipeline.resume.checkpoints import LARGE
from filemover.engine.pipeline.resume.download import Download
from filemover.engine.pipeline.spool import Spool
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, as_mover_error
from filemover.journal.database import JournalError
from filemover.model import Chunks, Entry, Item
from filemover.rules.location import LOCAL
from filemover.system.spool_space import SpoolFull
from filemover.system.streams import read_file, write_file
from filemover.text import names
from filemover.text.templates import Values

T = TypeVar("T")


class Failure(NamedTuple):
    step: str
    destination: str | None
    """Set if it stops the file only at that destination."""
    error: MoverError


@dataclass
class Sidecar:
    """A marker or checksum file that a batch has read."""

    content: SourceContent
    checksums: Checksums | None = None
    kept_at: set[str] = field(default_factory=set)
    """The targets to which one of the batch's files takes it along."""


class Batch:
    """Transfers of one rule that share their syncs and commits."""

    def __init__(self, context: RuleContext, claim: Claim) -> None:
        self.context = context
        self.token = claim.token
        self.started = time.monotonic()
        self.resources = ExitStack()
        self._numbers = count()
        self.spool = Spool(context.journal.spool / claim.token)
        self.resources.callback(self.spool.remove)
        self.names: list[tuple[str, str]] = []
        self.resources.callback(self._free_names)
        self.sidecars: dict[tuple[str, str], Sidecar] = {}
        """By path and stamp, so that one that many files share is read once."""
        transfers = claim.transfers
        if any(each.options.if_exists == "replace" for each in context.destinations):
            transfers = sorted(transfers, key=attrgetter("arrival"))  # The newest must go last.
        self.attempts = [Attempt(self, transfer) for transfer in transfers]
        by_id = {attempt.transfer.id: attempt for attempt in self.attempts}
        earlier = [transfer.id for transfer in claim.transfers if transfer.attempts > 1]
        for delivery in context.journal.deliveries.of(earlier):
            attempt = by_id[delivery.transfer]
            is_kept = delivery.progress and delivery.state == "staging"
            (attempt.kept if is_kept else attempt.deliveries)[delivery.key] = delivery

    @cached_property
    def listed_too_late(self) -> set[int]:
        """The transfers that a scan made of files which filemover was just removing."""
        transfers = [attempt.transfer for attempt in self.attempts]
        return self.context.journal.transfers.already_removed(self.context.id, transfers)

    def _free_names(self) -> None:
        for name in self.names:
            del self.context.names_in_use[name]

    def new_token(self) -> str:
        return f"{self.token}-{next(self._numbers)}"

    def commit(self, *, durable: bool = True) -> AbstractContextManager[None]:
        return self.context.journal.commit(self.token, durable=durable)

    def save(self, deliveries: Sequence[Delivery], *, durable: bool = True) -> None:
        """Commit these, along with all that has been learnt about the sources' content."""
        if not deliveries:
            return
        with self.commit(durable=durable):
            self.context.journal.deliveries.save(deliveries)
            self.save_content()

    def save_content(self) -> None:
        learnt = [
            it.transfer
            for it in self.attempts
            if it.content.md5 != it.transfer.md5 and it.take_md5()
        ]
        self.context.journal.transfers.save(learnt)


class Attempt:
    """Also the `Context` that the transfer's steps are given."""

    def __init__(self, batch: Batch, transfer: Transfer) -> None:
        self.batch = batch
        self.context = context = batch.context
        self.transfer = transfer
        self.failures: list[Failure] = []
        self.deliveries: dict[tuple[str, str, Role], Delivery] = {}
        self.kept: dict[tuple[str, str, Role], Delivery] = {}
        """Partial copies to go on from. They do not count as something done with the file."""
        self.outputs: list[Item] = []
        self.sidecars: list[Entry] = []
        """The marker and checksum files that came with the source."""
        self.successor: Entry | None = None
        """The new version that has taken the file's place."""
        self.has_read_successor = False
        self.inherited_at: float | None = None
        """When another rule finished the work that this transfer has taken over."""
        self.has_download = False
        """It has made a copy of its source that may be the only one."""
        self.wake_at: float | None = None
        """If the file was not ready, when to look again. Otherwise the next scan does."""
        self.forgotten = False
        """Nothing was ever done with it, and it is gone, so it leaves no trace."""
        self.is_empty = False
        self.has_removed_source = False
        self.is_set_aside = False
        """An earlier attempt has begun to remove the source."""
        self.first_stamp = transfer.stamp
        self.kept_for = ("", "")
        """If the source has to stay for now, the step that says for what, and the cause."""
        pool = context.engine.pools.get(transfer.connection) or context.engine.pools[LOCAL]
        self.content = SourceContent(context, pool, transfer.entry, transfer.md5)
        self._values: Values | None = None

    def doing(self, step: str, destination: str | None = None) -> "Guard":
        """A block whose failure is this attempt's alone."""
        return Guard((self,), step, destination)

    def may_go_to(self, destination: str | None) -> bool:
        return not self.failures or all(
            failure.destination not in (None, destination) for failure in self.failures
        )

    def take_md5(self) -> bool:
        """Move a newly learnt MD5 into the transfer, and say whether there was one."""
        if self.transfer.md5 or not self.content.md5:
            return False
        self.transfer.size, self.transfer.md5 = self.content.size, self.content.md5
        self.transfer.samples = self.content.samples
        return True

    @property
    def item(self) -> Item:
        """The file as it arrived."""
        content = self.content
        if (content.size or 0) >= LARGE and not content.assembly and Download.suits(content):
            content.assembly = Download(self)
        return Item(names.confined(self.transfer.path), content.open, content.size)

    def is_source(self, item: Item) -> bool:
        return item.open == self.content.open

    def fetch(self) -> None:
        """Bring a remote source into the spool, so that it is read from afar only once."""
        if not self.content.pool.is_local:
            self.spool(self.item)

    def fetch_if_small(self) -> None:
        """Before a read that may not end in a delivery: some servers serve a file only once."""
        if (self.content.size or 0) <= only_copy.CHEAP_TO_SPOOL or self.context.serves_once:
            self.fetch()

    def fetch_if_only_copy(self) -> None:
        """Before a read that could stream, unless the server is known to keep its files."""
        size = self.content.size or 0
        is_kept = self.context.serves_once is False and size >= LARGE
        if only_copy.may_be_served_once(self.content.pool) and not is_kept:
            with suppress(SpoolFull):  # That is raised before anything is read.
                self.fetch_if_small()

    def via_spool(self, item: Item) -> Item:
        """`item`, but made only once however often it is opened."""

        def open_spooled() -> Chunks:
            yield from read_file(self.spool(item))

        return item._replace(open=open_spooled)

    def values(self, item: Item) -> Values:
        if self._values is None:
            transfer, rule = self.transfer, self.context.rule
            now = datetime.fromtimestamp(transfer.taken_at or time.time(), self.context.zone)
            extra = {"rule": self.context.name, **rule.groups(transfer.path)}
            self._values = Values(now, "", transfer.path, transfer.mtime, extra)
        now, _, source_path, mtime, known = self._values
        return Values(now, item.path, source_path, mtime, known)

    def spool(self, item: Item) -> Path:
        if not (self.is_source(item) or self.transfer.outcome):
            self.fetch_if_only_copy()  # Making the item reads the source.
        path = self.batch.spool.copy_of(item, self._write, self.transfer.id)
        if self.is_source(item):
            self.content.spooled = path
        return path

    def _write(self, path: Path, item: Item) -> None:
        if self.is_source(item) and only_copy.may_be_served_once(self.content.pool):
            only_copy.download(self, path, partial(self._write_any, path, item))
        else:
            self._write_any(path, item)

    def _write_any(self, path: Path, item: Item) -> None:
        if isinstance(download := self.content.assembly, Download):
            download.write(path, item)
        else:
            write_file(path, item.open(), item.size)

    def save(self, *, durable: bool = True) -> None:
        """Commit the transfer as it is now, ahead of the batch's end."""
        self.take_md5()
        with self.batch.commit(durable=durable):
            self.context.journal.transfers.save([self.transfer])

    def scratch(self) -> Path:
        return self.batch.spool.scratch()

    def hold(self, resource: AbstractContextManager[T]) -> T:
        return self.batch.resources.enter_context(resource)

    def log_output(self, program: str, line: str) -> None:
        self.context.log.info("output", id=self.transfer.id, program=program, line=line)


class Guard:
    """Turns an error in a `with` block into a failure of some attempts, and lets the rest go on."""

    __slots__ = ("_attempts", "_destination", "_step")

    def __init__(
        self, attempts: Sequence[Attempt], step: str, destination: str | None = None
    ) -> None:
        self._attempts = attempts
        self._step = step
        self._destination = destination

    def __enter__(self) -> None:
        return

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if error is None or not isinstance(error, Exception) or isinstance(error, JournalError):
            return False
        known = as_mover_error(error).with_traceback(None)
        for attempt in self._attempts:
            attempt.failures.append(Failure(known.step or self._step, self._destination, known))
        return True
