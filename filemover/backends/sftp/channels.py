"""Further SFTP channels on a session's connection, over which a large upload is spread.

OpenSSH takes 2 MiB for each round trip on one channel. Some partners collect their files when a
channel ends, so none is closed before the connection is.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from filemover.backends.base import StartOver, Upload
from filemover.backends.renaming import staging_path
from filemover.backends.sftp import packets, window
from filemover.backends.sftp.packets import Refusal
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.ssh import LINK_ERRORS
from filemover.backends.sftp.streams import OpenFile, Writer
from filemover.errors import MoverError, Unreachable

MAY_HAVE_HOLES = "spread"
"""The `handle` of a staged copy whose writes may have reached the disk out of order."""
UNSURE_TAIL = window.MOST_STEPS * window.STEP + 2**20
"""No write is sent this far past an unconfirmed one, so only the copy's end can have holes."""

# Opening the channels takes five round trips, which a smaller file would not make up for.
_WORTH_SPREADING = 12 * 2**20
_PAUSE_AFTER_FAILURE = 3600.0

# All sessions share this, so that the next attempt does not fail in the same way.
_paused_until: dict[str, float] = {}


class Channels:
    def __init__(self, session: Session, *, are_allowed: bool) -> None:
        self._session = session
        # Other servers may take only one channel, one writer of a file, or writes in order.
        self._are_allowed = are_allowed and session.is_openssh
        self._others: list[Session] | None = None

    def open_again(self, upload: Upload, offset: int) -> list[OpenFile] | None:
        """Open the staged copy on each further channel. Return None if it is too early to tell."""
        is_paused = time.monotonic() < _paused_until.get(self._session.server.address, 0)
        if is_paused or not (self._are_allowed and upload.may_start_over):
            return []
        if upload.size is None and offset < _WORTH_SPREADING:
            return None
        if upload.size is not None and upload.size - offset < _WORTH_SPREADING:
            return []
        if not (files := self._open_file(staging_path(upload))):
            self._pause()
        elif upload.resumable:
            upload.handle = MAY_HAVE_HOLES
            upload.remember(upload)
        return files

    @contextmanager
    def watching(self, writer: Writer, upload: Upload) -> Iterator[None]:
        """Go back to one channel if the block's writes fail after they were spread."""
        try:
            yield
        except Refusal as refusal:
            if not writer.is_spread:
                raise
            # OpenSSH may serve a mounted object store, which takes writes only in order.
            self._pause()
            raise StartOver(f"cannot write {upload.path} on several channels: {refusal}") from None
        except Unreachable:
            if writer.is_spread and not self._session.is_closed:
                self._pause()
                self._session.close()
            raise

    def _open_file(self, path: str) -> list[OpenFile]:
        if self._others is None:
            with ThreadPoolExecutor(window.MOST_STEPS - 1) as threads:
                opened = threads.map(lambda _: self._open_channel(), range(1, window.MOST_STEPS))
                self._others = list(filter(None, opened))
        asked = [
            (each, each.ask_to_open(path, packets.FOR_WRITING))
            for each in self._others
            if not each.is_closed
        ]
        for session, _ in asked:
            with suppress(Unreachable):
                session.flush()
        files = []
        for session, number in asked:
            with suppress(Refusal, Unreachable):
                files.append(OpenFile(session, session.handle(number)))
        return files

    def _open_channel(self) -> Session | None:
        with suppress(MoverError, *LINK_ERRORS):
            return self._session.open_beside()
        return None

    def _pause(self) -> None:
        _paused_until[self._session.server.address] = time.monotonic() + _PAUSE_AFTER_FAILURE
