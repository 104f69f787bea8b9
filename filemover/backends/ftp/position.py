"""A session's working folder, tracked so that relative paths start at the login folder."""

import re
import time

from filemover.text import names

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
# A working folder follows a rename, so after a while its path may lead to another folder.
_TRUSTED_SECONDS = 5.0


def folder_in(reply: str) -> str:
    """Return the folder that a reply to PWD names, or an empty string."""
    found = _QUOTED.search(reply)
    return found[1].replace('""', '"') if found else ""


class Position:
    def __init__(self, login_folder: str = "") -> None:
        self.login_folder = login_folder
        """The folder as PWD names it: empty if PWD is denied, and not a path on IBM i and z/OS."""
        self._entered = ""
        self._entered_at = 0.0

    def note_entered(self, folder: str) -> None:
        self._entered, self._entered_at = folder, time.monotonic()

    def absolute(self, path: str) -> str:
        """Return `path` from the server's top, or as it is if the login folder has no path."""
        is_known = self.login_folder.startswith("/") and not path.startswith("/")
        return names.join(self.login_folder, path) if is_known else path

    def is_in(self, folder: str) -> bool:
        """Return True if `folder` has no absolute path and is the working folder."""
        return not self.absolute(folder).startswith("/") and self._below(folder) == ""

    def argument(self, path: str) -> str | None:
        """Return `path` as a command needs it, or None if only the login folder leads to it."""
        whole = self.absolute(path)
        if whole.startswith("/"):
            return whole
        tail = self._below(path) if self._entered else path or "."
        if not tail:
            return None
        # A server could take these characters for an option, a home folder or padding.
        return f"./{tail}" if tail[0] in "-~ " else tail

    def _below(self, path: str) -> str | None:
        if self._entered and time.monotonic() - self._entered_at > _TRUSTED_SECONDS:
            return None
        return names.below(self._entered, path)
