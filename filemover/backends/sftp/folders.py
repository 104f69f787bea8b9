"""Listing one folder, or many in the same round trips."""

import stat
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from filemover.backends.sftp.packets import Attributes, Refusal, Request
from filemover.backends.sftp.protocol import Session
from filemover.errors import NeedsOperator
from filemover.model import Entry, Subfolder
from filemover.text import names

Child = tuple[bytes, bytes, Attributes]
"""A name in a folder, with its `ls -l` line and its attributes."""
Listings = dict[str, list[Entry | Subfolder]]

_PAGES_OF_ONE_FOLDER = 8
_PAGES_OF_ALL_FOLDERS = 128
_MOST_ENTRIES_HELD = 20_000
_TYPES_IN_LS = {b"d": stat.S_IFDIR, b"l": stat.S_IFLNK}


def children(session: Session, folder: str) -> Iterator[Child]:
    """Yield all that the server lists in a folder. Raises Refusal."""
    handle = session.handle(session.ask(Request.OPENDIR, folder))
    pages: deque[int] = deque()
    try:
        while True:
            while len(pages) < _pages_in_flight(session, folders=1):
                pages.append(session.ask(Request.READDIR, handle))
            if not (page := session.names(pages.popleft())):
                return
            yield from page
    finally:
        session.forget(*pages, session.ask(Request.CLOSE, handle))


def entries(session: Session, folder: str, listed: Iterable[Child]) -> Iterator[Entry | Subfolder]:
    for raw_name, ls_line, found in listed:
        # Whatever a server calls a file, it must not lead out of the folder.
        name = names.split(session.decode(raw_name))[1]
        if name in ("", ".", ".."):
            continue
        kind = stat.S_IFMT(found.mode or 0) or _TYPES_IN_LS.get(ls_line[:1], stat.S_IFREG)
        if kind == stat.S_IFDIR:
            yield Subfolder(names.join(folder, name))
        elif kind == stat.S_IFREG:
            yield found.entry(names.join(folder, name))


def list_together(session: Session, folders: Sequence[str]) -> Listings:
    """Return the listings that have reached their end, without a refusal and within the memory."""
    handles = _open_all(session, folders)
    distinct = set(handles.values())
    try:
        # A server that gives the same handle twice keeps only one folder open.
        return _read_all(session, handles) if len(distinct) == len(handles) else {}
    finally:
        session.forget(*(session.ask(Request.CLOSE, handle) for handle in distinct))


def _open_all(session: Session, folders: Sequence[str]) -> dict[str, bytes]:
    requests, handles = {}, {}
    for folder in folders:
        with suppress(NeedsOperator):
            requests[folder] = session.ask(Request.OPENDIR, folder)
    for folder, number in requests.items():
        with suppress(Refusal):
            handles[folder] = session.handle(number)
    return handles


def _read_all(session: Session, handles: dict[str, bytes]) -> Listings:
    whole: Listings = {}
    begun: Listings = {folder: [] for folder in handles}
    while begun:
        count = _pages_in_flight(session, len(begun))
        asked = {
            folder: [session.ask(Request.READDIR, handles[folder]) for _ in range(count)]
            for folder in begun
        }
        for folder, pages in asked.items():
            try:
                for number in pages:
                    if not (page := session.names(number)):
                        whole[folder] = begun.pop(folder)
                        break
                    begun[folder] += entries(session, folder, page)
            except Refusal:
                del begun[folder]
            session.forget(*pages)
        while begun and sum(map(len, [*whole.values(), *begun.values()])) > _MOST_ENTRIES_HELD:
            begun.popitem()
    return whole


def _pages_in_flight(session: Session, folders: int) -> int:
    # A server that answered out of order could report the end before the last page.
    if not session.is_openssh:
        return 1
    return min(_PAGES_OF_ONE_FOLDER, _PAGES_OF_ALL_FOLDERS // folders)
