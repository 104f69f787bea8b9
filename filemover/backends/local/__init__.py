"""Folders on this machine, mounted shares included."""

from typing import ClassVar

from filemover.backends.base import Connection, Traits
from filemover.backends.local.store import LocalStore


class LocalConnection(Connection):
    traits: ClassVar[Traits] = Traits(file_system=True)

    def connect(self) -> LocalStore:
        return LocalStore()

    def address(self) -> str:
        return ""
