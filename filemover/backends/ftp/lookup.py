"""Finds out what is on a server, and tells "absent" from "denied"."""

import io
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import IO

from filemover import names
from filemover.backends.ftp import listing
from filemover.backends.ftp.listing import Listed
from filemover.backends.ftp.replies import Refused
from filemover.backends.ftp.session import Session, Unspeakable
from filemover.backends.overflow import overflow_file
from filemover.errors import NameTaken, NotFound
from filemover.model import Entry, Subfolder


def children(session: Session, folder: str) -> Iterator[Entry | Subfolder]:
    for listed in _listing(session, folder):
        path = names.join(folder, listed.name)
        if listed.kind == "file":
            yield _entry(session, path, listed)
        elif listed.kind == "folder":
            yield Subfolder(path)


def stat(session: Session, path: str) -> Entry | None:
    try:
        listed = _ask_about(session, path)
    except Refused as refusal:
        if refusal.is_passing and refusal.code != 450:  # 450 may be "no such file".
            raise refusal.error(f"look at {path}") from None
        if refusal.says_absent and _is_vacant(session, path):
            return None
        listed = None
    listed = listed or _find_in_parent(session, path)
    if listed is None:
        return None
    if listed.kind != "file":
        raise NameTaken(f"{path} is a folder, link or device", "move it away")
    return _entry(session, path, listed)


def is_empty(session: Session, folder: str) -> bool:
    return not any(_listing(session, folder))


def can_enter(session: Session, folder: str) -> bool:
    try:
        session.ask("CWD", folder)
    except Refused:
        return False
    return True


def _ask_about(session: Session, path: str) -> Listed | None:
    """What the server tells without a listing; None if that is not enough."""
    if "MLST" in session.features:
        lines = session.ask("MLST", path).split("\n")
        return listing.parse_facts(lines[1].lstrip(" ")) if len(lines) > 2 else None
    size = session.ask("SIZE", path)[4:].strip()
    time = _modified(session, path)
    return Listed(path, "file", int(size), time) if time and size.isdecimal() else None


def _is_vacant(session: Session, path: str) -> bool:
    """SIZE also fails on a folder, and on any name in a folder that is closed to us."""
    if "MLST" in session.features:
        return True
    return not can_enter(session, path) and can_enter(session, names.split(path)[0])


def _find_in_parent(session: Session, path: str) -> Listed | None:
    folder, name = names.split(path)
    with suppress(NotFound):
        for listed in _listing(session, folder):
            if listed.name == name:
                return listed
    return None


def _modified(session: Session, path: str) -> str:
    if not session.knows_mdtm:
        return ""
    try:
        return listing.exact_time(session.ask("MDTM", path)[4:])
    except Unspeakable:
        return ""
    except Refused as refusal:
        if refusal.is_unknown_command:
            session.knows_mdtm = False
        return ""


def _entry(session: Session, path: str, listed: Listed) -> Entry:
    # LIST tells minutes at best, and only days for old files.
    time = listing.exact_time(listed.time) or _modified(session, path) or listed.time
    mtime = listing.seconds(time, datetime.now(UTC))
    return Entry(path, path, listed.size, mtime, f"{listed.size}:{time}")


def _listing(session: Session, folder: str) -> Iterator[Listed]:
    # LIST with a path would expand wildcards, and vsftpd lists a missing folder as empty.
    _enter(session, folder)
    # No command can be sent until the listing has ended.
    with overflow_file(f"the listing of {session.absolute(folder)}") as spool:
        try:
            _fetch_listing(session, spool)
        except Refused as refusal:
            raise refusal.error(f"list {session.absolute(folder)}") from None
        # Where lines end in CRLF, as they should, a lone LF is part of a name.
        spool.seek(max(spool.tell() - 2, 0))
        end = "\r\n" if spool.read() == b"\r\n" else "\n"
        spool.seek(0)
        with io.TextIOWrapper(spool, "latin-1", newline=end) as lines:
            yield from listing.parse(session.decode(line.removesuffix(end)) for line in lines)


def _enter(session: Session, folder: str) -> None:
    try:
        session.ask("CWD", folder)
    except Refused as refusal:
        shown = session.absolute(folder)
        is_top = not names.split(folder)[1]
        if refusal.is_passing or is_top:
            raise refusal.error(f"open the folder {shown}") from None
        listed = None if refusal.says_absent else _find_in_parent(session, folder)
        if listed and listed.kind != "file":
            if can_enter(session, folder):  # Another session has just made it.
                return
            raise refusal.error(f"open the folder {shown}") from None
        raise NotFound(
            f"{session} has no folder {shown}", "check the path; a relative one starts at the login"
        ) from None


def _fetch_listing(session: Session, spool: IO[bytes]) -> None:
    if "MLST" in session.features:
        _fetch(session, "MLSD", spool)
        return
    # -a shows hidden files, but some servers look for a file of that name.
    try:
        _fetch(session, "LIST -a", spool)
    except Refused:
        if spool.tell():
            raise
    if not spool.tell():
        _fetch(session, "LIST", spool)


def _fetch(session: Session, command: str, spool: IO[bytes]) -> None:
    try:
        with closing(session.download(command)) as chunks:
            for chunk in chunks:
                spool.write(chunk)
    except Refused as refusal:
        if spool.tell() or not refusal.says_empty:
            raise
