"""A stored file's MD5 by the command HASH (draft-bryan-ftpext-hash)."""

import re
from contextlib import suppress

from filemover.backends.ftp.replies import Refused
from filemover.backends.ftp.session import Session
from filemover.errors import Unreachable

_MD5_REPLY = re.compile(r"^213 MD5 0-\d+ ([0-9a-f]{32})\b", re.IGNORECASE | re.MULTILINE)


def ask_md5(session: Session, path: str) -> str | None:
    if "HASH" in session.features:
        try:
            with suppress(Refused):
                return _ask(session, path)
        except Unreachable:
            session.abandoned = True  # The server may only be slow to hash.
    return None


def _ask(session: Session, path: str) -> str | None:
    # ProFTPD hashes an upload as it arrives, by the session's algorithm, and later answers with
    # that. Only an algorithm that was not chosen during the upload makes it read the file.
    usual = session.ask("OPTS HASH").split()[-1]
    if not re.fullmatch(r"SHA-?\d+|CRC32", usual, re.IGNORECASE):
        return None
    session.ask("OPTS HASH MD5")
    try:
        found = _MD5_REPLY.search(session.ask("HASH", path))
    finally:
        session.ask(f"OPTS HASH {usual}")
    return found[1].lower() if found else None
