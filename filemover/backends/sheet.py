"""A Google Sheets book as a source: each tab as a CSV file, or the whole as one xlsx."""

import csv
import io
import json
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import ClassVar, Literal, NamedTuple

from filemover.backends.base import Source, Traits
from filemover.backends.google import GoogleConnection, GoogleId
from filemover.backends.google.exports import MEDIA_TYPES, NATIVE
from filemover.backends.google.failures import Rejected
from filemover.backends.google.naming import segment
from filemover.backends.google.session import Json, Session
from filemover.backends.overflow import overflow_file
from filemover.errors import NeedsOperator, NotFound, SourceChanged
from filemover.model import CHUNK_SIZE, Chunks, Entry

_CELLS_AT_ONCE = 100_000
# Formulas such as IMPORTRANGE change a tab without changing the book's modifiedTime.
_LOOK_AGAIN_SECONDS = 600


class SheetConnection(GoogleConnection):
    """A Google Sheets book, as a source."""

    traits: ClassVar[Traits] = Traits(writable=False)

    sheet_id: GoogleId
    """The book's id or address."""
    format: Literal["csv", "xlsx"] = "csv"
    """`csv` gives each tab as `TAB.csv`; `xlsx` gives the whole book as `TITLE.xlsx`."""

    def connect(self) -> Source:
        kind = _Tabs if self.format == "csv" else _Workbook
        return kind(self.open_session("drive.readonly"), self.sheet_id)

    def address(self) -> str:
        return f"{self.endpoint_url or 'sheet://'}{self.sheet_id}"


class _Version(NamedTuple):
    title: str
    modified: str

    def entry(self, key: str, name: str, occasion: str = "") -> Entry:
        """The stamp changes with the book, and with `occasion`."""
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
        entries = self._entries(self._version())
        return next((e for e in entries if e.path == path and key in (None, e.key)), None)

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
        request = self._session.files.get(
            fileId=self._id, fields="name,mimeType,modifiedTime,trashed", supportsAllDrives=True
        )
        try:
            book = self._session.call(request, "open the book")
        except NotFound:
            raise NeedsOperator(
                f"there is no book {self._id} that {self._session.account} may see",
                "check sheet_id, and share the book with that account",
            ) from None
        if book["mimeType"] != NATIVE + "spreadsheet":
            raise NeedsOperator(
                f"sheet_id names '{book['name']}', which is not a Google Sheets book",
                "save it as Google Sheets, or fetch it with a drive connection",
            )
        if book["trashed"]:
            raise NeedsOperator(f"the book '{book['name']}' is in Drive's trash", "restore it")
        return _Version(book["name"], book["modifiedTime"])


class _Workbook(_Book):
    def _entries(self, version: _Version) -> Sequence[Entry]:
        # Two exports of one book may differ, so only an edit may change the stamp.
        return [version.entry(self._id, version.title.removesuffix(".xlsx") + ".xlsx")]

    def _content(self, entry: Entry) -> Chunks:
        request = self._session.files.export_media(fileId=self._id, mimeType=MEDIA_TYPES["xlsx"])
        return self._session.download(request, f"export {entry.path}", self.chunk_size)


class _Tabs(_Book):
    def _entries(self, version: _Version) -> Sequence[Entry]:
        period = str(int(time.time() // _LOOK_AGAIN_SECONDS))
        # The key is the name, since a tab that is deleted and made again gets another id.
        return [version.entry(title, f"{title}.csv", period) for title in self._grids()]

    def _grids(self) -> dict[str, Json]:
        """The size of each tab that has cells, by title."""
        fields = "sheets.properties(title,sheetType,gridProperties(rowCount,columnCount))"
        request = self._session.spreadsheets.get(spreadsheetId=self._id, fields=fields)
        book = self._session.call(request, "list the book's tabs")
        tabs = (sheet["properties"] for sheet in book.get("sheets", ()))
        return {tab["title"]: tab["gridProperties"] for tab in tabs if tab["sheetType"] == "GRID"}

    def _content(self, entry: Entry) -> Chunks:
        # Sheets leaves out trailing blanks, and the width to pad to is known only at the end.
        with overflow_file(entry.path) as spool:
            width = 0
            for row in self._rows(entry):
                width = max(width, len(row))
                spool.write(json.dumps(row).encode() + b"\n")
            spool.seek(0)
            yield from _as_csv(map(json.loads, spool), width)

    def _rows(self, entry: Entry) -> Iterator[Sequence[str]]:
        """Down to the last row that has a value."""
        if (grid := self._grids().get(entry.key)) is None:
            raise NotFound(f"{entry.path} is gone")
        step = max(1, _CELLS_AT_ONCE // grid["columnCount"])
        given = 0
        for start in range(0, grid["rowCount"], step):
            if rows := self._values(entry, start + 1, min(start + step, grid["rowCount"])):
                yield from (() for _ in range(start - given))
                yield from rows
                given = start + len(rows)

    def _values(self, entry: Entry, first: int, last: int) -> Sequence[Sequence[str]]:
        title = entry.key.replace("'", "''")
        request = self._session.spreadsheets.values().get(
            spreadsheetId=self._id, range=f"'{title}'!{first}:{last}", fields="values"
        )
        try:
            return list(self._session.call(request, f"read {entry.path}").get("values", ()))
        except Rejected:
            self._require(entry)  # The tab may have been renamed or cut short meanwhile.
            raise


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
