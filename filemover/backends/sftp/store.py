"""The client for an SFTP server."""

import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain

from filemover.backends.base import Original, RangeSource, Upload
from filemover.backends.renaming import RenamingStore, is_temporary, staging_path
from filemover.backends.sftp import packets, refusals, server_side, uploads
from filemover.backends.sftp.channels import MAY_HAVE_HOLES, UNSURE_TAIL, Channels
from filemover.backends.sftp.folders import children, entries, list_together
from filemover.backends.sftp.packets import Attributes, Refusal, Request, Status
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.refusals import explain
from filemover.backends.sftp.streams import Reader
from filemover.errors import MoverError, NameTaken, NeedsOperator, NotFound, SourceChanged
from filemover.model import Access, Chunks, Entry, Subfolder
from filemover.text import names

_FOLDERS_AT_ONCE = 64
_STATS_AT_ONCE = 64
_SEVERAL_LINKS = re.compile(rb"\S+ +(?![01] )\d+ ")


class SftpStore(RangeSource, RenamingStore):
    def __init__(
        self,
        open_session: Callable[[], Session],
        shell_account: str | None,
        *,
        trusts_size: bool,
        max_connections: int,
    ) -> None:
        """Open a session. `shell_account` is the account's address, if `md5sum` may run there."""
        self._open_session = open_session
        self._max_connections = max_connections
        self._connect()
        self._shell_account = shell_account if self._current.is_openssh else None
        self._trusts_size = trusts_size
        # Another server is asked to hold no more handles than all the sessions could open anyway.
        self.folders_at_once = _FOLDERS_AT_ONCE if self._current.is_openssh else max_connections

    @property
    def _session(self) -> Session:
        if self._must_reconnect:
            self._connect()
        return self._current

    def _connect(self) -> None:
        self._current = self._open_session()
        # A server may count each channel as a session.
        self._channels = Channels(self._current, are_allowed=self._max_connections > 1)
        self._must_reconnect = False

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        listing = self._list(folder)
        return listing if self._trusts_size else self._without_sizes([*listing])

    def list_together(self, folders: Sequence[str]) -> Mapping[str, Iterable[Entry | Subfolder]]:
        listings = list_together(self._session, folders)
        if self._trusts_size:
            return listings
        return {folder: self._without_sizes(each) for folder, each in listings.items()}

    def _without_sizes(self, listing: Sequence[Entry | Subfolder]) -> Iterator[Entry | Subfolder]:
        """Yield each file with the stamp that `stat` gives, since the listing's size may differ."""
        stated = dict(self._stat_all([each.path for each in listing if isinstance(each, Entry)]))
        for each in listing:
            if isinstance(each, Subfolder):
                yield each
            else:
                found = stated[each.path]
                entry = each if isinstance(found, Refusal) else found.entry(each.path)
                yield entry._replace(size=None)

    def _list(self, folder: str) -> Iterator[Entry | Subfolder]:
        session = self._session
        try:
            yield from entries(session, folder, children(session, folder))
        except Refusal as refusal:
            raise explain(refusal, f"list {folder or 'the login folder'}") from None

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        try:
            found = self._stat(path)
        except Refusal as refusal:
            if refusal.forbidden and self._is_unlisted(path):
                return None
            raise explain(refusal, f"look at {path}", refusals.IF_NO_LOOKING) from None
        if found and stat.S_IFMT(found.mode or 0) not in (0, stat.S_IFREG):
            raise NameTaken(f"{path} is a folder, link or device", "move it away")
        if not found:
            return None
        return found.entry(path)._replace(size=found.size if self._trusts_size else None)

    def _is_unlisted(self, path: str) -> bool:
        """Return True if a listing lacks the name. Some servers deny a look at an absent one."""
        folder, name = names.split(path)
        raw_name = self._session.encode(name)
        try:
            return all(each != raw_name for each, _, _ in children(self._session, folder))
        except Refusal:
            return bool(names.split(folder)[1]) and self._is_unlisted(folder)

    def access(self, path: str) -> Access | None:
        try:
            found = self._stat(path, Request.STAT)
        except Refusal as refusal:
            if refusal.forbidden:
                return None
            raise explain(refusal, f"look at {path}") from None
        return Access(found.mode & 0o777, found.group) if found and found.mode else None

    def real_path(self, folder: str) -> str:
        session = self._session
        with suppress(Refusal):
            for raw_path, _, _ in session.names(session.ask(Request.REALPATH, folder)):
                return session.decode(raw_path)
        parent, name = names.split(folder)
        return names.join(self.real_path(parent), name) if name else folder

    def free_names(self, paths: Sequence[str]) -> set[str]:
        stated = self._stat_all(paths)
        return {path for path, found in stated if isinstance(found, Refusal) and found.missing}

    def _stat_all(self, paths: Sequence[str]) -> Iterator[tuple[str, Attributes | Refusal]]:
        session = self._session
        for start in range(0, len(paths), _STATS_AT_ONCE):
            page = paths[start : start + _STATS_AT_ONCE]
            for path, number in [(each, session.ask(Request.LSTAT, each)) for each in page]:
                try:
                    yield path, session.attributes(number)
                except Refusal as refusal:
                    yield path, refusal

    def _stat(self, path: str, request: Request = Request.LSTAT) -> Attributes | None:
        try:
            return self._session.attributes(self._session.ask(request, path))
        except Refusal as refusal:
            if refusal.missing:
                return None
            if refusal.forbidden and request == Request.LSTAT:
                return self._stat(path, Request.STAT)
            raise

    def read_from(self, entry: Entry, start: int) -> Chunks:
        session, path = self._session, entry.path
        size = entry.size if self._trusts_size else None
        # Some servers hand a file out only once, so a newer version must not even be opened.
        if not is_temporary(path) and (now := self._look(path)) and now.stamp != entry.stamp:
            if (now.mtime or 0) == entry.mtime and self._is_still_listed(entry):
                raise refusals.wrong_size(entry, f"has {now.size} when asked")
            raise SourceChanged(f"{path} has changed")
        try:
            opening = session.ask_to_open(path, packets.FOR_READING)
            with closing(Reader(session, session.handle(opening), start, size)) as reader:
                length = start
                for piece in reader:
                    length += len(piece)
                    yield piece
                after = reader.attributes()
        except Refusal as refusal:
            raise explain(refusal, f"read {path}", refusals.IF_NO_READING) from None
        if after is None or after.stamp != entry.stamp:
            # Gateways misstate an open file, most often as empty, so its name has the last word.
            after = self._look(path) or (after if after and after.size else None)
        if after is None or after.stamp == entry.stamp:
            if size is None or size == length:
                return
            if self._is_still_listed(entry):
                raise refusals.wrong_size(entry, f"has {length if length < size else 'more'}")
        raise SourceChanged(f"{path} changed while it was read")

    def _look(self, path: str) -> Attributes | None:
        with suppress(Refusal):
            return self._stat(path)
        return None

    def _is_still_listed(self, entry: Entry) -> bool:
        """Return True if a new listing shows this version, so that its size was misstated."""
        if self._trusts_size:
            with suppress(NeedsOperator):
                files = (it for it in self._list(names.split(entry.path)[0]) if type(it) is Entry)
                return any((it.path, it.stamp) == (entry.path, entry.stamp) for it in files)
        return False

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        session = self._session
        # A source that cannot be opened should leave no trace, least of all under a final name.
        content = chain([next(chunks, b"")], chunks)
        if not upload.in_place:
            checked = self._after_mode_check(upload, content)
            uploads.write_hidden(session, upload, checked, self._shell_account, self._channels)
            return
        try:
            uploads.write_in_place(session, upload, content)
        finally:
            self._must_reconnect = session.is_closed

    def stage_together(self, contents: Sequence[tuple[Upload, bytes]]) -> None:
        uploads.write_together(self._session, contents)

    def stage_copy(self, upload: Upload, original: Original) -> bool:
        return server_side.stage_copy(self, self._session, self._shell_account, upload, original)

    def ask_md5(self, staged: Entry) -> str | None:
        md5 = server_side.ask_md5(self._session, staged.path)
        self._must_reconnect = self._current.is_closed
        return md5

    def _after_mode_check(self, upload: Upload, content: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the content after checking the mode of the new file, which is still empty."""
        self.require_closed(upload)
        yield from content

    def discard(self, upload: Upload) -> None:
        self._channels.note_discarded(upload)
        super().discard(upload)

    def resume_point(self, upload: Upload, limit: int) -> int:
        staged = self.staged(upload)
        unsure = UNSURE_TAIL if upload.handle == MAY_HAVE_HOLES else 0
        return max(0, min((staged.size or 0) - unsure, limit)) if staged else 0

    def finish_cut_publish(self, upload: Upload) -> None:
        # OpenSSH renames by a link and an unlink. Only its listings show the number of links.
        if upload.in_place or upload.replace or not self._session.is_openssh:
            return
        folder, name = names.split(staging_path(upload))
        raw_name = self._session.encode(name)
        with suppress(Refusal):
            lines = [line for each, line, _ in children(self._session, folder) if each == raw_name]
            if lines and _SEVERAL_LINKS.match(lines[0]):
                self.discard(upload)

    def sync_folders(self, folders: Iterable[str]) -> None:
        uploads.sync_folders(self._session, sorted(set(folders)))

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        session = self._session
        # The protocol has a plain rename refuse a taken name, but only OpenSSH is known to.
        if not replace and not session.is_openssh:
            self._require_free(new)
        replacing = replace and packets.POSIX_RENAME in session.extensions
        try:
            with session.changing():
                if replacing:
                    session.done(session.ask(Request.EXTENDED, packets.POSIX_RENAME, old, new))
                else:
                    session.done(session.ask(Request.RENAME, old, new))
        except Refusal as refusal:
            raise self._rename_failure(refusal, old, new, replace) from None

    def _rename_failure(self, refusal: Refusal, old: str, new: str, replace: bool) -> MoverError:
        action = f"rename {old} to {new}"
        if refusal.missing:
            return NotFound(f"cannot {action}: {refusal}", refusals.IF_TAKEN_AWAY)
        if refusal.status not in (Status.FAILURE, Status.EXISTS):
            return explain(refusal, action, refusals.IF_NO_RENAME)
        taken = refusal.status == Status.EXISTS or self.stat(new) is not None
        if taken and not replace:
            return NameTaken(f"{new} exists")
        if taken:
            return NeedsOperator(
                f"cannot replace {new} in one step: {refusal}",
                "set `atomic: false` on the destination to overwrite it in place",
            )
        return NeedsOperator(f"cannot {action}: {refusal}", refusals.IF_NO_RENAME)

    def unlink(self, path: str) -> None:
        try:
            self._session.done(self._session.ask(Request.REMOVE, path))
        except Refusal as refusal:
            is_gone = False
            with suppress(NeedsOperator):
                is_gone = not refusal.missing and self.stat(path) is None
            if is_gone:
                raise NotFound(f"{path} is gone") from None
            error = explain(refusal, f"remove {path}")
            # Many servers say only "Failure" when they mean that it is not allowed.
            raise error if refusal.missing else NeedsOperator(error.cause, error.remedy) from None

    def make_folder(self, path: str) -> None:
        try:
            uploads.make_folder(self._session, path, {})
        except Refusal as refusal:
            raise explain(refusal, f"make the folder {path}") from None

    def delete_folder(self, path: str) -> None:
        try:
            self._session.done(self._session.ask(Request.RMDIR, path))
        except Refusal as refusal:
            # A folder that is not empty gives a bare "Failure".
            if refusal.forbidden:
                raise explain(refusal, f"remove the folder {path}") from None

    def ping(self) -> None:
        with suppress(Refusal):
            self._session.names(self._session.ask(Request.REALPATH, "."))

    def close(self) -> None:
        self._current.close()
