"""The client for an FTP server."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from inspect import GEN_CREATED, getgeneratorstate

from filemover.backends.base import RangeSource, StartOver, Upload
from filemover.backends.ftp import hashes, lookup
from filemover.backends.ftp.replies import Refused
from filemover.backends.ftp.session import Session, Unsendable
from filemover.backends.renaming import RenamingStore, staging_path
from filemover.errors import (
    MoverError,
    NameTaken,
    NeedsOperator,
    NotFound,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import Access, Chunks, Entry, Subfolder
from filemover.text import names

_NO_RENAMES = "if the server allows no renames, set atomic: false"
_NO_HIDDEN_FILES = (
    "check this account's permissions; if the server takes no hidden files, "
    'set staging: "{token}.tmp", or else atomic: false'
)
_WRONG_SIZES = "if the server misstates sizes, set trust_size: false on the connection"
_NO_LOOKS = (
    "if the server hides what it receives, set atomic: false, verify: none and if_exists: replace"
)


class FtpStore(RangeSource, RenamingStore):
    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._current = open_session()
        self._sets_mode_first: bool | None = None
        """True if an empty file can be given a mode and then filled; None until that is tried."""

    @property
    def _session(self) -> Session:
        if self._current.abandoned:
            self._current.abandoned = False  # A login that fails is not tried twice.
            self._current = self._open_session()
        return self._current

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        return lookup.children(self._session, folder)

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        try:
            return lookup.stat(self._session, path)
        except NeedsOperator as error:
            if type(error) is NeedsOperator:
                raise NeedsOperator(error.cause, f"{error.remedy}; {_NO_LOOKS}") from None
            raise

    def access(self, path: str) -> Access | None:
        return lookup.access(self._session, path)

    def real_path(self, folder: str) -> str:
        return lookup.real_path(self._session, folder)

    def read_from(self, entry: Entry, start: int) -> Chunks:
        self._require(entry)
        received = start
        try:
            chunks = self._session.download("RETR", entry.path, start, self.chunk_size)
            with closing(chunks):
                for chunk in chunks:
                    received += len(chunk)
                    yield chunk
        except Refused as refusal:
            self._require(entry)
            if received == start > 0 and not refusal.is_broken_link:
                raise StartOver(f"cannot read the rest of {entry.path}: {refusal}") from None
            raise refusal.error(f"read {entry.path}") from None
        # A mailbox server removes what has been fetched, so a file that is gone is in order.
        after = self.stat(entry.path)
        if after and after.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} changed while it was read")
        if entry.size not in (None, received):
            cause = f"the server sent {received} bytes of {entry.path}, which has {entry.size}"
            raise TryLater(cause, _WRONG_SIZES) if after else SourceChanged(cause)
        if entry.size is None and after and not self._ends_at(entry.path, received):
            raise TryLater(f"the download of {entry.path} was cut short after {received} bytes")

    def _ends_at(self, path: str, size: int) -> bool:
        """Ask for more. A server confirms what it has sent, even if a firewall has cut that off."""
        # A server may refuse or ignore the offset, so a second download has the last word.
        for start in dict.fromkeys((size, 0)):
            try:
                if start + sum(map(len, self._session.download("RETR", path, start))) == size:
                    return True
            except Refused as refusal:
                if not start:
                    if refusal.is_transient:
                        raise refusal.error(f"read {path}") from None
                    return True  # Some servers hand a file out only once.
        return False

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        self._session.encode(upload.path)  # Fail before the upload, not at the rename.
        path = staging_path(upload)
        if upload.in_place and not upload.replace:
            self._require_free(path)
        try:
            if upload.offset:
                self._session.upload(path, chunks, upload.offset, changes=False)
            else:
                self._create_with_mode(upload)
                self._store(upload, chunks)
        except Refused as refusal:
            if upload.offset and not refusal.is_broken_link:
                raise StartOver(f"cannot add to the copy of {upload.path}: {refusal}") from None
            if upload.in_place or upload.staging:
                raise refusal.error(f"write {path}") from None
            raise refusal.error(f"write {upload.path}", _NO_HIDDEN_FILES) from None
        if upload.mode is not None and not upload.blind:
            with suppress(Unreachable):
                self._set_mode(path, upload.mode, upload.group)
        if upload.mtime is not None and "MFMT" in self._session.features:
            with suppress(Refused, Unreachable):
                moment = time.strftime("%Y%m%d%H%M%S", time.gmtime(upload.mtime))
                self._session.ask(f"MFMT {moment}", path)
                upload.has_mtime = True

    def ask_md5(self, staged: Entry) -> str | None:
        return hashes.ask_md5(self._session, staged.path)

    def _create_with_mode(self, upload: Upload) -> None:
        """Create a restricted file empty and set its mode, since STOR takes no mode."""
        mode, path = upload.mode, staging_path(upload)
        # Under its final name, an empty file would pass for a finished upload.
        if mode is None or mode & 0o044 == 0o044 or upload.in_place:
            return
        if self._sets_mode_first is False and not upload.must_be_closed:
            return
        self._store(upload, iter(()))
        is_set = self._set_mode(path, mode | 0o600, upload.group)
        self.require_closed(upload)
        if self._sets_mode_first is None:
            self._sets_mode_first = is_set and self._can_overwrite(path)
        if not self._sets_mode_first:
            self._free_name(path)

    def _can_overwrite(self, path: str) -> bool:
        try:
            self._session.upload(path, (), changes=False)
        except Refused:
            return False
        # Pure-FTPd can be set to keep both files.
        if self.stat(renamed := f"{path}.1"):
            self.unlink(renamed)
            return False
        return True

    def _free_name(self, path: str) -> None:
        try:
            self.unlink(path)
        except NeedsOperator:  # An account that may neither overwrite nor delete can still rename.
            self._session.rename(path, f"{path}.empty")

    def _set_mode(self, path: str, mode: int, group: int | None) -> bool:
        try:
            # FTP cannot give a file to a group.
            self._session.ask(f"SITE CHMOD {mode if group is None else mode & 0o700:03o}", path)
        except Refused:
            return False
        return True

    def _store(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        path, content = staging_path(upload), (chunk for chunk in chunks)
        try:
            self._session.upload(path, content, changes=upload.in_place)
        except Refused:
            if getgeneratorstate(content) != GEN_CREATED:
                raise
            # Try again even if the folder exists, since another session may just have made it.
            self._make_folder(names.split(path)[0], upload.folder_access or {})
            self._session.upload(path, content, changes=upload.in_place)

    def make_folder(self, path: str) -> None:
        self._make_folder(path, {})

    def _make_folder(self, folder: str, restricted: Mapping[str, Access]) -> None:
        parent, name = names.split(folder)
        if not name or lookup.can_enter(self._session, folder):
            return
        self._make_folder(parent, restricted)
        try:
            self._session.ask("MKD", folder)
        except Refused as refusal:
            if not lookup.can_enter(self._session, folder):
                raise refusal.error(f"open or make the folder {folder}") from None
        else:
            if access := restricted.get(folder):
                self._set_mode(folder, *access)

    def discard(self, upload: Upload) -> None:
        with suppress(Unsendable):  # Nothing can have been staged under such a name.
            super().discard(upload)

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        # Many servers overwrite silently.
        if not replace:
            self._require_free(new)
        try:
            self._session.rename(old, new)
        except Refused as refusal:
            raise self._why_not_renamed(refusal, old, new, replace) from None

    def _why_not_renamed(self, refusal: Refused, old: str, new: str, replace: bool) -> MoverError:
        if self.stat(old) is None:
            return NotFound(f"{old} is gone", "if the server takes uploads away, set atomic: false")
        if self.stat(new) is None:
            return refusal.error(f"rename {old} to {new}", _NO_RENAMES)
        if not replace:
            return NameTaken(f"{new} exists")
        remedy = "if the server renames over no file, set atomic: false or if_exists: rename"
        return refusal.error(f"replace {new}", remedy)

    def unlink(self, path: str) -> None:
        try:
            self._session.ask("DELE", path, changes=True)
        except Refused as refusal:
            if self.stat(path) is None:
                raise NotFound(f"{path} is gone") from None
            raise refusal.error(f"remove {path}") from None

    def delete_folder(self, path: str) -> None:
        # Some servers remove a folder with all that is in it, and some not their working folder.
        with suppress(NotFound):
            if not any(lookup.entries(self._session, path)):
                lookup.can_enter(self._session, "")
                try:
                    self._session.ask("RMD", path)
                except Refused as refusal:
                    if not any(lookup.entries(self._session, path)):
                        raise refusal.error(f"remove the folder {path}") from None

    def ping(self) -> None:
        with suppress(Refused):  # Even a refusal shows that the session works.
            self._session.ask("NOOP")

    def close(self) -> None:
        self._current.abandoned = False
        self._current.close()
