"""Further SFTP channels on a session's connection, over which a large upload is spread.

OpenSSH takes 2 MiB for each round trip on one channel. Some partners collect their files when a
channel ends, so none is closed before the connection is.
"""

import stat
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from filemover.backends.base import StartOver, Upload
from filemover.backends.renaming import staging_path
from filemover.backends.sftp import packets, refusals, window
from filemover.backends.sftp.packets import Refusal
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.ssh import LINK_ERRORS
from filemover.backends.sftp.streams import OpenFile, Writer
from filemover.errors import MoverError, Unreachable
from filemover.text import names

MAY_HAVE_HOLES = "spread"
"""The `handle` of a staged copy whose writes may have reached the disk out of order."""
WAS_SPREAD = "was spread"
"""The `handle` of such a copy once the server has confirmed every write."""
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
        self._others: list[Session] = []

    def open_again(
        self, upload: Upload, before: Callable[[], None], offset: int
    ) -> list[OpenFile] | None:
        """Open the staged copy on each further channel. Return None if it is too early to tell."""
        is_paused = time.monotonic() < _paused_until.get(self._session.server.address, 0)
        if is_paused or not (self._are_allowed and _may_be_spread(upload)):
            return []
        if upload.size is None and offset < _WORTH_SPREADING:
            return None
        if upload.size is not None and upload.size - offset < _WORTH_SPREADING:
            return []
        before()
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
            if not writer.is_spread or refusals.is_full(self._session, names.split(upload.path)[0]):
                raise
            # OpenSSH may serve a mounted object store, which takes writes only in order.
            self._pause()
            raise StartOver(f"cannot write {upload.path} on several channels: {refusal}") from None
        except Unreachable:
            if writer.is_spread and not self._session.is_closed:
                self._pause()
                self._session.close()
            raise

    def note_discarded(self, upload: Upload) -> None:
        """Go back to one channel, since the server may have confirmed writes that it lost."""
        if upload.handle == WAS_SPREAD:
            self._pause()

    def _open_file(self, path: str) -> list[OpenFile]:
        # A server may end the channels that have been idle.
        self._others = [each for each in self._others if not each.is_closed]
        with ThreadPoolExecutor(window.MOST_STEPS - 1) as threads:
            if not self._others:
                opened = threads.map(lambda _: self._open_channel(), range(1, window.MOST_STEPS))
                self._others = list(filter(None, opened))
            return list(filter(None, threads.map(lambda it: _open_on(it, path), self._others)))

    def _open_channel(self) -> Session | None:
        with suppress(MoverError, *LINK_ERRORS):
            return self._session.open_beside()
        return None

    def _pause(self) -> None:
        _paused_until[self._session.server.address] = time.monotonic() + _PAUSE_AFTER_FAILURE


def _may_be_spread(upload: Upload) -> bool:
    can_be_opened_again = upload.mode is None or bool(upload.mode & stat.S_IWUSR)
    # A copy with holes has the right size, so only its MD5 would show them.
    return upload.may_start_over and upload.wants_md5 and can_be_opened_again


def _open_on(session: Session, path: str) -> OpenFile | None:
    with suppress(Refusal, Unreachable):
        return OpenFile(session, session.handle(session.ask_to_open(path, packets.FOR_WRITING)))
    return None
