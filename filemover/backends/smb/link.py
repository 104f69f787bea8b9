"""The TCP connection to a server, which carries frames that start with their length."""

import select
import socket
from collections import deque

from smbprotocol.exceptions import SMBException

SPARE = 16
"""Each received frame is followed by this many free bytes, so that a tag can be put there."""


class Link:
    """Works in the caller's thread, and gives up after `timeout` without progress."""

    def __init__(self, connected: socket.socket, timeout: float) -> None:
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connected
        self._timeout = timeout
        self._frames: deque[memoryview] = deque()
        self._length = bytearray(4)
        self._frame: memoryview | None = None
        self._unfilled = memoryview(self._length)

    def send(self, *parts: bytes | memoryview) -> None:
        """Send one frame."""
        unsent = deque(memoryview(each) for each in (sum(map(len, parts)).to_bytes(4), *parts))
        while unsent:
            try:
                count = self._socket.sendmsg(unsent)
            except BlockingIOError:
                # A server may take no more until its own replies have been taken.
                self._wait(select.POLLOUT | select.POLLIN)
                self.has_frame()
                continue
            while unsent and count >= len(unsent[0]):
                count -= len(unsent.popleft())
            if count:
                unsent[0] = unsent[0][count:]

    def receive(self) -> memoryview:
        """Return the next frame, with its SPARE bytes."""
        while not (self._frames or self.has_frame()):
            self._wait(select.POLLIN)
        return self._frames.popleft()

    def has_frame(self) -> bool:
        """Take what has arrived, up to the end of a frame. Return True if a frame is waiting."""
        while True:
            try:
                count = self._socket.recv_into(self._unfilled)
            except BlockingIOError:
                return bool(self._frames)
            if not count:
                raise SMBException("the server closed the connection")
            self._unfilled = self._unfilled[count:]
            if self._unfilled:
                continue
            if self._frame:
                self._frames.append(self._frame)
                self._frame, self._unfilled = None, memoryview(self._length)
                return True
            length = int.from_bytes(self._length)
            if not 64 <= length < 2**24:
                raise SMBException("its reply is not SMB")
            self._frame = memoryview(bytearray(length + SPARE))
            self._unfilled = self._frame[:length]

    def _wait(self, events: int) -> None:
        poller = select.poll()
        poller.register(self._socket, events)
        if not poller.poll(min(self._timeout * 1000, 2**31 - 1)):
            raise SMBException(f"no answer for {self._timeout:g}s")
