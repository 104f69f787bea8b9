"""Reads and writes Drive's files.

An entry's key is the file's id. So is an upload's handle, where a space and the address to send
to follow if it may be resumed.
"""

import hashlib
import mimetypes
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress

from filemover import names
from filemover.backends.base import StartOver, Store, Upload
from filemover.backends.drive import diagnosis, recent, resumable
from filemover.backends.drive.node import REPLACES, Node
from filemover.backends.drive.tree import Tree, is_at, require_unicode
from filemover.backends.google.exports import MEDIA_TYPES
from filemover.backends.google.session import Json, Request, Session
from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.errors import (
    MoverError,
    NameTaken,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TryLater,
)
from filemover.model import Chunks, Entry, Finding, Subfolder


def _hidden_name(upload: Upload) -> str:
    return f"{TEMPORARY_PREFIX}{upload.token}.part"


def _file_id(upload: Upload) -> str:
    return upload.handle.partition(" ")[0]


def _address(upload: Upload) -> str:
    return upload.handle.partition(" ")[2]


class DriveStore(Store):
    def __init__(self, session: Session, tree: Tree) -> None:
        self._session = session
        self._tree = tree

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        self._tree.check_top()
        if not (parents := self._tree.folders(folder)):
            raise NotFound(
                f"Drive has no folder {folder}", "paths start at folder_id, and letter case counts"
            )
        subfolders = set()
        for node in self._tree.children(parents):
            if node.has_content:
                yield node.entry(folder)
            elif node.is_folder and node.name not in subfolders:
                subfolders.add(node.name)
                yield Subfolder(names.join(folder, node.name))

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        folder, name = names.split(path)
        parents = self._tree.folders(folder)
        nodes = self._tree.named(parents, name) if key is None else [self._tree.get(key)]
        found = [node for node in nodes if node and is_at(node, parents, name)]
        if not found:
            self._tree.check_top()
            return None
        if not (files := [node for node in found if node.has_content]):
            raise NameTaken(f"{path} is a folder, a shortcut or the like", "move it away")
        # A replacement counts only once the old file is gone, so that a crash between the two
        # steps makes the engine publish again.
        ids = {node.id for node in files}
        newest = max(files, key=lambda node: (ids.isdisjoint(node.replaces), node.modified))
        return newest.entry(folder)

    def read(self, entry: Entry) -> Chunks:
        return self.read_from(entry, 0)

    def read_from(self, entry: Entry, start: int) -> Chunks:
        node = self._require(entry)
        files = self._session.files
        if node.export:
            request = files.export_media(fileId=node.id, mimeType=MEDIA_TYPES[node.export])
        else:
            request = files.get_media(fileId=node.id, supportsAllDrives=True)
        digest = hashlib.md5(usedforsecurity=False)
        chunks = self._session.download(request, f"read {entry.path}", self.chunk_size, start)
        with closing(chunks):
            for chunk in chunks:
                digest.update(chunk)
                yield chunk
        if digest.hexdigest() != node.md5:
            self._require(entry)
            if node.md5 and not start:  # The engine checks a file that it has pieced together.
                raise TryLater(f"what was read of {entry.path} does not have Drive's md5Checksum")

    def _require(self, entry: Entry) -> Node:
        node = self._tree.get(entry.key)
        if node is None:
            raise NotFound(f"{entry.path} is gone")
        if node.stamp != entry.stamp or node.name != names.split(entry.path)[1]:
            raise SourceChanged(f"{entry.path} has changed")
        return node

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        require_unicode(upload.path)
        parent = self._tree.folders(names.split(upload.path)[0], make=True)[0]
        if not upload.offset:
            resumable.Sender(self._session, self._begin(upload, parent), upload).send(chunks)
        elif not self._uploaded(upload):
            resumable.Sender(self._session, _address(upload), upload).send(chunks)
        elif any(chunks):
            raise StartOver(f"Drive has ended the upload of {upload.path} early")
        recent.note(_file_id(upload), parent.id, _hidden_name(upload))
        if upload.in_place:
            # Drive never refuses a rename, so `atomic: false` need not give anything up.
            self.publish(upload)

    def _begin(self, upload: Upload, parent: Node) -> str:
        upload.handle = self._tree.new_id()
        upload.remember(upload)
        metadata = {"id": upload.handle, "name": _hidden_name(upload), "parents": [parent.id]}
        suffix = posixpath.splitext(upload.path)[1].lower()
        media_type = mimetypes.types_map.get(suffix, "application/octet-stream")
        address = resumable.begin(self._session, metadata, media_type, f"write {upload.path}")
        if upload.resumable:
            upload.handle += f" {address}"
        return address

    def resume_point(self, upload: Upload, limit: int) -> int:
        if node := self._uploaded(upload):
            kept = (node.size or 0) if node.name == _hidden_name(upload) else 0
        else:
            kept = resumable.kept(self._session, _address(upload), f"write {upload.path}")
        return kept if kept <= limit else 0  # Drive cannot go back.

    def staged(self, upload: Upload) -> Entry | None:
        node = self._uploaded(upload)
        folder, name = names.split(upload.path)
        staging_name = name if upload.in_place else _hidden_name(upload)
        if node and (node.name == staging_name or self._replaced(node, folder)):
            return node.entry(folder)
        return None

    def _uploaded(self, upload: Upload) -> Node | None:
        return self._tree.get(_file_id(upload)) if upload.handle else None

    def publish(self, upload: Upload) -> None:
        node = self._uploaded(upload)
        if node is None:
            raise NotFound(f"the staged copy of {upload.path} is gone")
        folder, name = names.split(upload.path)
        if node.name == _hidden_name(upload):
            with recent.turn(node.parent, name):
                old_files = self._session.patiently(lambda: self._take_name(node, upload))
        else:
            old_files = self._replaced(node, folder)
        try:
            for old in old_files:
                with suppress(NotFound):
                    self._session.call(self._update(old, {"trashed": True}), "trash the old file")
        except MoverError as error:
            raise ReplyLost(f"{upload.path} is in place, but {error.cause}", error.remedy) from None

    def _take_name(self, node: Node, upload: Upload) -> Sequence[Node]:
        """Rename `node` if it may have the name, and give the files that must now go."""
        folder, name = names.split(upload.path)
        parents = self._tree.folders(folder)
        if not is_at(node, parents, node.name):
            raise TryLater(f"the folder of {upload.path} was moved or renamed during the upload")
        others = [other for other in self._tree.named(parents, name) if other.id != node.id]
        for other in others:
            if not other.is_binary:
                raise NameTaken(f"{upload.path} is a folder, shortcut or document", "move it away")
            if not upload.replace:
                raise NameTaken(f"{upload.path} exists")
            self._require_removable(other, f"replace {upload.path}")
        # The same update records what it replaces, for whoever has to finish after a crash.
        changes = {"name": name, "appProperties": {REPLACES + old.id: "yes" for old in others}}
        recent.note(node.id, node.parent, name)
        self._session.commit(self._update(node, changes), f"publish {upload.path}")
        return others

    def _replaced(self, node: Node, folder: str) -> Sequence[Node]:
        """The files that `node` replaces and that still share its path."""
        old_files = filter(None, map(self._tree.get, sorted(node.replaces)))
        return [old for old in old_files if is_at(old, self._tree.folders(folder), node.name)]

    def discard(self, upload: Upload) -> None:
        node = self._uploaded(upload)
        if node is None or node.name != _hidden_name(upload):
            return
        action = f"remove the staged copy {node.name}"
        if "canDelete" in node.capabilities:
            request = self._session.files.delete(fileId=node.id, supportsAllDrives=True)
        else:
            self._require_removable(node, action)
            request = self._update(node, {"trashed": True})
        with suppress(NotFound):
            self._session.call(request, action)

    def delete(self, entry: Entry) -> None:
        action = f"remove {entry.path}"

        def trash() -> None:
            node = self._require(entry)
            self._require_removable(node, action)
            trashed = self._session.commit(self._update(node, {"trashed": True}), action)
            # Drive has no conditional update, but its answer shows what went to the trash.
            if trashed.get("md5Checksum") != node.md5:
                restore = f"take the new version of {entry.path} back out of the trash"
                self._session.call(self._update(node, {"trashed": False}), restore)
                raise SourceChanged(f"{entry.path} has changed")

        self._session.patiently(trash)

    def delete_folder(self, path: str) -> None:
        for folder in self._tree.folders(path) if path else ():
            if "canTrash" in folder.capabilities and not any(self._tree.children([folder])):
                request = self._update(folder, {"trashed": True})
                with suppress(NotFound):
                    self._session.commit(request, f"remove the folder {path}")

    def _require_removable(self, node: Node, action: str) -> None:
        if "canTrash" not in node.capabilities:
            account = self._session.account
            raise NeedsOperator(
                f"cannot {action}: {account} may not move it to the trash",
                diagnosis.removal_remedy(node, account),
            )

    def _update(self, node: Node, changes: Json) -> Request:
        request: Request = self._session.files.update(
            fileId=node.id, body=changes, fields="id,md5Checksum", supportsAllDrives=True
        )
        return request

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        return diagnosis.diagnose(self._session, self._tree, folder, writes=writes, removes=removes)

    def close(self) -> None:
        self._session.close()
