"""Lookups by path, where Drive knows only ids. Folders with the same name count as one.

Nothing is cached: a folder keeps its id when it is renamed, moved or trashed.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

from filemover.backends.drive import recent
from filemover.backends.drive.node import FIELDS, FOLDER, Node
from filemover.backends.google.failures import Exists, NotMember, Rejected
from filemover.backends.google.naming import has_substitutes
from filemover.backends.google.session import Json, Session
from filemover.errors import NeedsOperator, NotFound, SourceChanged, TryLater
from filemover.model import Entry
from filemover.text import names

_MOST_RESTARTS = 3


class _Page(NamedTuple):
    nodes: list[Node]
    is_incomplete: bool
    next_token: str | None


class Tree:
    def __init__(self, session: Session, top_id: str, exports: Mapping[str, str]) -> None:
        self._session = session
        self._top_id = top_id
        self._exports = exports
        self._is_member: bool | None = None
        """False if the account was given a folder but not its shared drive; None until known."""
        self.check_top()

    def _parse(self, resource: Json) -> Node:
        self._session.note_resource_key(resource["id"], resource.get("resourceKey"))
        return Node(resource, self._exports)

    def check_top(self) -> None:
        """Raise if `folder_id` is inaccessible, since its files would then just seem absent."""
        top = self.fetch(self._top_id)
        if top is None:
            raise NeedsOperator(
                f"Drive has no folder {self._top_id} that {self._session.account} may see",
                "check folder_id, and share the folder with that account",
            )
        if not top.is_folder:
            raise NeedsOperator(
                f"folder_id names '{top.name}', which is not a folder",
                "open the folder itself in a browser, and copy its address",
            )
        if top.trashed:
            raise NeedsOperator(f"the folder '{top.name}' is in Drive's trash", "restore it")
        self.top = top

    def get(self, file_id: str) -> Node | None:
        """Return the file with this id, or None if it is deleted or trashed."""
        node = self.fetch(file_id)
        if node and not node.trashed:
            return node
        self.check_top()
        return None

    def find(self, file_id: str, path: str) -> Node | None:
        """Return what `get` does, also for a file whose resource key only a listing reveals."""
        node = self.get(file_id)
        if node is None and self._session.has_resource_keys:
            folder, name = names.split(path)
            found = self.named(self.folders(folder), name)
            return next((each for each in found if each.id == file_id), None)
        return node

    def require(self, entry: Entry) -> Node:
        """Return the entry's file, or raise unless it still has that version and name."""
        node = self.find(entry.key, entry.path)
        if node is None:
            raise NotFound(f"{entry.path} is gone")
        if node.stamp != entry.stamp or node.name != names.split(entry.path)[1]:
            raise SourceChanged(f"{entry.path} has changed")
        return node

    def update(self, node: Node, changes: Json, action: str, *, once: bool = False) -> Node:
        """Apply the changes, and return the file as it is then."""

        def parse(resource: Json) -> Node:
            updated = self._parse(resource)
            if updated.id != node.id or (changes.get("trashed") and not updated.trashed):
                raise ValueError("the reply does not show the change")
            return updated

        request = self._session.files.update(
            fileId=node.id, body=changes, fields=FIELDS, supportsAllDrives=True
        )
        return (self._session.commit if once else self._session.call)(request, action, parse)

    def fetch(self, file_id: str) -> Node | None:
        """Return the file with this id, even if it is trashed."""
        request = self._session.files.get(fileId=file_id, fields=FIELDS, supportsAllDrives=True)
        try:
            return self._session.call(request, "look in Drive", self._parse)
        except NotFound:
            return None

    def folders(self, path: str, *, make: bool = False) -> list[Node]:
        """Return every folder at `path`, the oldest first."""
        found = [self.top]
        for name in filter(None, path.split("/")):
            parents, found = found, self._subfolders(found, name)
            if make and not found:
                with recent.name_lock(parents[0].id, name):
                    found = self._subfolders(parents, name) or [self._make(parents[0], name)]
        return found

    def _subfolders(self, parents: Sequence[Node], name: str) -> list[Node]:
        found = (node for node in self.children(parents, name) if node.is_folder)
        return sorted(found, key=lambda node: (node.created, node.id))

    def _make(self, parent: Node, name: str) -> Node:
        folder_id = self.new_id()
        body = {"id": folder_id, "name": name, "mimeType": FOLDER, "parents": [parent.id]}
        request = self._session.files.create(body=body, fields="id", supportsAllDrives=True)
        try:
            with suppress(Exists):  # An earlier try went through.
                self._session.call(request, f"make the folder {name}", itemgetter("id"))
        finally:
            recent.note(folder_id, parent.id, name)
        if folder := self.get(folder_id):
            return folder
        raise TryLater(f"the folder {name} was removed as soon as it was made")

    def new_id(self) -> str:
        """Return an id with which a create can be repeated without making a second file."""
        request = self._session.files.generateIds(count=1, fields="ids")
        return self._session.call(request, "get an id from Drive", lambda got: str(got["ids"][0]))

    def named(self, parents: Sequence[Node], name: str) -> list[Node]:
        """Return the files that have this name now, each confirmed by its id."""
        ids = [node.id for node in self.children(parents, name)]
        return [node for node in map(self.get, ids) if node and is_at(node, parents, name)]

    def children(self, parents: Sequence[Node], name: str | None = None) -> Iterator[Node]:
        for parent in parents:
            if not parent.can_be_listed:
                raise NeedsOperator(
                    f"{self._session.account} may not look into the folder '{parent.name}'",
                    "share the folder with that account",
                )
            unlisted = recent.unlisted(parent.id, name)
            for node in self.search(self._query(parent, name), parent):
                # Drive's search ignores letter case.
                if name in (None, node.name):
                    recent.forget(node.id, node.name)
                    unlisted.pop(node.id, None)
                    yield node
            for file_id, noted_name in unlisted.items():
                late = self.get(file_id)
                if late is None or late.parent != parent.id:
                    recent.forget(file_id, noted_name)
                elif name in (None, late.name):
                    yield late

    def trashed_any_child(self, trashed_folder: Node) -> bool:
        """Return True if the folder holds anything that is in the trash only because of it."""
        pages = self._pages(f"{quoted(trashed_folder.id)} in parents", trashed_folder)
        return any(not node.explicitly_trashed for page in pages for node in page.nodes)

    def _query(self, parent: Node, name: str | None) -> str:
        query = f"{quoted(parent.id)} in parents and trashed = false"
        if name is not None and not has_substitutes(name):
            stem, _, suffix = name.rpartition(".")
            spellings = [name, stem] if suffix in self._exports.values() else [name]
            query += f" and ({' or '.join(f'name = {quoted(each)}' for each in spellings)})"
        return query

    def search(self, query: str, parent: Node) -> Iterator[Node]:
        """Yield each match of a query once. `parent` is a folder that holds all the matches."""
        seen = set()
        for page in self._pages(query, parent):
            if page.is_incomplete:
                raise TryLater(f"Drive gave an incomplete listing of '{parent.name}'")
            for node in page.nodes:
                if node.id not in seen:
                    seen.add(node.id)
                    yield node

    def _parse_page(self, page: Json) -> _Page:
        nodes = [self._parse(resource) for resource in page["files"]]
        return _Page(nodes, page.get("incompleteSearch", False), page.get("nextPageToken"))

    def _pages(self, query: str, parent: Node) -> Iterator[_Page]:
        token, restarts = None, 0
        while True:
            drive = None if self._is_member is False else parent.drive
            request = self._session.files.list(
                q=query,
                fields=f"nextPageToken,incompleteSearch,files({FIELDS})",
                pageSize=1000,
                pageToken=token,
                corpora="drive" if drive else "user",
                driveId=drive,
                includeItemsFromAllDrives=True,
                supportsAllDrives=True,
            )
            try:
                page = self._session.call(request, f"list '{parent.name}'", self._parse_page)
            except (NotMember, NotFound) as error:
                # Drive may also deny to an outsider that the shared drive exists.
                if drive and self._is_member is None:
                    self._is_member = False
                    continue
                # To the engine, NotFound would say that a file is gone.
                raise NeedsOperator(error.cause, "check that it is still shared") from None
            except Rejected as error:
                if token is None:
                    raise
                if restarts == _MOST_RESTARTS:
                    raise TryLater(error.cause) from None
                token, restarts = None, restarts + 1
                continue
            if drive:
                self._is_member = True
            yield page
            if not (token := page.next_token):
                return


def is_at(node: Node, parents: Sequence[Node], name: str) -> bool:
    return node.name == name and any(node.parent == parent.id for parent in parents)


def require_unicode(path: str) -> None:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise NeedsOperator(
            f"the name {path!r} is not UTF-8, so Drive cannot hold it", "rename the file"
        ) from None


def quoted(text: str) -> str:
    require_unicode(text)
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
