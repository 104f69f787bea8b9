"""Removal to Drive's trash, which is undone if the file had changed just before.

Drive has no conditional update, so the check can only follow the act.
"""

import time
from contextlib import suppress
from functools import partial

from filemover.backends.drive import diagnosis, recent
from filemover.backends.drive.node import REMOVAL, Node
from filemover.backends.drive.tree import Tree
from filemover.backends.google.exports import export
from filemover.backends.google.failures import TooLarge
from filemover.backends.google.session import Json, Session
from filemover.errors import NeedsOperator, NotFound, SourceChanged
from filemover.model import CHUNK_SIZE, Entry
from filemover.system.streams import md5_of
from filemover.text import names

# An export may hold the time at which it was made, in whole seconds.
_BETWEEN_EXPORTS = 1.1


class Trash:
    def __init__(self, session: Session, tree: Tree) -> None:
        self._session = session
        self._tree = tree

    def remove(self, entry: Entry, token: str = "") -> None:
        """Trash this version. A source has a `token`, by which an interrupted call is resumed."""
        action = f"remove {entry.path}"
        changes: Json = {"trashed": True} | ({"appProperties": {REMOVAL: token}} if token else {})

        def trash() -> Node:
            node = self._tree.require(entry)
            self.require_allowed(node, action)
            return self._tree.update(node, changes, action, once=True)

        try:
            trashed = self._session.retrying(trash)
        except NotFound:
            if (wrongly_trashed := self.wrongly_trashed(entry, token)) is None:
                raise
            trashed = wrongly_trashed
        else:
            if self._is_version(trashed, entry, is_source=bool(token)):
                return
        self.restore(trashed, entry.path)
        raise SourceChanged(f"{entry.path} has changed")

    def wrongly_trashed(self, entry: Entry, token: str) -> Node | None:
        """Return the file if the removal with this token has trashed another version of it."""
        node = self._tree.fetch(entry.key) if token else None
        if node is None or not node.trashed or node.removal != token:
            return None
        return None if self._is_version(node, entry, is_source=True) else node

    def restore(self, node: Node, path: str) -> None:
        changes: Json = {"trashed": False}
        if node.removal:
            changes["appProperties"] = {REMOVAL: ""}
        self._tree.update(node, changes, f"take {path} back out of the trash")

    def remove_if_empty(self, folder: Node, path: str) -> None:
        if "canTrash" in folder.capabilities and not any(self._tree.children([folder])):
            with suppress(NotFound):
                self._tree.update(folder, {"trashed": True}, f"remove the folder {path}")
                if self._tree.trashed_any_child(folder):
                    self.restore(folder, path)

    def require_allowed(self, node: Node, action: str) -> None:
        if "canTrash" not in node.capabilities:
            account = self._session.account
            raise NeedsOperator(
                f"cannot {action}: {account} may not move it to the trash",
                diagnosis.removal_remedy(node, account),
            )

    def _is_version(self, node: Node, entry: Entry, *, is_source: bool) -> bool:
        if node.name != names.split(entry.path)[1] or not entry.stamp.startswith(node.place):
            return False
        if node.export and not is_source:
            return True
        if node.export and (md5 := recent.export_md5(node.id, node.export)):
            return not self._was_edited(node, node.export, md5)
        return node.stamp == entry.stamp

    def _was_edited(self, node: Node, suffix: str, last_md5: str) -> bool:
        """Return True if a document's export has changed. Its time can lag by minutes."""
        download = partial(export, self._session, node.id, suffix, node.name, CHUNK_SIZE)
        try:
            if (md5 := md5_of(download())) == last_md5:
                return False
            time.sleep(_BETWEEN_EXPORTS)
            return md5_of(download()) == md5  # Exports that always differ prove no edit.
        except TooLarge:
            return True  # It was small enough when it was last read.
        except NeedsOperator:
            return False  # If Drive exports nothing from the trash, the engine's check must do.
