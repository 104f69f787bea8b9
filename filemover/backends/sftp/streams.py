"""Reading and writing an open file, with a bounded number of requests in flight."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress

from filemover.backends.sftp import packets
from filemover.backends.sftp.packets import Attributes, Refusal, Request, Status, offset_fields
from filemover.backends.sftp.protocol import Session
from filemover.system.streams import blocks

_BYTES_IN_FLIGHT = 2 * 1024 * 1024
_REQUESTS_IN_FLIGHT = 64
_SMALLEST_READ = 1024
# A single flush at the end of a huge file could outlast `timeout`.
_FLUSH_EVERY = 256 * 1024 * 1024


def _window(request_size: int) -> int:
    return min(_REQUESTS_IN_FLIGHT, _BYTES_IN_FLIGHT // request_size)


class Reader:
    """A file's content from `start` to its end, or to one byte past its expected `size`."""

    def __init__(self, session: Session, handle: bytes, start: int, size: int | None) -> None:
        self._session = session
        self._handle = handle
        # One byte more shows whether the file has grown.
        self._limit = 2**63 if size is None else size + 1
        self._step = session.read_size
        self._asked_up_to = start
        self._reads: deque[tuple[int, int, int]] = deque()
        self._last_stat: int | None = None

    def __iter__(self) -> Generator[bytes, None, None]:
        while self._ask_ahead():
            number, offset, length = self._reads.popleft()
            data = self._session.data(number)[:length]
            if not data:
                return
            if len(data) < length:
                self._step = min(self._step, max(len(data), _SMALLEST_READ))
                self._ask_again(offset + len(data), offset + length)
            yield data

    def attributes(self) -> Attributes | None:
        """Return the file's attributes after the last read, or None if the server refuses."""
        with suppress(Refusal):
            return self._session.attributes(self._last_stat or self._stat())
        return None

    def close(self) -> None:
        # Closing a file that was only read can lose nothing, so the reply is not worth a wait.
        closing = self._session.ask(Request.CLOSE, self._handle)
        self._session.forget(closing, self._last_stat, *(read[0] for read in self._reads))

    def _ask_ahead(self) -> bool:
        while self._asked_up_to < self._limit and len(self._reads) < _window(self._step):
            # The extra byte gets a request of its own, or the end would look like a short read.
            length = min(self._step, self._limit - 1 - self._asked_up_to) or 1
            self._reads.append(self._ask(self._asked_up_to, length))
            self._asked_up_to += length
        if self._asked_up_to == self._limit and self._last_stat is None:
            self._last_stat = self._stat()
        return bool(self._reads)

    def _ask_again(self, start: int, end: int) -> None:
        offsets = range(start, end, self._step)
        reads = [self._ask(offset, min(self._step, end - offset)) for offset in offsets]
        self._reads.extendleft(reversed(reads))
        if self._last_stat is not None:
            self._session.forget(self._last_stat)
            self._last_stat = None

    def _ask(self, offset: int, length: int) -> tuple[int, int, int]:
        number = self._session.ask(Request.READ, self._handle, *offset_fields(offset), length)
        return number, offset, length

    def _stat(self) -> int:
        return self._session.ask(Request.FSTAT, self._handle)


class Writer:
    """A file open for writing. Nothing counts as written until `confirm` has seen every status."""

    def __init__(self, session: Session, handle: bytes, *, durable: bool) -> None:
        self._session = session
        self._handle = handle
        self._durable = durable and packets.FSYNC in session.extensions
        self._is_open = True
        self._unconfirmed: deque[tuple[int, bool]] = deque()

    def write(
        self,
        chunks: Iterable[bytes],
        offset: int = 0,
        on_confirmed: Callable[[int], None] = lambda _: None,
    ) -> int:
        """Send the chunks from `offset` on, and return the offset of their end."""
        session, step = self._session, self._session.write_size
        flushed = offset
        for piece in filter(None, blocks(chunks, step)):
            self.confirm(leaving=_window(step))
            on_confirmed(offset - len(self._unconfirmed) * step)
            self._ask(Request.WRITE, self._handle, *offset_fields(offset), piece)
            offset += len(piece)
            if len(piece) == step:
                session.flush()
            if offset - flushed >= _FLUSH_EVERY:
                self.sync()
                flushed = offset
        return offset

    def ask_to_read(self, length: int) -> int:
        return self._session.ask(Request.READ, self._handle, *offset_fields(0), length)

    def sync(self) -> None:
        if self._durable:
            self._ask(Request.EXTENDED, packets.FSYNC, self._handle, optional=True)

    def close(self) -> None:
        self._is_open = False
        self._ask(Request.CLOSE, self._handle)

    def confirm(self, leaving: int = 0) -> None:
        while len(self._unconfirmed) > leaving:
            number, optional = self._unconfirmed.popleft()
            try:
                self._session.done(number)
            except Refusal as refusal:
                # A server need not flush, but a flush that fails has lost data.
                if not (optional and (refusal.forbidden or refusal.status == Status.BAD_MESSAGE)):
                    raise

    def abandon(self) -> None:
        if self._is_open:
            self.close()
        self._session.forget(*(number for number, _ in self._unconfirmed))

    def _ask(self, kind: Request, *fields: int | bytes, optional: bool = False) -> None:
        self._unconfirmed.append((self._session.ask(kind, *fields), optional))
