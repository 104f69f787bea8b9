"""The two methods of Sheets that read a book."""

import re

from tests.servers.google.files import NATIVE
from tests.servers.google.messages import require


class Sheets:
    def __init__(self, drive):
        self._drive = drive

    def _tabs(self, call):
        book = self._drive.find(call, call.parameters["spreadsheetId"], shared_drives=True)
        require(book.mime_type == NATIVE + "spreadsheet", "Not supported for this document")
        return book.tabs

    def get(self, call):
        tabs = self._tabs(call).items()
        return {
            "sheets": [{"properties": {"title": title, **_shape(rows)}} for title, rows in tabs]
        }

    def values(self, call):
        found = re.fullmatch(r"'((?:[^']|'')+)'(?:!([1-9]\d*):(\d+))?", call.parameters["range"])
        rows = found and self._tabs(call).get(found[1].replace("''", "'"))
        require(rows is not None, f"Unable to parse range: {call.parameters['range']}")
        height = _shape(rows)["gridProperties"]["rowCount"]
        first, last = int(found[2] or 1), int(found[3] or height)
        require(first <= last <= height, "Exceeds grid limits")
        values = _trimmed([_trimmed(row) for row in rows[first - 1 : last]])
        return {"range": f"'{found[1]}'!A{first}:Z{last}"} | ({"values": values} if values else {})


def _shape(rows):
    if rows is None:
        return {"sheetType": "OBJECT"}
    grid = {"rowCount": max(1000, len(rows)), "columnCount": max([26, *map(len, rows)])}
    return {"sheetType": "GRID", "gridProperties": grid}


def _trimmed(values):
    return values[: max((place + 1 for place, value in enumerate(values) if value), default=0)]
