"""Folders on this machine, mounted shares included."""

import sys
from typing import ClassVar

from filemover.backends.base import Connection, Traits
from filemover.backends.local.store import LocalStore


def is_same_inode(stamp: str, other: str) -> bool:
    """Return False if two stamps show that another file has taken the name."""
    return stamp.partition(":")[0] == other.partition(":")[0]


class LocalConnection(Connection):
    traits: ClassVar[Traits] = Traits(file_system=True, resumes=True, renames=True, sets_mtime=True)

    max_connections: int = sys.maxsize

    def connect(self) -> LocalStore:
        return LocalStore()

    def address(self) -> str:
        return ""
