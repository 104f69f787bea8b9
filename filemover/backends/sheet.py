"""A Google Sheets book as a source: each tab as a CSV file, or the whole as one xlsx."""

import csv
import hashlib
import io
import json
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import itemgetter
from typing import ClassVar, Literal, NamedTuple

from filemover.backends.base import Source, Traits
from filemover.backends.google import GoogleConnection, GoogleLink
from filemover.backends.google.exports import NATIVE, export
from filemover.backends.google.failures import Rejected, not_google
from filemover.backends.google.naming import segment
from filemover.backends.google.session import Json, Session
from filemover.backends.google.value_range import rows_in
from filemover.errors import NeedsOperator, NotFound, SourceChanged
from filemover.model import CHUNK_SIZE, Chunks, Entry
from filemover.system.streams import overflow_file

# One request shows one version, but Google gives it only three minutes.
_CELLS_AT_ONCE = 1_000_000
# Formulas such as IMPORTRANGE change a tab without changing the book's modifiedTime.
_LOOK_AGAIN_SECONDS = 600


class _Grid(NamedTuple):
    height: int
    width: int

    @property
    def page_height(self) -> int:
        return max(1, _CELLS_AT_ONCE // self.width)

    @property
    def is_paged(self) -> bool:
        return self.height > self.page_height


_Grids = dict[str, _Grid]
"""The size of each tab that has cells, by title."""


class SheetConnection(GoogleConnection):
    """A Google Sheets book, as a source."""

    traits: ClassVar[Traits] = Traits(writable=False)

    sheet_id: GoogleLink
    """The book's id or address."""
    format: Literal["csv", "xlsx"] = "csv"
    """`csv` gives each tab as `TAB.csv`; `xlsx` gives the whole book as `TITLE.xlsx`."""

    def connect(self) -> Source:
        kind = _Tabs if self.format == "csv" else _Workbook
        return kind(self.open_session("drive.readonly", self.sheet_id), self.sheet_id.id)

    def address(self) -> str:
        return f"{self.endpoint_url or 'sheet://'}{self.sheet_id.id}"


class _Version(NamedTuple):
    title: str
    modified: str

    def entry(self, key: str, name: str, occasion: str = "") -> Entry:
        """Return an entry whose stamp changes with the book and with `occasion`."""
        mtime = datetime.fromisoformat(self.modified).timestamp()
        return Entry(key, segment(name), None, mtime, f"{self.modified}/{occasion}")


class _Book(Source):
    def __init__(self, session: Session, book_id: str) -> None:
        self._session = session
        self._id = book_id

    @abstractmethod
    def _entries(self, version: _Version) -> Sequence[Entry]: ...

    @abstractmethod
    def _content(self, entry: Entry) -> Chunks: ...

    def list(self, folder: str, recursive: bool) -> Iterator[Entry]:
        if folder:
            raise NotFound(
                f"a book has no folder {folder}",
                "write nothing after the connection's colon, and pick tabs with match",
            )
        yield from self._entries(self._version())

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        return _find(self._entries(self._version()), path, key)

    def read(self, entry: Entry) -> Chunks:
        self._require(entry)
        yield from self._content(entry)
        self._require(entry)

    def close(self) -> None:
        self._session.close()

    def _require(self, entry: Entry) -> None:
        if self._version().modified != entry.stamp.partition("/")[0]:
            raise SourceChanged(f"the book that holds {entry.path} has changed")

    def _version(self) -> _Version:
        fields = ("name", "mimeType", "modifiedTime", "trashed")
        request = self._session.files.get(
            fileId=self._id, fields=",".join(fields), supportsAllDrives=True
        )
        try:
            title, kind, modified, trashed = self._session.call(
                request, "open the book", itemgetter(*fields)
            )
        except NotFound:
            raise NeedsOperator(
                f"there is no book {self._id} that {self._session.account} may see",
                "check sheet_id, and share the book with that account",
            ) from None
        if kind != NATIVE + "spreadsheet":
            raise NeedsOperator(
                f"sheet_id names '{title}', which is not a Google Sheets book",
                "save it as Google Sheets, or fetch it with a drive connection",
            )
        if trashed:
            raise NeedsOperator(f"the book '{title}' is in Drive's trash", "restore it")
        return _Version(title, modified)


class _Workbook(_Book):
    def _entries(self, version: _Version) -> Sequence[Entry]:
        # Two exports of one book may differ, so only an edit may change the stamp.
        return [version.entry(self._id, version.title.removesuffix(".xlsx") + ".xlsx")]

    def _content(self, entry: Entry) -> Chunks:
        return export(self._session, self._id, "xlsx", entry.path, self.chunk_size)


class _Tabs(_Book):
    """The tabs as files. Each listing asks for them anew, and serves the reads that follow.

    Drive's time can lag, so the last listing never shows that a tab is absent, nor how to page it.
    """

    def __init__(self, session: Session, book_id: str) -> None:
        super().__init__(session, book_id)
        self._last_grids: _Grids = {}
        self._last_stamp = ""

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        version = self._version()
        known = _find(_tab_entries(version, self._last_grids), path, key)
        if known and known.stamp == self._last_stamp:
            return known
        return _find(self._entries(version), path, key)

    def _entries(self, version: _Version) -> Sequence[Entry]:
        entries = _tab_entries(version, self._grids())
        self._last_stamp = entries[0].stamp if entries else ""
        return entries

    def _grids(self) -> _Grids:
        fields = "sheets.properties(title,sheetType,gridProperties(rowCount,columnCount))"
        request = self._session.spreadsheets.get(spreadsheetId=self._id, fields=fields)
        self._last_grids = self._session.call(request, "list the book's tabs", _parse_grids)
        return self._last_grids

    def _content(self, entry: Entry) -> Chunks:
        # Sheets leaves out trailing blanks, and the width to pad to is known only at the end.
        with overflow_file(entry.path) as spool:
            width = 0
            for row in self._rows(entry):
                width = max(width, len(row))
                spool.write(_as_line(row))
            spool.seek(0)
            yield from _as_csv(map(json.loads, spool), width)

    def _rows(self, entry: Entry) -> Iterator[Sequence[str]]:
        """Yield the rows down to the last that has a value, all as they were at one moment."""
        grid = self._last_grids.get(entry.key) if entry.stamp == self._last_stamp else None
        if grid is None or grid.is_paged:
            grid, self._last_stamp = self._grids().get(entry.key), entry.stamp
        if grid is None:
            raise NotFound(f"{entry.path} is gone")
        if not grid.is_paged:
            yield from self._values(entry)
            return
        height, step = grid.height, grid.page_height
        # Drive's time can lag by minutes, so only the cells themselves show an edit. Each later
        # page is read both before and after the first, which fixes the moment.
        pages = {top: f"!{top + 1}:{min(top + step, height)}" for top in range(0, height, step)}
        earlier = {top: _hash(self._values(entry, span)) for top, span in pages.items() if top}
        changed = SourceChanged(f"the cells of {entry.path} changed while it was read")
        given = 0
        for top, span in pages.items():
            digest = hashlib.sha256()
            for number, row in enumerate(self._values(entry, span), top):
                digest.update(_as_line(row))
                yield from (() for _ in range(number - given))
                yield row
                given = number + 1
            if top and digest.digest() != earlier[top]:
                raise changed
        if self._grids().get(entry.key) != grid:
            raise changed

    def _values(self, entry: Entry, span: str = "") -> Iterator[Sequence[str]]:
        """Yield the rows of one request, by default for the whole tab."""
        title, action = entry.key.replace("'", "''"), f"read {entry.path}"
        request = self._session.spreadsheets.values().get(
            spreadsheetId=self._id, range=f"'{title}'{span}", fields="range,values"
        )
        try:
            with self._session.stream(request, action) as reply:
                try:
                    yield from rows_in(reply.iter_bytes(self.chunk_size))
                except ValueError:
                    raise not_google(reply, action) from None
        except Rejected:
            # The tab may have been renamed or cut short meanwhile.
            self._require(entry)
            if span or entry.key not in self._grids():
                raise SourceChanged(f"the tab of {entry.path} changed while it was read") from None
            raise


def _find(entries: Sequence[Entry], path: str, key: str | None) -> Entry | None:
    return next((e for e in entries if e.path == path and key in (None, e.key)), None)


def _tab_entries(version: _Version, grids: _Grids) -> Sequence[Entry]:
    period = str(int(time.time() // _LOOK_AGAIN_SECONDS))
    # The key is the name, since a tab that is deleted and made again gets another id.
    return [version.entry(title, f"{title}.csv", period) for title in grids]


def _parse_grids(book: Json) -> _Grids:
    tabs = (sheet["properties"] for sheet in book["sheets"])
    sizes = {tab["title"]: tab["gridProperties"] for tab in tabs if tab["sheetType"] == "GRID"}
    return {title: _Grid(size["rowCount"], size["columnCount"]) for title, size in sizes.items()}


def _as_line(row: Sequence[str]) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _hash(rows: Iterator[Sequence[str]]) -> bytes:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(_as_line(row))
    return digest.digest()


def _as_csv(rows: Iterator[list[str]], width: int) -> Chunks:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(row + [""] * (width - len(row)))
        if text.tell() >= CHUNK_SIZE:
            yield text.getvalue().encode()
            text.seek(0)
            text.truncate()
    if text.tell():
        yield text.getvalue().encode()
