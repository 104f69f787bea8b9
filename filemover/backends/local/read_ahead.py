"""Reads and hashes small local files in a second process, while the first packs earlier ones.

A thread would gain nothing, since it must win back the interpreter after each system call. This is
only a head start: the caller reads for itself whatever is missing, and so meets any error.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

from filemover.backends.local.store import LocalStore
from filemover.errors import MoverError
from filemover.model import Entry
from filemover.system.streams import md5_of

Contents = dict[tuple[str, str], tuple[bytes, str]]
"""The content and MD5 of each file that has been read, by its path and stamp."""

_SMALL_SIZE = 32 * 1024


class ReadAhead:
    def __init__(self) -> None:
        """Start the process. It ends when its pipe is closed, and so also if this one is killed."""
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def request(self, entries: Iterable[Entry]) -> None:
        """Have the small ones among these files read. Call `collect` before the next request."""
        assert self._process.stdin
        small = [(it.path, it.stamp) for it in entries if (it.size or 0) <= _SMALL_SIZE]
        with suppress(OSError):
            pickle.dump(small, self._process.stdin)
            self._process.stdin.flush()

    def collect(self) -> Contents:
        assert self._process.stdout
        try:
            contents: Contents = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.PickleError):
            return {}
        return contents

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _serve() -> None:
    store = LocalStore()
    while True:
        contents: Contents = {}
        for path, stamp in pickle.load(sys.stdin.buffer):
            with suppress(MoverError):
                chunks = list(store.read(Entry(path, path, None, 0.0, stamp)))
                contents[path, stamp] = b"".join(chunks), md5_of(chunks)
        pickle.dump(contents, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
