"""A delivery in progress: its journal row, its content, and its upload."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from filemover.backends.base import Upload
from filemover.core.records import Delivery, Role
from filemover.engine.pipeline.attempt import Attempt, Guard
from filemover.engine.pipeline.checksums import with_digest
from filemover.model import Chunks, Item
from filemover.rules.location import format_location


class PlannedOutput(NamedTuple):
    """Content, and the name that it wants at a target."""

    item: Item
    path: str
    role: Role


class Copy:
    __slots__ = ("attempt", "delivery", "may_be_unopened", "pool", "upload")

    def __init__(self, attempt: Attempt, delivery: Delivery) -> None:
        self.attempt = attempt
        self.delivery = delivery
        self.may_be_unopened = False
        """A write in place has failed, perhaps before it touched the file to be replaced."""
        self.pool = attempt.context.pool(delivery.connection)
        self.upload = Upload(
            delivery.path,
            delivery.token,
            attempt.scratch,
            partial(note_handle, attempt, delivery),
            delivery.handle,
            in_place=bool(delivery.in_place),
            replace=bool(delivery.replaces),
        )

    def doing(self, step: str) -> Guard:
        return Guard((self.attempt,), step, self.delivery.destination)

    @property
    def may_go(self) -> bool:
        return self.attempt.may_go_to(self.delivery.destination)

    @property
    def resends_in_doubt(self) -> bool:
        target = self.attempt.context.targets.get(self.delivery.destination)
        return target is not None and target.options.if_in_doubt == "resend"

    def digested(self, chunks: Chunks) -> Chunks:
        """Pass the content on, noting the digest that its checksum file needs."""
        target = self.attempt.context.targets[self.delivery.destination]
        return with_digest(chunks, self.delivery, target.options.checksum)

    def __str__(self) -> str:
        return format_location(self.delivery.connection, self.delivery.path)


def note_handle(attempt: Attempt, delivery: Delivery, upload: Upload) -> None:
    delivery.handle = upload.handle
    attempt.batch.save([delivery])


def deliveries_of(copies: Iterable[Copy]) -> list[Delivery]:
    return [copy.delivery for copy in copies]


def doing_together(copies: list[Copy], step: str) -> Guard:
    """A block that fails for all these copies, which share a destination, or for none."""
    attempts = list({copy.attempt: None for copy in copies})
    return Guard(attempts, step, copies[0].delivery.destination)
