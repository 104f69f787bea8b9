"""The base of destinations that take each file in one request, such as a web API or a mailbox."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated

from filemover.backends.base import Envelope, Proof, Store, Upload
from filemover.backends.parts import Part, Spool
from filemover.errors import AmbiguousReply, NeedsOperator, NotFound
from filemover.model import Entry
from filemover.options import from_text
from filemover.text import names
from filemover.text.templates import FILE_FIELDS, Template
from filemover.text.units import format_size

_NO_LIMIT = 2**62
# A rule numbers its files only if its own keys ask for that.
_FIELDS = FILE_FIELDS - {"seq"} | {"rule"}

EnvelopeTemplate = Annotated[
    Template, from_text(lambda text, scope: scope.template_with(text, _FIELDS))
]
"""A connection's option that is filled in from each file's `Envelope`."""


class Sender(Store):
    """A store that stages a file in the spool, so a lost reply leaves nothing to tell from."""

    max_size = _NO_LIMIT

    @abstractmethod
    def send(self, upload: Upload, envelope: Envelope, content: Part) -> None:
        """Deliver the content. Raises ReplyLost if that may have happened."""

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        if (upload.size or 0) <= self.max_size:
            spool = Spool(chunks, upload)
            upload.deferred = spool.cut(self.max_size)
            if not spool.has_more:
                upload.proof = Proof("none")  # The receiver's word is all there is.
                return
        raise NeedsOperator(
            f"{upload.path} is larger than the connection's max_size, {format_size(self.max_size)}",
            "compress it with a zip step, raise max_size, or deliver it elsewhere",
        )

    def staged(self, upload: Upload) -> Entry | None:
        part = upload.deferred
        is_unsent = part and not part.was_sent
        return Entry(upload.path, upload.path, part.size, 0, "") if is_unsent else None

    def publish(self, upload: Upload) -> None:
        if not (upload.deferred and upload.envelope):
            raise NotFound(f"nothing is staged for {upload.path}")
        upload.deferred = upload.deferred._replace(was_sent=True)
        try:
            self.send(upload, _with_final_name(upload.envelope, upload.path), upload.deferred)
        except AmbiguousReply:
            raise  # The engine may have it sent again.
        except BaseException:
            _drop(upload)
            raise
        _drop(upload)

    def discard(self, upload: Upload) -> None:
        _drop(upload)

    def delete(self, entry: Entry) -> None:
        raise NeedsOperator(f"{entry.path} has been sent, and cannot be taken back")


def _with_final_name(envelope: Envelope, path: str) -> Envelope:
    """Make `{name}` the name that is sent. A checksum file or marker comes with its output's."""
    values = envelope.values
    renamed = names.join(names.split(values.path)[0], names.split(path)[1])
    return envelope._replace(values=values._replace(path=renamed))


def _drop(upload: Upload) -> None:
    if upload.deferred:
        upload.deferred.remove()
        upload.deferred = None
