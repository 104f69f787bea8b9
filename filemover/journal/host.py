"""This host's name among several, and which local folders are its own."""

import os
import re
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from filemover.journal.database import JournalError
from filemover.text import names

HOST_FILE = "host"
HOST_NAME = re.compile(r"\w[\w.-]{0,252}")


class Host(NamedTuple):
    name: str = ""
    """Empty with SQLite, where there is no other host."""
    shared_folders: Sequence[str] = ()

    def owns(self, connection: str, path: str) -> bool:
        """Return True if the same path is another file on other hosts."""
        if connection or not self.name:
            return False
        return all(names.below(folder, path) is None for folder in self.shared_folders)


ALONE = Host()


def host_name(state_dir: Path) -> str:
    """Return the name noted in the state folder, or else the machine's name."""
    path = state_dir / HOST_FILE
    name = path.read_text(errors="replace").strip() if path.exists() else socket.gethostname()
    if not HOST_NAME.fullmatch(name):
        raise JournalError(
            f"{name!r} cannot be this host's name",
            f"write one of letters, digits, _, - and . into {path}",
        )
    return name


def note_host_name(state_dir: Path, name: str) -> None:
    if not (state_dir / HOST_FILE).exists():
        draft = state_dir / f"{HOST_FILE}.{os.getpid()}"
        with draft.open("w") as file:
            print(name, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(state_dir / HOST_FILE)
