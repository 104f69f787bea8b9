"""Plans the `checksum` and `marker` files that are written after an output."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from filemover.core.delivery import Delivery, Role
from filemover.engine.hashing import HashingReader
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.checksums import algorithm_of, checksum_line, hex_digest
from filemover.engine.pipeline.deliver.copies import PlannedOutput
from filemover.engine.targets import Target
from filemover.errors import NeedsOperator
from filemover.model import CHUNK_SIZE, Item
from filemover.system.streams import blocks
from filemover.text import names
from filemover.text.templates import Template


class OutputSidecars:
    """The checksum files, or the markers, of one batch at one target."""

    def __init__(self, target: Target, role: Role, template: Template) -> None:
        self._target = target
        self._role = role
        self._template = template
        self._paths: set[str] = set()

    def of(self, attempt: Attempt) -> Iterator[PlannedOutput]:
        here = (self._target.id, "output")
        outputs = [it for it in list(attempt.deliveries.values()) if (it.target, it.role) == here]
        # A marker must not announce a zip of which a member is missing.
        withheld = {self._path(attempt, it) for it in outputs if it.state == "left"}
        for output in outputs:
            if not self._follows(attempt, output):
                continue
            text = self._checksum(attempt, output) if self._role == "checksum" else b""
            if text is None:
                continue
            path = self._path(attempt, output)
            if self._role == "checksum" or (
                path not in withheld and self._needs_marker(attempt, output, path)
            ):
                self._paths.add(path)
                yield PlannedOutput(_item(output, text), path, self._role)

    def _path(self, attempt: Attempt, output: Delivery) -> str:
        name = self._template.render(attempt.values(_item(output, b"")))
        return names.join(names.split(output.path)[0], names.confined(name))

    def _needs_marker(self, attempt: Attempt, output: Delivery, path: str) -> bool:
        """Return False if the output has had its marker, or shares one with another output."""
        own = attempt.deliveries.get((output.target, output.member, "marker"))
        if path in self._paths or (own and own.is_finished):
            return False
        if own or attempt.transfer.attempts == 1 or self._template.uses("name"):
            return True
        last = attempt.context.journal.deliveries.last_at(output.connection, path, output)
        marked_at = last.delivered_at if last and last.role == "marker" else None
        return not (marked_at and (output.delivered_at or 0) <= marked_at <= time.time())

    def _checksum(self, attempt: Attempt, output: Delivery) -> bytes | None:
        """Return the checksum file's content, or None if none is to be written."""
        earlier = attempt.deliveries.get((self._target.id, output.member, "checksum"))
        if earlier and earlier.is_finished:
            return None
        try:
            digest = _digest_of(attempt, output, algorithm_of(self._template))
        except NeedsOperator:
            if attempt.transfer.accepted:
                return None
            raise
        return checksum_line(digest, names.split(output.path)[1])

    def _follows(self, attempt: Attempt, output: Delivery) -> bool:
        if output.state != "delivered":
            return False
        if attempt.transfer.attempts == 1 and not attempt.transfer.outcome:
            return True
        # A late sidecar must not describe a later file's copy.
        last = attempt.context.journal.deliveries.last_at(output.connection, output.path, output)
        if not attempt.transfer.outcome:
            return not last or last.transfer <= output.transfer or last.md5 == output.md5
        # The source is gone, so no sidecar may announce missing members either.
        is_its_own = self._template.uses("name") or not output.member
        return is_its_own and last is not None and last.transfer == output.transfer


def _item(output: Delivery, text: bytes) -> Item:
    name = names.split(output.path)[1]
    return Item(name, partial(blocks, [text], CHUNK_SIZE), len(text), output.member)


def _digest_of(attempt: Attempt, output: Delivery, algorithm: str) -> str:
    if algorithm == "md5" and output.md5:
        return output.md5
    if digest := output.measures.get(algorithm):
        return digest
    # When the output was delivered, the rule asked for another hash or for none.
    with suppress(NeedsOperator), attempt.context.pool(output.connection).source() as source:
        if entry := source.stat(output.path):
            digest = hex_digest((reader := HashingReader()).read(source.read(entry)), algorithm)
            if reader.md5 == output.md5:
                return digest
    if output.md5 and output.md5 == attempt.transfer.md5 and not attempt.transfer.outcome:
        return hex_digest(attempt.content.open(), algorithm)
    raise NeedsOperator(
        f"the {algorithm.upper()} of {output.path} is not known",
        "write its checksum file by hand, and run filemover skip --delivered "
        f"{attempt.transfer.id}",
    )
