"""A delivery while an attempt works on it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from filemover.backends.base import Upload
from filemover.core.delivery import Delivery, Role
from filemover.engine import progress
from filemover.engine.pipeline.attempt import Attempt, Guard
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.measuring import noting_measures
from filemover.engine.targets import Target
from filemover.model import Chunks, Item
from filemover.rules.location import format_location
from filemover.text import names


class PlannedOutput(NamedTuple):
    """An item, and the path that it should get at a target."""

    item: Item
    path: str
    role: Role


class Copy:
    """Joins a delivery's row in the journal to its attempt and to the upload that a store sees."""

    __slots__ = ("attempt", "delivery", "may_be_unopened", "pool", "upload")

    def __init__(self, attempt: Attempt, delivery: Delivery) -> None:
        self.attempt = attempt
        self.delivery = delivery
        self.may_be_unopened = False
        """True if a write in place failed, perhaps before it touched the file to be replaced."""
        self.pool = attempt.context.pool(delivery.connection)
        self.upload = upload = upload_of(delivery)
        upload.scratch = attempt.batch.scratch
        if not self.pool.is_local:  # The local disk has no ids for uploads.
            upload.remember = HandleCommit(attempt.batch, delivery)
        target = attempt.context.targets.get(delivery.target)
        if target and (target.options.preserve_mtime or target.role == "archive"):
            upload.mtime = _source_time(attempt, delivery)

    def doing(self, step: str) -> Guard:
        return Guard((self.attempt,), step, self.delivery.target)

    @property
    def may_go(self) -> bool:
        """True unless a failure has stopped the attempt at this copy's target."""
        return self.attempt.may_go_to(self.delivery.target)

    @property
    def target(self) -> Target | None:
        """The delivery's target, or None if an edit has taken it out of the rule."""
        return self.attempt.context.targets.get(self.delivery.target)

    @property
    def resends_in_doubt(self) -> bool:
        return self.target is not None and self.target.options.if_in_doubt == "resend"

    def note_sent(self, size: int | None, md5: str | None) -> None:
        """Record what the store has been given, and its own id for that."""
        self.delivery.note_content(size, md5)
        self.delivery.note_handle(self.upload.handle)

    def digested(self, chunks: Chunks) -> Chunks:
        """Pass the content on, noting what its checksum file and manifest need."""
        return (
            noting_measures(chunks, self.delivery, self.target.options) if self.target else chunks
        )

    def watched(self, chunks: Chunks) -> Chunks:
        """Pass the content on, reporting how much of a large file has been sent."""
        journal, transfer = self.attempt.context.journal, self.attempt.transfer
        return progress.watched(journal, transfer, f"sending to {self}", self.upload.size, chunks)

    def __str__(self) -> str:
        return format_location(self.delivery.connection, self.delivery.path)


class PlannedCopy(Copy):
    """A copy that has yet to be staged, with its content."""

    __slots__ = ("item",)
    item: Item


def _source_time(attempt: Attempt, delivery: Delivery) -> float | None:
    """Return the time of the file that a copy is made from, if there is one and it is known."""
    if delivery.is_sidecar:
        return None  # A marker's time tells a consumer when the file was complete.
    mtime = attempt.mtime_of(delivery.member)
    for sidecar in attempt.sidecars if delivery.role == "archive" else ():
        if delivery.member == names.split(sidecar.path)[1]:
            mtime = sidecar.mtime
    return mtime if mtime > 0 else None


def upload_of(delivery: Delivery) -> Upload:
    upload = Upload(delivery.path, delivery.token)
    upload.handle, upload.in_place = delivery.handle, bool(delivery.in_place)
    upload.replace, upload.staging = bool(delivery.replaces), delivery.staging
    return upload


@dataclass(slots=True)
class HandleCommit:
    """Records the store's id for an upload, so that the upload can be found after a crash."""

    batch: Batch
    delivery: Delivery

    def __call__(self, upload: Upload) -> None:
        self.delivery.note_handle(upload.handle)
        self.batch.commits.commit_hidden_names([self.delivery])


def deliveries_of(copies: Iterable[Copy]) -> list[Delivery]:
    return [copy.delivery for copy in copies]


def doing_together(copies: Sequence[Copy], step: str) -> Guard:
    """Return a `with` block whose error fails all these copies, which share a target."""
    attempts = list({copy.attempt: None for copy in copies})
    return Guard(attempts, step, copies[0].delivery.target)
