"""Reads and writes the content of an open file, with several requests in flight."""

from collections import deque
from collections.abc import Iterable

from filemover.backends.smb import messages
from filemover.backends.smb.refusals import Refusal, Status
from filemover.backends.smb.session import IN_FLIGHT, Request, Session
from filemover.backends.throttle import Throttle
from filemover.model import Chunks
from filemover.system.streams import sliced

# One flush of a whole large file could take a server longer than `timeout`.
_FLUSH_EVERY = 32 * 2**20


def read(session: Session, handle: bytes, start: int, end: int, piece: int) -> Chunks:
    """Yield the bytes from `start` to `end`, or fewer if the file ends before that."""
    piece = min(piece, session.piece)
    reads: deque[tuple[Request, int]] = deque()
    asked = start
    try:
        while start < end:
            while asked < end and len(reads) < IN_FLIGHT:
                length = min(piece, end - asked)
                reads.append((session.ask(messages.read(handle, asked, length)), length))
                asked += length
            request, length = reads.popleft()
            if not (data := _data(session, request)):
                return
            yield data
            start += len(data)
            if len(data) != length:  # The later reads would leave a gap.
                session.finish(*(each for each, _ in reads))
                reads.clear()
                asked = start
    finally:
        session.finish(*(each for each, _ in reads))


def _data(session: Session, request: Request) -> bytes:
    try:
        return messages.data_in(session.reply(request))
    except Refusal as refusal:
        if refusal.status == Status.END_OF_FILE:
            return b""
        raise


class Writer:
    """Writes a stream and flushes it. With `compares`, it reads each piece back once written."""

    def __init__(
        self, session: Session, handle: bytes, *, compares: bool, throttle: Throttle | None
    ) -> None:
        self._session = session
        self._handle = handle
        self._throttle = throttle
        self.is_equal = compares
        """True while all that was read back equals what was sent."""
        self._writes: deque[tuple[Request, int, bytes]] = deque()
        self._reads: deque[tuple[Request, bytes]] = deque()
        self._flushes: deque[Request] = deque()

    def write(self, chunks: Iterable[bytes], offset: int) -> int:
        """Write from `offset` on, and return the offset after the last byte."""
        session, flushed = self._session, offset
        try:
            for piece in sliced(chunks, session.piece):
                self._confirm_writes(IN_FLIGHT - 1)
                request = session.ask(messages.write(self._handle, offset, piece))
                self._writes.append((request, offset, piece))
                offset += len(piece)
                if offset - flushed >= _FLUSH_EVERY:
                    self._flush()
                    flushed = offset
            self._confirm_writes(0)
            self._flush()
            self._compare(0)
            session.reply(self._flushes.pop())
        finally:
            session.finish(*(each[0] for each in self._writes))
            session.finish(*(each[0] for each in self._reads), *self._flushes)
        return offset

    def _flush(self) -> None:
        if self._flushes:
            self._session.reply(self._flushes.pop())
        self._flushes.append(self._session.ask(messages.flush(self._handle)))

    def _confirm_writes(self, leave: int) -> None:
        session = self._session
        while len(self._writes) > leave:
            request, offset, piece = self._writes.popleft()
            if messages.count_in(session.reply(request)) != len(piece):
                raise Refusal(Status.DISK_FULL)
            if self.is_equal:
                self._compare(IN_FLIGHT - 1)
                if self._throttle:
                    self._throttle.spend(len(piece))
                reading = session.ask(messages.read(self._handle, offset, len(piece)))
                self._reads.append((reading, piece))

    def _compare(self, leave: int) -> None:
        while len(self._reads) > leave:
            request, piece = self._reads.popleft()
            self.is_equal &= _data(self._session, request) == piece
