"""A server's files in memory, with its habits, its faults and a record of who changed what."""

from dataclasses import dataclass
from itertools import count, cycle

from filemover.backends.renaming import is_temporary
from tests.simulator.kernel import kernel

FILEMOVER = "filemover"
HABITS = {
    "no_rename": "objects appear whole when an upload is completed, as on S3",
    "one_request": "a small object is sent and published by one request",
    "overwriting_rename": "a rename replaces whatever has the name",
    "redating_rename": "a rename gives the file a new time",
    "whole_seconds": "a stamp is only the size and whole seconds",
    "read_once": "a producer's file is gone once it has been read",
    "hidden_dot_files": "names that start with a dot cannot be listed or looked at",
    "refused_dot_files": "no file may get a name that starts with a dot",
    "session_limit": "a third session is refused, as if its password were wrong",
    "one_session": "a second session is dropped in the handshake",
    "no_sizes": "no size is stated, as under `trust_size: false`",
    "fixed_times": "a file's time cannot be set",
    "shown_writers": "writers can be seen, and a source is removed in one request, as on SMB",
    "stages_together": "small files are written and read back together, as on OpenSSH",
    "server_copy": "the server copies a file itself, but every third time refuses or spoils it",
    "server_hash": "the server hashes a file itself, but every third time refuses or spoils it",
    "blocks": "a staged object cannot be seen, and any write to its name wipes it, as on Azure",
    "posts": "a file is sent in one request and cannot be seen again, as by HTTP POST or mail",
    "mails": "a post is a mail to two people, and the files are what one of them receives",
    "ignores_case": "a name leads to a file in any letter case, though its disk can hold both",
    "one_address": "it is an account at an address that it shares with the other server",
    "local": "writers can be seen, and a power cut drops what was not synced",
}


@dataclass(eq=False, slots=True)
class File:
    data: bytes
    mtime: float
    author: str
    path: str = ""
    """The file's last name that was not temporary."""
    number: int = 0
    changed_at: float = 0.0
    is_open: bool = False
    """True while the file's author has yet to write the rest."""
    is_synced: bool = True
    was_read: bool = False
    token: str = ""
    """The token of the upload that made the file."""


def folder_of(path):
    return path.rpartition("/")[0]


class Unobserved:
    """An observer that ignores a server's events. Temporary names cause no events."""

    def appeared(self, server, file, by):
        """Note that a file has got a final name or, if written in place, its last byte."""

    def vanished(self, server, file, by, successor):
        """Note that a file is gone. `successor` is the file that has replaced it, if any."""

    def acknowledged(self, server, token):
        """Note that the running thread has been told that this upload has its final name."""

    def reverted(self, server, file, *, is_back):
        """Note that a power cut has undone a file's removal, or else its appearance."""


class Server:
    def __init__(self, name, habits=(), observer=None):
        self.name = name
        self.habits = frozenset(habits)
        self.observer = observer or Unobserved()
        self.files = {}
        self.folders = {""}
        self.uploads = {}
        """On an object store, the uploads that are yet to be completed, by token."""
        self.blocks = {}
        """Under `blocks`, the staged content of each name."""
        self.sessions = []
        self.is_published = {}
        """By token, True if an upload that was begun has got its final name."""
        self.fault = None
        """The server's fault until it is healed: `down`, `full` or `refusing`."""
        self.cuts = []
        """How the next requests that change something will fail. None lets one pass."""
        self.refusals = {}
        """Under `mails`, the reply for each recipient that is refused until it is healed."""
        self.lost_replies = 0
        self.turns = cycle(("works", "works", "refuses", "works", "works", "spoils"))
        """How each request for the server's own copy or hash turns out."""
        self._unsynced = {}
        self._numbers = count(1)

    @property
    def lag(self):
        """Return how far the server's clock is behind. Only the local disk has the host's clock."""
        return kernel.set_back if "local" in self.habits else 0

    @property
    def now(self):
        return kernel.now - self.lag

    def path_for(self, path):
        """Return the path of the file that a path leads to, which may be spelled another way."""
        if path in self.files or "ignores_case" not in self.habits:
            return path
        return next((each for each in self.files if each.lower() == path.lower()), path)

    def put(self, path, file):
        """Give a new file a name, in place of any other."""
        file.number = next(self._numbers)
        self.blocks.pop(path, None)
        self._link(path, file, file.author)

    def rename(self, old, new):
        file = self.files[old]
        if "local" in self.habits and folder_of(old) != folder_of(new):
            self._join_folders(folder_of(old), folder_of(new))
        self._set(old, None, FILEMOVER)
        if "redating_rename" in self.habits:
            file.mtime = self.now
        self._link(new, file, FILEMOVER)

    def _join_folders(self, *folders):
        """Have the folders' changes reach the disk together, as a rename is never half done."""
        groups = [self._unsynced.setdefault(each, {}) for each in folders]
        joined = groups[0] | groups[1]
        for folder, group in self._unsynced.items():
            if any(group is each for each in groups):
                self._unsynced[folder] = joined

    def finish(self, file, data, mtime=None):
        """Write the rest of an open file."""
        file.data, file.is_open = data, False
        file.mtime, file.changed_at = mtime or self.now, self.now
        if self.files.get(file.path) is file:
            self._announce(file, file.author)

    def remove(self, path, by):
        file = self.files[path]
        self._set(path, None, by)
        if file.path:
            self.observer.vanished(self, file, by, None)
        return file

    def make_folder(self, folder):
        while folder not in self.folders:
            self.folders.add(folder)
            folder = folder_of(folder)

    def _link(self, path, file, by):
        replaced = self.files.get(path)
        self._set(path, file, by)
        file.changed_at = self.now
        self.make_folder(folder_of(path))
        if is_temporary(path):
            return
        file.path = path
        if replaced:
            self.observer.vanished(self, replaced, by, file)
        self._announce(file, by)

    def _announce(self, file, by):
        if not file.is_open:
            self.is_published[file.token] = True
        self.observer.appeared(self, file, by)

    def _set(self, path, file, by):
        if by != FILEMOVER:
            # A file system keeps the changes of a folder in order, and the others' are durable.
            self.sync_folder(folder_of(path))
        elif "local" in self.habits:
            self._unsynced.setdefault(folder_of(path), {}).setdefault(path, self.files.get(path))
        if file:
            self.files[path] = file
        else:
            del self.files[path]

    def sync_folder(self, folder):
        self._unsynced.pop(folder, {}).clear()

    def lose_power(self, random):
        """Undo the changes of some folders that were not synced, and empty unsynced files."""
        for earlier in self._unsynced.values():
            if random.random() < 0.7:
                self._revert(earlier)
            earlier.clear()
        self._unsynced.clear()
        for file in self.files.values():
            if not file.is_synced:
                file.data, file.is_synced, file.is_open = b"", True, True
                self._unpublish(file)

    def _revert(self, earlier):
        present = [self.files.pop(path) for path in earlier if path in self.files]
        self.files.update({path: file for path, file in earlier.items() if file})
        for file in present:
            if file.token and file is not self.files.get(file.path):
                self._unpublish(file)
                file.path = ""
        for file in earlier.values():
            if file and file.path and file not in present:
                self.observer.reverted(self, file, is_back=True)

    def _unpublish(self, file):
        if file.path:
            self.is_published[file.token] = False
            self.observer.reverted(self, file, is_back=False)
