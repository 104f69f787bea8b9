"""Where a row takes its files from, and where it puts them."""

import posixpath
import re
from typing import Literal, NamedTuple

from filemover.config.table.rows import Row
from filemover.rules.false_folders import mistake_in_local_folder, mistake_in_separators

Side = Literal["Source", "Dest"]

LOCAL = "local"
READ_ONLY = ("sheet", "http")

_WORDS = ("linux", "ftp", "sftp", "aws", "drive", "sheet", "http")
_OTHER_TYPES = {"linux": "sftp", "ftp": "sftp", "aws": "s3"}
"""The words in a table that are not also a connection's `type`."""


class Place(NamedTuple):
    """The five cells that describe one end of a row."""

    row: Row
    side: Side
    kind: str
    """LOCAL, or a connection's `type`."""

    def column(self, name: str) -> str:
        return f"{self.side}_{name}"

    def cell(self, name: str) -> str:
        return self.row[self.column(name)]

    @property
    def folder(self) -> str:
        return "" if self.kind == "sheet" else re.sub("^/+", "/", self.cell("Dir"))

    @property
    def folder_mistake(self) -> str | None:
        """Why a rules file would refuse the folder, such as for a Windows share."""
        if self.kind == LOCAL:
            return mistake_in_local_folder(self.cell("Dir"))
        return mistake_in_separators(self.folder)

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal for two places that are one folder, however it is spelled."""
        folder = posixpath.normpath(self.folder)
        if self.kind == LOCAL:
            return self.kind, folder
        if self.kind == "sftp":
            home = "" if folder.startswith("/") else self.cell("Userid")
            return self.kind, self.cell("Server").lower(), home, folder
        return self.kind, self.cell("Server"), folder.strip("/") or "."


def place_of(row: Row, side: Side) -> Place:
    """If its kind is wrong, a local one stands in, so that the rest of the row can be checked."""
    column = f"{side}_Linux_Ftp_Aws_Drive"
    word = row[column].lower()
    choices = [each for each in _WORDS if side == "Source" or each not in READ_ONLY]
    if word not in choices:
        role = "source" if side == "Source" else "destination"
        cause = f"this is not a kind of {role}" if word else "this is empty"
        row.error(column, f"{cause}; use one of: {', '.join(choices)}")
        return Place(row, side, LOCAL)
    is_local = word == "linux" and row[f"{side}_Server"].lower() in ("", "localhost")
    return Place(row, side, LOCAL if is_local else _OTHER_TYPES.get(word, word))
