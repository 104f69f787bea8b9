"""Folders and books in the fake Google, as their owners see them."""

import csv
import io

from filemover.text import names
from tests.servers.google.accounts import PERSON, ROBOT
from tests.servers.google.files import FOLDER, NATIVE
from tests.servers.site import Site


class DriveSite(Site):
    """A person's folder in My Drive, or a folder in a shared drive that a service account runs."""

    def __init__(self, google, shared):
        self.google, self.drive = google, google.drive
        roles = {ROBOT: "organizer"} if shared else {PERSON: "writer"}
        self.top = self.drive.add(
            "Top", None, mime_type=FOLDER, is_shared_drive=shared, roles=roles
        )
        self.root = "work" if shared else ""
        self.folder()
        accounts = google.accounts
        self.options = {
            "type": "drive",
            "folder_id": self.top.id,
            "credentials_file": accounts.key_file() if shared else accounts.user_file(),
            "endpoint_url": google.url,
        }

    def folder(self, path=""):
        """Return a folder below the root, and make it if need be."""
        with self.google.lock:
            folder = self.top
            for name in filter(None, self.path(path).split("/")):
                folder = self._child(folder, name) or self.drive.add(name, folder, mime_type=FOLDER)
            return folder

    def file(self, path):
        folder, name = names.split(path)
        with self.google.lock:
            return self._child(self.folder(folder), name)

    def _child(self, folder, name):
        return next((file for file in self.drive.children(folder) if file.name == name), None)

    def add(self, name, content=None, parent=None, **attributes):
        """Add a file, even if its name is in use."""
        with self.google.lock:
            return self.drive.add(name, parent or self.folder(), content, **attributes)

    def put(self, path, content):
        folder, name = names.split(path)
        with self.google.lock:
            if file := self.file(path):
                self.drive.write(file, content)
            else:
                self.add(name, content, self.folder(folder))

    def take(self, path):
        with self.google.lock:
            del self.drive.files[self.file(path).id]

    def files(self):
        """Return the files. A duplicate name gets " (again)", so that comparisons fail."""
        found = {}
        with self.google.lock:
            for path, file in self._walk(self.folder(), ""):
                while path in found:
                    path += " (again)"
                found[path] = file.content
        return found

    def _walk(self, folder, path):
        for file in self.drive.children(folder):
            if file.mime_type == FOLDER:
                yield from self._walk(file, names.join(path, file.name))
            elif file.blob:
                yield names.join(path, file.name), file

    def trash(self):
        with self.google.lock:
            return [file.name for file in self.drive.files.values() if file.trashed]


class SheetSite(Site):
    """A book whose tabs are put and seen as CSV files. They are seen with CRLF line ends."""

    def __init__(self, google):
        self.google = google
        self.book = google.drive.add(
            "Book", None, mime_type=NATIVE + "spreadsheet", roles={ROBOT: "reader"}
        )
        self.options = {
            "type": "sheet",
            "sheet_id": self.book.id,
            "credentials_file": google.accounts.key_file(),
            "endpoint_url": google.url,
        }

    def put(self, path, content):
        rows = list(csv.reader(io.StringIO(content.decode(), newline="")))
        with self.google.lock:
            self.book.tabs[path.removesuffix(".csv")] = rows
            self.book.touch()

    def take(self, path):
        with self.google.lock:
            del self.book.tabs[path.removesuffix(".csv")]
            self.book.touch()

    def files(self):
        with self.google.lock:
            return {f"{title}.csv": _as_csv(rows) for title, rows in self.book.tabs.items()}


def _as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
