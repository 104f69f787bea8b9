"""Reading and writing an open file, with a bounded number of requests in flight."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import NamedTuple

from filemover.backends.sftp import packets
from filemover.backends.sftp.packets import Attributes, Refusal, Request, Status, offset_fields
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.window import Window, requests_each_step
from filemover.errors import Unreachable
from filemover.system.streams import blocks

_SMALLEST_READ = 1024
# A single flush at the end of a huge file could outlast `timeout`.
_FLUSH_EVERY = 256 * 1024 * 1024


class OpenFile(NamedTuple):
    session: Session
    handle: bytes


class Reader:
    """A file's content from `start` to its end, or to one byte past its expected `size`."""

    def __init__(self, session: Session, handle: bytes, start: int, size: int | None) -> None:
        self._session = session
        self._handle = handle
        # One byte more shows whether the file has grown.
        self._limit = 2**63 if size is None else size + 1
        self._step = session.read_size
        self._window = Window(session.round_trip)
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
            self._window.note(len(data))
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
        most = self._window.steps * requests_each_step(self._step)
        while self._asked_up_to < self._limit and len(self._reads) < most:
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
        self.is_spread = False
        """True once the file has been opened on further channels too."""
        self._is_open = True
        self._others: list[OpenFile] = []
        self._unconfirmed: deque[tuple[Session, int, bool]] = deque()

    def write(
        self,
        chunks: Iterable[bytes],
        offset: int = 0,
        on_confirmed: Callable[[int], None] = lambda _: None,
        open_again: Callable[[int], list[OpenFile] | None] = lambda _: [],
    ) -> int:
        """Send the chunks from `offset` on, and return the offset of their end.

        If one channel is the limit, `open_again` is given the offset until it returns a list.
        """
        step, window = self._session.write_size, Window(self._session.round_trip)
        files, may_spread = deque([OpenFile(self._session, self._handle)]), True
        flushed = offset
        for piece in filter(None, blocks(chunks, step)):
            if may_spread and window.steps > 1 and (others := open_again(offset)) is not None:
                self._others, self.is_spread, may_spread = others, bool(others), False
                files += others
            under_way = len(self._unconfirmed)
            self.confirm(leaving=len(files) * requests_each_step(step))
            window.note((under_way - len(self._unconfirmed)) * step)
            on_confirmed(offset - len(self._unconfirmed) * step)
            files.rotate()
            session, handle = files[0]
            self._ask(session, Request.WRITE, handle, *offset_fields(offset), piece)
            offset += len(piece)
            if len(piece) == step or self.is_spread:
                session.flush()
            if offset - flushed >= _FLUSH_EVERY:
                self.sync()
                flushed = offset
        if self.is_spread:
            # Channels keep no order among them, and the last flush must follow every write.
            self.confirm()
            self._close_others()
            self.confirm()
        return offset

    def ask_to_read(self, length: int) -> int:
        return self._session.ask(Request.READ, self._handle, *offset_fields(0), length)

    def sync(self) -> None:
        if self._durable:
            self._ask(self._session, Request.EXTENDED, packets.FSYNC, self._handle, optional=True)

    def close(self) -> None:
        self._is_open = False
        self._ask(self._session, Request.CLOSE, self._handle)

    def confirm(self, leaving: int = 0) -> None:
        while len(self._unconfirmed) > leaving:
            session, number, optional = self._unconfirmed.popleft()
            try:
                session.done(number)
            except Refusal as refusal:
                # A server need not flush, but a flush that fails has lost data.
                if not (optional and (refusal.forbidden or refusal.status == Status.BAD_MESSAGE)):
                    raise

    def abandon(self) -> None:
        self._close_others()
        if self._is_open:
            self.close()
        for session, number, _ in self._unconfirmed:
            session.forget(number)

    def _close_others(self) -> None:
        while self._others:
            session, handle = self._others.pop()
            self._ask(session, Request.CLOSE, handle)
            with suppress(Unreachable):  # Awaiting the reply raises it again.
                session.flush()

    def _ask(
        self, session: Session, kind: Request, *fields: int | bytes, optional: bool = False
    ) -> None:
        self._unconfirmed.append((session, session.ask(kind, *fields), optional))
