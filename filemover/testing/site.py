"""How the contract's tests reach the files on a server without using the backend under test."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from filemover.backends.base import Connection
from filemover.options import Scope
from filemover.system.secrets import Vault
from filemover.text import names

C = TypeVar("C", bound=Connection)


def make_connection(kind: type[C], /, **options: object) -> C:
    """Build a connection from options as a rules file spells them, such as `timeout="5s"`."""
    return kind.model_validate(options, context=Scope(Vault(Path.cwd(), Path("secrets.ini"))))


class SourceSite(ABC):
    """A folder on a server that is empty when a test starts. Paths are relative to `root`."""

    root = ""
    """The folder's path, as a rule writes it after the connection's name and colon."""

    @abstractmethod
    def connection(self) -> Connection:
        """Return a connection to the server."""

    @abstractmethod
    def put(self, path: str, content: bytes) -> None:
        """Create or replace a file, with any folders that it needs."""

    def path(self, path: str = "") -> str:
        """Return the path by which the backend knows a file of this site."""
        return names.join(self.root, path)


class StoreSite(SourceSite):
    """A folder that the backend can also write to."""

    refused_characters = ""
    """The characters that no name on this store can hold."""

    @abstractmethod
    def take(self, path: str) -> None:
        """Remove a file, and leave its folder."""

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """Return the content of every file by its path, hidden files too."""

    def leftovers(self) -> Sequence[object]:
        """Return the unfinished uploads that `files` cannot see, such as S3's open ones."""
        return []
