"""Hashing an upload on the server while it arrives, so that it need not be read back.

That takes a shell account. Whatever goes wrong here only means that the copy is read back.
"""

import hashlib
import re
import socket
from contextlib import closing, suppress

from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.ssh import LINK_ERRORS, Command

_BLOCK = 2**20
_READ = f"dd bs={_BLOCK} count=$blocks <&3"
# The script reads the file's name and block counts from its input, so no name is in a command.
# GNU's `nocache` sets the disk to work meanwhile, which leaves little for the final flush.
_FOLLOW = (
    f"sh -c 'IFS= read -r file; while read blocks; do {_READ} iflag=nocache || {_READ}; done"
    """ 3<"$file" 2>/dev/null | md5sum'"""
)
# Each batch of blocks starts a process on the server, so a smaller file is faster to read back.
_BLOCKS_AT_ONCE = 8
_MD5_OF_NOTHING = hashlib.md5(usedforsecurity=False).hexdigest()

# All sessions share this, so that a server that hangs up when asked is asked only once.
_has_md5sum: dict[str, bool] = {}


class RemoteMd5:
    """The MD5 of a file that is written from start to end. It does nothing without `account`."""

    def __init__(self, session: Session, account: str | None, path: str) -> None:
        self._session = session
        self._account = account or ""
        self._name = session.encode(path)
        self._is_possible = bool(account) and b"\n" not in self._name
        self._command: Command | None = None
        self._blocks = 0

    def start(self) -> None:
        """Start the command now, and not only once there is enough to hash."""
        if self._is_possible and not self._command:
            self._is_possible = False
            with suppress(*LINK_ERRORS):
                if self._has_md5sum():
                    self._command = self._start(_FOLLOW)
                    self._command.sendall(self._name + b"\n")
                    self._is_possible = True

    def follow(self, size: int) -> None:
        """Hash more of the file, now that the server has confirmed `size` bytes."""
        if self._is_possible and size // _BLOCK - self._blocks >= _BLOCKS_AT_ONCE:
            self._hash_up_to(size // _BLOCK)

    def finish(self, size: int) -> str | None:
        if not (self._command and self._is_possible):
            return None
        self._hash_up_to(size // _BLOCK + 1)
        return _digest(self._command)

    def close(self) -> None:
        if self._command:
            with suppress(*LINK_ERRORS):
                self._command.close()

    def _hash_up_to(self, blocks: int) -> None:
        self.start()
        if self._command and self._is_possible:
            self._is_possible = False
            with suppress(*LINK_ERRORS):
                self._command.sendall(b"%d\n" % (blocks - self._blocks))
                self._blocks, self._is_possible = blocks, True

    def _has_md5sum(self) -> bool:
        if self._account not in _has_md5sum:
            answer = None
            # Send no input, since an account that is confined to SFTP would take it for requests.
            with suppress(*LINK_ERRORS), closing(self._start("md5sum")) as trial:
                answer = _digest(trial)
            _has_md5sum[self._account] = answer == _MD5_OF_NOTHING
        return _has_md5sum[self._account]

    def _start(self, command: str) -> Command:
        return self._session.link.start_command(command)


def _digest(command: Command) -> str | None:
    with suppress(*LINK_ERRORS):
        command.shutdown(socket.SHUT_WR)
        output = b""
        while len(output) <= len(_MD5_OF_NOTHING) and (piece := command.recv(64)):
            output += piece
        if found := re.match(rb"[0-9a-f]{32}(?= )", output):
            return found[0].decode()
    return None
