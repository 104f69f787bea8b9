"""The client for Drive.

An entry's key is the file's id. So is an upload's handle, where a space and the address to send
to follow if it may be resumed.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime

from filemover.backends.base import Original, RangeSource, StartOver, Store, Upload
from filemover.backends.drive import diagnosis, many_folders, recent, resumable
from filemover.backends.drive.node import REPLACES, Node
from filemover.backends.drive.trash import Trash
from filemover.backends.drive.tree import Tree, is_at, require_unicode
from filemover.backends.google.exports import export
from filemover.backends.google.failures import Exists, Postponed
from filemover.backends.google.session import Json, Session
from filemover.backends.media_types import media_type
from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.errors import (
    LoginRefused,
    MoverError,
    NameTaken,
    NotFound,
    ReplyLost,
    TryLater,
    Unreachable,
)
from filemover.model import Chunks, Entry, Finding, Subfolder
from filemover.text import names


def _hidden_name(upload: Upload) -> str:
    return f"{TEMPORARY_PREFIX}{upload.token}.part"


def _file_id(upload: Upload) -> str:
    return upload.handle.partition(" ")[0]


def _address(upload: Upload) -> str:
    return upload.handle.partition(" ")[2]


def _listing(folder: str, children: Iterable[Node]) -> Iterator[Entry | Subfolder]:
    subfolders = set()
    for node in children:
        if node.has_content:
            yield node.entry(folder)
        elif node.is_folder and node.name not in subfolders:
            subfolders.add(node.name)
            yield Subfolder(names.join(folder, node.name))


class DriveStore(RangeSource, Store):
    folders_at_once = 40

    def __init__(self, session: Session, tree: Tree) -> None:
        self._session = session
        self._tree = tree
        self._trash = Trash(session, tree)

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        self._tree.check_top()
        if not (parents := self._tree.folders(folder)):
            raise NotFound(
                f"Drive has no folder {folder}", "paths start at folder_id, and letter case counts"
            )
        yield from _listing(folder, self._tree.children(parents))

    def list_together(self, folders: Sequence[str]) -> Mapping[str, Iterable[Entry | Subfolder]]:
        try:
            found = many_folders.children(self._tree, folders)
        except (Unreachable, LoginRefused):
            raise
        except MoverError:
            return {}  # `list` will show which folder is at fault, if any.
        return {folder: _listing(folder, nodes) for folder, nodes in found.items()}

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        folder, name = names.split(path)
        parents = self._tree.folders(folder)
        nodes = self._tree.named(parents, name) if key is None else [self._tree.find(key, path)]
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

    def read_from(self, entry: Entry, start: int) -> Chunks:
        node = self._tree.require(entry)
        if node.export:
            if start:
                raise StartOver(f"cannot export {entry.path} from where it stopped")
            chunks = export(self._session, node.id, node.export, entry.path, self.chunk_size)
        else:
            request = self._session.files.get_media(fileId=node.id, supportsAllDrives=True)
            chunks = self._session.download(request, f"read {entry.path}", self.chunk_size, start)
        digest = hashlib.md5(usedforsecurity=False)
        with closing(chunks):
            for chunk in chunks:
                digest.update(chunk)
                yield chunk
        if digest.hexdigest() != node.md5:
            self._tree.require(entry)
            if node.md5 and not start:  # The engine checks a file that it has pieced together.
                raise TryLater(f"what was read of {entry.path} does not have Drive's md5Checksum")
        if node.export:
            recent.note_export(node.id, node.export, digest.hexdigest())

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        require_unicode(upload.path)
        parent = self._tree.folders(names.split(upload.path)[0], make=True)[0]
        if not upload.offset:
            resumable.Sender(self._session, self._begin(upload, parent), upload).send(chunks)
        elif not self._uploaded(upload):
            resumable.Sender(self._session, _address(upload), upload).send(chunks)
        elif any(chunks):
            raise StartOver(f"Drive has ended the upload of {upload.path} early")
        upload.has_mtime = upload.mtime is not None
        recent.note(_file_id(upload), parent.id, _hidden_name(upload))
        if upload.in_place:
            # Drive never refuses a rename, so `atomic: false` need not give anything up.
            self.publish(upload)

    def stage_copy(self, upload: Upload, original: Original) -> bool:
        source = self._tree.require(original.entry)
        if not source.is_binary:
            return False  # A document's copy would be a document, and not what was exported.
        parent = self._tree.folders(names.split(upload.path)[0], make=True)[0]
        metadata = self._new_file(upload, parent)
        request = self._session.files.copy(
            fileId=source.id, body=metadata, fields="id", supportsAllDrives=True
        )
        with suppress(Exists):  # An earlier try went through.
            self._session.call(request, f"copy {original.entry.path}", dict)
        upload.has_mtime = upload.mtime is not None
        recent.note(upload.handle, parent.id, _hidden_name(upload))
        return True

    def _new_file(self, upload: Upload, parent: Node) -> Json:
        """Commit an id for the staged copy, and return its metadata."""
        upload.handle = self._tree.new_id()
        upload.remember(upload)
        metadata = {"id": upload.handle, "name": _hidden_name(upload), "parents": [parent.id]}
        if upload.mtime is not None:
            moment = datetime.fromtimestamp(upload.mtime, UTC)
            metadata["modifiedTime"] = moment.isoformat(timespec="milliseconds")
        return metadata

    def _begin(self, upload: Upload, parent: Node) -> str:
        metadata = self._new_file(upload, parent)
        action = f"write {upload.path}"
        address = resumable.begin(self._session, metadata, media_type(upload.path), action)
        if upload.resumable:
            upload.handle += f" {address}"
        return address

    def resume_point(self, upload: Upload, limit: int) -> int:
        if node := self._uploaded(upload):
            received = (node.size or 0) if node.name == _hidden_name(upload) else 0
        else:
            received = resumable.received(self._session, _address(upload), f"write {upload.path}")
        return received if received <= limit else 0  # Drive cannot go back.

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
            with recent.name_lock(node.parent, name):
                old_files = self._session.retrying(lambda: self._take_name(node, upload))
        else:
            old_files = self._replaced(node, folder)
        try:
            all_gone = all(self._trash_old_file(old, upload) for old in old_files)
        except MoverError as error:
            cause = f"cannot finish {upload.path}, which is in place: {error.cause}"
            raise ReplyLost(cause, error.remedy) from None
        if not all_gone and self._unpublish(node, upload):
            raise NameTaken(f"{upload.path} has changed meanwhile")

    def _trash_old_file(self, old: Node, upload: Upload) -> bool:
        """Trash a replaced file. Restore it and return False if it was another version."""
        with suppress(NotFound):
            trashed = self._tree.update(old, {"trashed": True}, "trash the old file")
            if upload.replaces_stamp not in ("", trashed.stamp):
                self._trash.restore(trashed, upload.path)
                return False
        return True

    def _take_name(self, node: Node, upload: Upload) -> Sequence[Node]:
        """Give `node` its final name if that is allowed, and return the files it replaces."""
        folder, name = names.split(upload.path)
        parents = self._tree.folders(folder)
        if not is_at(node, parents, node.name):
            raise TryLater(f"the folder of {upload.path} was moved or renamed during the upload")
        others = [other for other in self._tree.named(parents, name) if other.id != node.id]
        for other in others:
            if not other.is_binary:
                raise NameTaken(f"{upload.path} is a folder, shortcut or document", "move it away")
            if not upload.replace or upload.replaces_stamp not in ("", other.stamp):
                raise NameTaken(f"{upload.path} exists")
            self._trash.require_allowed(other, f"replace {upload.path}")
        # The same update records what it replaces, for whoever has to finish after a crash.
        changes = {"name": name, "appProperties": {REPLACES + old.id: "yes" for old in others}}
        if upload.mtime is not None:  # A rename would otherwise date the file anew.
            changes["modifiedTime"] = node.modified
        recent.note(node.id, node.parent, name)
        self._tree.update(node, changes, f"publish {upload.path}", once=True)
        if self._has_duplicate(node, parents, name, others) and self._unpublish(node, upload):
            # Two processes may both have backed off. The pause before the retry separates them.
            raise Postponed(f"{upload.path} was taken by another file at the same moment")
        return others

    def _has_duplicate(
        self, node: Node, parents: Sequence[Node], name: str, old_files: Sequence[Node]
    ) -> bool:
        """Return True if a file took the name between the check and the rename of `node`."""
        try:
            holders = {each.id: each for each in self._tree.named(parents, name)}
        except MoverError:
            return False  # The file is published all the same.
        if holders.pop(node.id, None) is None:
            return False  # A consumer has taken it, so it must not be published again.
        new_ids = holders.keys() - {old.id for old in old_files}
        return any(node.id not in holders[each].replaces for each in new_ids)

    def _unpublish(self, node: Node, upload: Upload) -> bool:
        """Make `node` a staged copy again. Return False if a consumer has just taken it."""
        recent.note(node.id, node.parent, _hidden_name(upload))
        try:
            hidden = self._tree.update(node, {"name": _hidden_name(upload)}, "give the name back")
            if hidden.parent == node.parent and not hidden.trashed:
                return True
            self._tree.update(node, {"name": names.split(upload.path)[1]}, "name it again")
        except NotFound:
            pass
        except MoverError as error:
            cause = f"cannot withdraw {upload.path}, whose name another file has too: {error.cause}"
            raise ReplyLost(cause, error.remedy) from None
        return False

    def _replaced(self, node: Node, folder: str) -> Sequence[Node]:
        """Return the files that `node` replaces and that still share its path."""
        old_files = filter(None, map(self._tree.get, sorted(node.replaces)))
        return [old for old in old_files if is_at(old, self._tree.folders(folder), node.name)]

    def discard(self, upload: Upload) -> None:
        node = self._uploaded(upload)
        if node is None or node.name != _hidden_name(upload):
            return
        action = f"remove the staged copy {node.name}"
        with suppress(NotFound):
            if "canDelete" in node.capabilities:
                request = self._session.files.delete(fileId=node.id, supportsAllDrives=True)
                self._session.call(request, action, dict)
            else:
                self._trash.require_allowed(node, action)
                self._tree.update(node, {"trashed": True}, action)

    def delete(self, entry: Entry) -> None:
        self._trash.remove(entry)

    def remove_source(self, entry: Entry, token: str) -> None:
        self._trash.remove(entry, token)

    def is_set_aside(self, entry: Entry, token: str) -> bool:
        return self._trash.wrongly_trashed(entry, token) is not None

    def delete_folder(self, path: str) -> None:
        for folder in self._tree.folders(path) if path else ():
            self._trash.remove_if_empty(folder, path)

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        return diagnosis.diagnose(self._session, self._tree, folder, writes=writes, removes=removes)

    def close(self) -> None:
        self._session.close()
