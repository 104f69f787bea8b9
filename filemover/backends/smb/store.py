"""The client for an SMB share."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from threading import Event
from typing import TypeVar

from filemover.backends.base import Change, Proof, RangeSource, StartOver, Upload
from filemover.backends.renaming import RenamingStore, staging_path
from filemover.backends.smb import messages, notifications, paths, streams
from filemover.backends.smb.messages import ANY, FILE, FOLDER, PREVIOUS, Attributes, Message
from filemover.backends.smb.refusals import ALLOW, MISSING, InUse, Refusal, Status, explain
from filemover.backends.smb.session import Session
from filemover.errors import (
    MoverError,
    NameTaken,
    NeedsOperator,
    NotFound,
    NotReady,
    SourceChanged,
    TryLater,
)
from filemover.model import CHUNK_SIZE, Chunks, Entry, Finding, Subfolder
from filemover.system.streams import md5_of
from filemover.text import names

T = TypeVar("T")

_SMALL = 64 * 1024
_ABSENT = (*MISSING, Status.DELETE_PENDING, Status.NOT_A_DIRECTORY)
_DISK_ERRORS = (Status.IO_DEVICE_ERROR, Status.UNEXPECTED_IO_ERROR, Status.DISK_FULL)
# A virus scanner or an indexer opens each new file for a moment.
_PAUSES_WHILE_IN_USE = (0.05, 0.2, 0.75)
_LISTED_FOR_ONE_STAT = 50


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise explain(refusal, action) from None


def _opening_of(upload: Upload, disposition: int) -> Message:
    rights = messages.WRITE | (messages.READ if upload.wants_md5 else 0)
    rights |= 0 if upload.mtime is None else messages.WRITE_ATTRIBUTES
    # A server notices a broken link late. Until then, its handle must not lock us out.
    share = 0 if upload.in_place else messages.SHARE_ALL
    return messages.create(staging_path(upload), rights, FILE, share, disposition)


class SmbStore(RangeSource, RenamingStore):
    def __init__(self, session: Session) -> None:
        self._session = session

    @contextmanager
    def _opened(self, opening: Message) -> Iterator[tuple[bytes, Attributes]]:
        reply = self._session.call(opening)
        try:
            yield messages.handle_in(reply), messages.attributes_in(reply)
        finally:
            self._session.release(messages.handle_in(reply))

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        with _explained(f"list {folder or 'the share'}"):
            for name, found in self._children(folder):
                # Whatever a server calls a file, it must not lead out of the folder.
                if name in ("", ".", "..") or "/" in name or found.is_link:
                    continue
                if not found.is_folder:
                    yield found.entry(names.join(folder, name))
                elif not found.is_system_folder:
                    yield Subfolder(names.join(folder, name))

    def _children(self, folder: str) -> Iterator[tuple[str, Attributes]]:
        with self._opened(messages.create(folder, messages.READ, FOLDER)) as (handle, _):
            while True:
                try:
                    page = self._session.call(messages.next_page(handle))
                except Refusal as refusal:
                    if refusal.status in (Status.NO_MORE_FILES, Status.NO_SUCH_FILE):
                        return
                    raise
                yield from messages.entries_in(page)

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        try:
            (reply,) = self._session.on_path(messages.create(path, 0, FILE))
        except Refusal as refusal:
            if refusal.status in _ABSENT:
                return None
            raise explain(refusal, f"look at {path}") from None
        if key and self._other_spelling(path):
            return None  # The listed `Tax` is gone, and its name now leads to a `tax`.
        return messages.attributes_in(reply).entry(path)

    def free_names(self, paths: Sequence[str]) -> set[str]:
        folders = {names.split(path)[0] for path in paths}
        # Beyond ASCII, each server has its own idea of which letters differ only in case.
        free = {path.lower(): path for path in paths if names.split(path)[1].isascii()}
        if len(folders) > 1 or len(free) < 8:
            return set()
        folder = folders.pop()
        with _explained(f"list {folder}"), suppress(NotFound):
            for number, (name, _) in enumerate(self._children(folder)):
                if number > _LISTED_FOR_ONE_STAT * len(paths):
                    return set()
                free.pop(names.join(folder, name).lower(), None)
        return set(free.values())

    def changes(self, folders: Mapping[str, bool], stop: Event) -> Iterator[Change]:
        return notifications.changes(self._session, folders, stop)

    def read_from(self, entry: Entry, start: int) -> Chunks:
        session, path = self._session, entry.path
        # The server refuses this while another client may write, and then keeps writers out.
        share = messages.SHARE_READ | messages.SHARE_DELETE
        try:
            with _explained(f"read {path}"):
                reply = session.call(messages.create(path, messages.READ, FILE, share))
                handle, before = messages.handle_in(reply), messages.attributes_in(reply)
                try:
                    if before.stamp != entry.stamp:
                        raise SourceChanged(f"{path} has changed")
                    pieces = streams.read(session, handle, start, before.size, self.chunk_size)
                    with closing(pieces):
                        for piece in pieces:
                            start += len(piece)
                            yield piece
                except BaseException:
                    session.release(handle)
                    raise
                reply = session.call(messages.close(handle, with_attributes=True))
        except InUse:
            raise NotReady(f"{path} is still open in another program") from None
        # A program on a Samba host itself can write all the same.
        after = messages.attributes_in(reply)
        if start < before.size or (after.written and after.stamp != before.stamp):
            raise SourceChanged(f"{path} changed while it was read")

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        paths.require_usable(upload.path)
        # A source that cannot be opened should leave no trace, least of all under a final name.
        head = [*islice(chunks, 2)]
        is_plain = not (upload.offset or upload.in_place) and upload.mtime is None
        with _explained(f"write {upload.path}"):
            if is_plain and len(head) == 1 and 0 < len(head[0]) <= _SMALL:
                self._stage_small(upload, head[0])
            else:
                self._stage_stream(upload, chain(head, chunks))

    def _stage_small(self, upload: Upload, content: bytes) -> None:
        """Write, flush and read back the copy in one round trip."""
        steps = [messages.write(PREVIOUS, 0, content), messages.flush(PREVIOUS)]
        if upload.wants_md5:
            steps.append(messages.read(PREVIOUS, 0, len(content)))
            if upload.throttle:
                upload.throttle.spend(len(content))
        replies = self._create(upload, lambda it: self._session.on_path(it, *steps, writes=True))
        if messages.count_in(replies[1]) != len(content):
            raise Refusal(Status.DISK_FULL)
        if upload.wants_md5 and messages.data_in(replies[-1]) == content:
            upload.proof = Proof("read-back")

    def _stage_stream(self, upload: Upload, content: Iterator[bytes]) -> None:
        session = self._session
        opened = self._reopen(upload) if upload.offset else self._create(upload, session.call)
        handle = messages.handle_in(opened)
        try:
            proof = self._fill(handle, upload, content)
        except BaseException:
            session.release(handle)
            raise
        session.call(messages.close(handle))
        upload.proof = proof

    def _fill(self, handle: bytes, upload: Upload, content: Iterator[bytes]) -> Proof | None:
        session, throttle = self._session, upload.throttle
        compares = upload.wants_md5 and not upload.offset
        writer = streams.Writer(session, handle, compares=compares, throttle=throttle)
        size = writer.write(content, upload.offset)
        if upload.mtime is not None:
            with suppress(Refusal):
                session.call(messages.set_mtime(handle, upload.mtime))
                upload.has_mtime = True
        if not (upload.wants_md5 and upload.offset):
            return Proof("read-back") if writer.is_equal else None
        # `read` would refuse the copy while the server keeps it open for the broken session.
        piece = throttle.piece if throttle else CHUNK_SIZE
        with closing(streams.read(session, handle, 0, size + 1, piece)) as copy:
            return Proof("read-back", md5_of(throttle.paced(copy) if throttle else copy))

    def _reopen(self, upload: Upload) -> memoryview:
        try:
            return self._session.call(_opening_of(upload, messages.OPEN))
        except Refusal as refusal:
            raise StartOver(f"cannot add to the copy of {upload.path}: {refusal}") from None

    def _create(self, upload: Upload, send: Callable[[Message], T]) -> T:
        """Have `send` send the request that creates the copy, making its folder if need be."""
        if upload.in_place and upload.replace and not upload.blind:
            self._require_same_spelling(upload.path)
        is_exclusive = upload.in_place and not upload.replace
        disposition = messages.CREATE if is_exclusive else messages.OVERWRITE_OR_CREATE
        try:
            return send(_opening_of(upload, disposition))
        except Refusal as refusal:
            if refusal.status == Status.ACCESS_DENIED and upload.wants_md5:
                remedy = f"{ALLOW}; if it may write but not read, set verify: size"
                raise NeedsOperator(f"cannot write {upload.path}: {refusal}", remedy) from None
            if refusal.status not in MISSING:
                raise
        self.make_folder(names.split(staging_path(upload))[0])
        return send(_opening_of(upload, disposition))

    def make_folder(self, path: str) -> None:
        paths.require_usable(path)
        opening = messages.create(path, 0, FOLDER, disposition=messages.OPEN_OR_CREATE)
        parent = names.split(path)[0]
        with _explained(f"make the folder {path}"):
            try:
                self._session.on_path(opening)
            except Refusal as refusal:
                if refusal.status in MISSING and parent:
                    self.make_folder(parent)
                elif refusal.status != Status.OBJECT_NAME_COLLISION:  # Another session was faster.
                    raise
                self._session.on_path(opening)
        self.sync_folders([parent])

    def sync_folders(self, folders: Iterable[str]) -> None:
        for folder in set(folders):
            try:
                with self._opened(messages.create(folder, messages.WRITE, FOLDER)) as (handle, _):
                    self._session.call(messages.flush(handle))
            except Refusal as refusal:
                # Any other refusal may only mean that this server does not flush folders.
                if refusal.status in _DISK_ERRORS:
                    raise explain(refusal, f"flush {folder or 'the share'} to disk") from None

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        try:
            self._rename(old, new, replace=False)
        except NameTaken:
            self._require_same_spelling(new)
            if not replace:
                raise NameTaken(f"{new} exists") from None
            self._rename(old, new, replace=True)

    def _rename(self, old: str, new: str, *, replace: bool) -> None:
        try:
            with self._session.changing():
                self._change(old, messages.rename(PREVIOUS, new, replace=replace), ANY)
        except Refusal as refusal:
            raise self._rename_failure(refusal, old, new, replace) from None

    def _rename_failure(self, refusal: Refusal, old: str, new: str, replace: bool) -> MoverError:
        if replace and refusal.status == Status.ACCESS_DENIED:
            return TryLater(
                f"cannot replace {new}: {refusal}",
                f"another program may have it open; or it is read-only; or else {ALLOW}",
            )
        error = explain(refusal, f"rename {old} to {new}")
        # NotFound would say that a consumer may have taken the copy.
        return TryLater(error.cause) if isinstance(error, NotFound) and self.stat(old) else error

    def _require_same_spelling(self, path: str) -> None:
        """Refuse to take another file for this one, as Windows would."""
        if other := self._other_spelling(path):
            raise NameTaken(
                f"{path} differs only in letter case from {other}, which is there",
                "have that file taken away, set if_exists: rename, or add a lowercase step",
            )

    def real_path(self, folder: str) -> str:
        parent, name = names.split(folder)
        if not name:
            return folder
        return names.join(self.real_path(parent), self._other_spelling(folder) or name)

    def _other_spelling(self, path: str) -> str | None:
        """Return the name of the file that a path leads to, if that is not the path's own."""
        folder, name = names.split(path)
        with suppress(Refusal):
            opening = messages.create(folder, messages.READ, FOLDER)
            _, page = self._session.on_path(opening, messages.next_page(PREVIOUS, name))
            found = [each for each, _ in messages.entries_in(page)]
            if found and name not in found:
                return found[0]
        return None

    def _change(self, path: str, change: Message, kind: int) -> None:
        """Rename or delete a path. A refused request has changed nothing, so it may be repeated."""
        pauses = iter(_PAUSES_WHILE_IN_USE)
        while True:
            try:
                self._session.on_path(messages.create(path, messages.DELETE, kind), change)
            except Refusal as refusal:
                if refusal.status != Status.SHARING_VIOLATION or not (pause := next(pauses, 0)):
                    raise
                time.sleep(pause)
            else:
                return

    def unlink(self, path: str) -> None:
        with _explained(f"remove {path}"):
            self._change(path, messages.delete_on_close(PREVIOUS), FILE)

    def discard(self, upload: Upload) -> None:
        with suppress(paths.BadName):  # Nothing can have been made under such a name.
            super().discard(upload)

    def delete(self, entry: Entry, *, in_any_case: bool = True) -> None:
        session = self._session
        # While this handle is open, no other client can write, rename or replace the file.
        opening = messages.create(entry.path, messages.DELETE, FILE, messages.SHARE_READ)
        with _explained(f"remove {entry.path}"), self._opened(opening) as (handle, found):
            # Once `Tax` is gone, its name leads to a `tax`, which can have the same stamp.
            if not in_any_case and self._other_spelling(entry.path):
                raise NotFound(f"{entry.path} is gone")
            if found.stamp != entry.stamp:
                raise SourceChanged(f"{entry.path} has changed")
            session.call(messages.delete_on_close(handle))
        # Only the close deletes it, and Samba may then find that it cannot.
        # Its disk may also hold a second file whose name differs only in letter case.
        left = self.stat(entry.path)
        if left and left.stamp == entry.stamp and not self._other_spelling(entry.path):
            raise NeedsOperator(f"cannot remove {entry.path}: it is still there", ALLOW)

    def remove_source(self, entry: Entry, token: str) -> None:
        try:
            self.delete(entry, in_any_case=False)
        except InUse:
            raise NotReady(f"{entry.path} is still open in another program") from None

    def find_aside(self, path: str, token: str) -> Entry | None:
        return None

    def delete_folder(self, path: str) -> None:
        try:
            self._change(path, messages.delete_on_close(PREVIOUS), FOLDER)
        except Refusal as refusal:
            if refusal.status not in (
                *_ABSENT,
                Status.DIRECTORY_NOT_EMPTY,
                Status.SHARING_VIOLATION,
            ):
                raise explain(refusal, f"remove the folder {path}") from None

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        # The trial upload would take any refusal for a lack of rights, and advise fewer checks.
        try:
            self._session.on_path(messages.create(folder, 0, FOLDER))
        except Refusal as refusal:
            if refusal.status not in (*MISSING, Status.ACCESS_DENIED):
                raise explain(refusal, f"open {folder or 'the share'}") from None
        return ()

    def ping(self) -> None:
        with suppress(Refusal):
            self._session.on_path(messages.create("", 0, FOLDER))

    def close(self) -> None:
        self._session.close()
