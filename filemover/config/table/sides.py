"""Where a row takes its files from, and where it puts them."""

import posixpath
import re
from typing import Literal, NamedTuple

from filemover.config.table.rows import Row
from filemover.rules.folder_mistakes import mistake_in_local_folder, mistake_in_separators

Prefix = Literal["Source", "Dest"]

LOCAL = "local"
READ_ONLY = ("sheet", "http")

_WORDS = ("linux", "ftp", "sftp", "aws", "drive", "sheet", "http")
_OTHER_TYPES = {"linux": "sftp", "ftp": "sftp", "aws": "s3"}
"""The words in a table that are not also a connection's `type`."""


class RowSide(NamedTuple):
    """The cells that describe a row's source or its destination."""

    row: Row
    prefix: Prefix
    kind: str
    """LOCAL, or a connection's `type`."""

    def column(self, name: str) -> str:
        return f"{self.prefix}_{name}"

    def cell(self, name: str) -> str:
        return self.row[self.column(name)]

    @property
    def folder(self) -> str:
        return "" if self.kind == "sheet" else re.sub("^/+", "/", self.cell("Dir"))

    @property
    def folder_mistake(self) -> str | None:
        """The reason why a rules file would refuse the folder, such as a Windows share."""
        if self.kind == LOCAL:
            return mistake_in_local_folder(self.cell("Dir"))
        return mistake_in_separators(self.folder)

    @property
    def identity(self) -> tuple[str, ...]:
        """A value that is equal for two sides with the same folder, however it is spelled."""
        folder = posixpath.normpath(self.folder)
        if self.kind == LOCAL:
            return self.kind, folder
        if self.kind == "sftp":
            home = "" if folder.startswith("/") else self.cell("Userid")
            return self.kind, self.cell("Server").lower(), home, folder
        return self.kind, self.cell("Server"), folder.strip("/") or "."


def read_side(row: Row, prefix: Prefix) -> RowSide:
    """Read one side of a row. A wrong kind counts as local, so that the rest can be checked."""
    column = f"{prefix}_Linux_Ftp_Aws_Drive"
    word = row[column].lower()
    choices = [each for each in _WORDS if prefix == "Source" or each not in READ_ONLY]
    if word not in choices:
        role = "source" if prefix == "Source" else "destination"
        cause = f"this is not a kind of {role}" if word else "this is empty"
        row.error(column, f"{cause}; use one of: {', '.join(choices)}")
        return RowSide(row, prefix, LOCAL)
    is_local = word == "linux" and row[f"{prefix}_Server"].lower() in ("", "localhost")
    return RowSide(row, prefix, LOCAL if is_local else _OTHER_TYPES.get(word, word))
