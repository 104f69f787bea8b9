"""Listings and lookups that tell an absent file from a denied one."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO

from filemover.backends.ftp import listing
from filemover.backends.ftp.listing import Listed
from filemover.backends.ftp.position import folder_in
from filemover.backends.ftp.replies import Refused, require_whole
from filemover.backends.ftp.session import Session, Unsendable
from filemover.errors import NameTaken, NeedsOperator, NotFound
from filemover.model import Access, Entry, Subfolder
from filemover.system.streams import overflow_file
from filemover.text import names


def children(session: Session, folder: str) -> Iterator[Entry | Subfolder]:
    links: set[str] | None = None
    sizes_differ: bool | None = None
    for listed in entries(session, folder):
        if listed.kind == "other":
            continue
        if links is None:
            links = _unmarked_links(session, folder)
        if listed.name in links:
            continue
        path = names.join(folder, listed.name)
        if listed.kind == "folder":
            yield Subfolder(path)
            continue
        if sizes_differ is not False and not listing.exact_time(listed.time):
            # LIST may give the room that a file takes. The stamp must be the one that `stat` gives.
            own = _ask_if_allowed(session, path)
            sizes_differ = sizes_differ or bool(own and own.size != listed.size)
            listed = own._replace(mode=listed.mode) if own else listed
        yield _entry(session, path, listed)


def _unmarked_links(session: Session, folder: str) -> set[str]:
    """Return the names of links, which LIST shows but many servers' MLSD follows."""
    links: set[str] = set()
    if _lists_facts(session):
        with suppress(NeedsOperator):  # If LIST is refused, MLSD has to be believed.
            everything = entries(session, folder, by_facts=False)
            links.update(listed.name for listed in everything if listed.kind == "other")
    return links


def _lists_facts(session: Session) -> bool:
    return "MLST" in session.features and not session.refuses_mlsd


def access(session: Session, path: str) -> Access | None:
    """Return a path's mode. Groups are left out, since listings name them in too many ways."""
    if not session.shows_modes:
        return None
    listed = None
    with suppress(Refused):
        if "MLST" in session.features:
            listed = _ask_about(session, path)
        elif not can_enter(session, path):
            listed = _status_of(session, path)
    if not listed and not names.split(path)[1]:
        # The top folder has no parent to list. Unless it lists itself, it counts as open to all.
        with _lines(session, path) as lines:
            return Access(listing.own_mode(lines) or 0o755)
    listed = listed or _find_in_parent(session, path)
    if not listed or (listed.kind == "other" and listed.name != "."):
        return None
    session.shows_modes = listed.mode is not None
    return None if listed.mode is None else Access(listed.mode)


def real_path(session: Session, folder: str) -> str:
    parent, name = names.split(folder)
    if session.position.absolute(folder).startswith("/") and name:
        if not can_enter(session, folder):
            return names.join(real_path(session, parent), name)
        with suppress(Refused):
            if (found := folder_in(session.ask("PWD"))).startswith("/"):
                return found
    return session.position.absolute(folder)


def _status_of(session: Session, path: str) -> Listed | None:
    """Return a file's LIST line by way of STAT, which saves listing its whole folder."""
    lines = session.ask("STAT", path).split("\n")[1:-1]
    with suppress(NeedsOperator):
        for listed in listing.parse(line.lstrip(" ") for line in lines):
            if listed.name == names.split(path)[1]:
                return listed
    return None


def stat(session: Session, path: str) -> Entry | None:
    try:
        listed = _ask_about(session, path)
    except Refused as refusal:
        if refusal.is_transient and refusal.code != 450:  # 450 may be "no such file".
            raise refusal.error(f"look at {path}") from None
        if _is_free(session, path, refusal):
            return None
        listed = None
    listed = listed or _find_in_parent(session, path)
    if listed is None:
        return None
    if listed.kind != "file":
        raise NameTaken(f"{path} is a folder, link or device", "move it away")
    return _entry(session, path, listed)


def can_enter(session: Session, folder: str) -> bool:
    try:
        session.enter(folder)
    except Refused:
        return False
    return True


def _ask_about(session: Session, path: str) -> Listed | None:
    """Describe a path without a listing, or return None if the server tells too little."""
    if "MLST" in session.features:
        try:
            lines = session.ask("MLST", path).split("\n")
            return listing.parse_facts(lines[1].lstrip(" ")) if len(lines) > 2 else None
        except Refused as refusal:
            if not refusal.is_unknown_command:
                raise
            session.features.remove("MLST")  # A gateway may pass on an offer that it cannot keep.
    size = session.ask("SIZE", path)[4:].strip()
    time = _modified(session, path)
    return Listed(path, "file", int(size), time) if time and size.isdecimal() else None


def _ask_if_allowed(session: Session, path: str) -> Listed | None:
    with suppress(Refused, Unsendable):
        listed = _ask_about(session, path)
        return listed if listed and listed.kind == "file" else None
    return None


def _is_absent(session: Session, folder: str, name: str) -> bool:
    try:
        _ask_about(session, names.join(folder, name))
    except Refused as refusal:
        return refusal.says_absent or refusal.says_absent_or_denied
    except Unsendable:
        return True
    return False


def _is_free(session: Session, path: str, refusal: Refused) -> bool:
    """Return True if a refusal proves the name free. SIZE also fails on folders and denials."""
    has_facts = "MLST" in session.features
    if has_facts and refusal.says_absent:
        return True
    if not (refusal.says_absent or refusal.says_absent_or_denied):
        return False
    return (has_facts or not can_enter(session, path)) and can_enter(session, names.split(path)[0])


def _find_in_parent(session: Session, path: str) -> Listed | None:
    folder, name = names.split(path)
    with suppress(NotFound):
        for listed in entries(session, folder):
            if listed.name == name:
                return listed
    return None


def _modified(session: Session, path: str) -> str:
    if not session.knows_mdtm:
        return ""
    try:
        return listing.exact_time(session.ask("MDTM", path)[4:])
    except Unsendable:
        return ""
    except Refused as refusal:
        if refusal.is_unknown_command:
            session.knows_mdtm = False
        return ""


def _entry(session: Session, path: str, listed: Listed) -> Entry:
    # LIST tells minutes at best, and only days for old files.
    time = listing.exact_time(listed.time) or _modified(session, path) or listed.time
    mtime = listing.seconds(time, datetime.now(UTC))
    size = listed.size if session.trusts_size else None
    # Even a wrong size shows a change, so it stays in the stamp.
    return Entry(path, path, size, mtime, f"{listed.size}:{time}", mode=listed.mode)


def entries(session: Session, folder: str, *, by_facts: bool = True) -> Iterator[Listed]:
    """Yield a folder's entries, then raise TruncatedListing if some may be missing."""
    with _lines(session, folder, by_facts=by_facts) as lines:
        reply = session.final_reply
        yield from listing.parse(lines, partial(_is_absent, session, folder))
    require_whole(reply, session.shown(folder))


@contextmanager
def _lines(session: Session, folder: str, *, by_facts: bool = True) -> Iterator[Iterator[str]]:
    # LIST with a path would expand wildcards, and vsftpd lists a missing folder as empty.
    _enter(session, folder)
    # No command can be sent until the listing has ended.
    with overflow_file(f"the listing of {session.shown(folder)}") as spool:
        try:
            _fetch_listing(session, spool, by_facts and _lists_facts(session))
        except Refused as refusal:
            raise refusal.error(f"list {session.shown(folder)}") from None
        # Where lines end in CRLF, as they should, a lone LF is part of a name.
        spool.seek(max(spool.tell() - 2, 0))
        end = "\r\n" if spool.read() == b"\r\n" else "\n"
        spool.seek(0)
        with io.TextIOWrapper(spool, "latin-1", newline=end) as lines:
            yield (session.decode(line.removesuffix(end)) for line in lines)


def _enter(session: Session, folder: str) -> None:
    try:
        session.enter(folder)
    except Refused as refusal:
        shown = session.shown(folder)
        is_top = not names.split(folder)[1]
        if refusal.is_transient or is_top:
            raise refusal.error(f"open the folder {shown}") from None
        listed = None if refusal.says_absent else _find_in_parent(session, folder)
        if listed and listed.kind != "file":
            if can_enter(session, folder):  # Another session has just made it.
                return
            raise refusal.error(f"open the folder {shown}") from None
        raise NotFound(
            f"{session} has no folder {shown}", "check the path; a relative one starts at the login"
        ) from None


def _fetch_listing(session: Session, spool: IO[bytes], by_facts: bool) -> None:
    """Write the working folder's listing to `spool`, by the first command that is allowed."""
    refusal = _fetch(session, "MLSD", spool) if by_facts else None
    if by_facts and not refusal:
        return
    # -a shows hidden files, but some servers look for a file of that name.
    _fetch(session, "LIST -a", spool)
    last_refusal = None if spool.tell() else _fetch(session, "LIST", spool)
    if refusal and spool.tell() and not refusal.says_empty:
        session.refuses_mlsd = True
    # MLSD's word that there are no files holds even if LIST is denied.
    if last_refusal and not (last_refusal.says_empty or (refusal and refusal.says_empty)):
        raise last_refusal


def _fetch(session: Session, command: str, spool: IO[bytes]) -> Refused | None:
    """Return the refusal of a listing, if no line of it came and another command may work."""
    try:
        with closing(session.download(command)) as chunks:
            for chunk in chunks:
                spool.write(chunk)
    except Refused as refusal:
        if spool.tell() or (refusal.is_transient and refusal.code != 450):
            raise
        return refusal
    return None
