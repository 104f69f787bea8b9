"""Has the server hash a file, where the account has a shell, so that it need not be read back."""

import hashlib
import re
from contextlib import suppress

from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.ssh import LINK_ERRORS, run

_MD5_OF_NOTHING = hashlib.md5(usedforsecurity=False).hexdigest()
_SLOWEST_HASHING = 10 * 2**20

# For all sessions, so that a server that hangs up when it is asked is asked only once.
_has_md5sum: dict[str, bool] = {}


def md5sum(session: Session, account: str, path: str, size: int) -> str | None:
    """None if the server cannot tell."""
    if account not in _has_md5sum:
        # Without input, since an account that is confined to SFTP would take it for requests.
        _has_md5sum[account] = _digest(session, "md5sum", b"", 0) == _MD5_OF_NOTHING
    if not _has_md5sum[account]:
        return None
    # The name goes in as input, so no shell ever sees it.
    return _digest(session, "xargs -0 md5sum --", session.encode(path), size)


def _digest(session: Session, command: str, given: bytes, size: int) -> str | None:
    with suppress(*LINK_ERRORS):
        output = run(session.transport, command, given, session.timeout + size / _SLOWEST_HASHING)
        if found := re.match(rb"\\?([0-9a-f]{32}) ", output):
            return found[1].decode()
    return None
