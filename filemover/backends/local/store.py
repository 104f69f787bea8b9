"""The client for local files, which writes durably and follows no links."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from operator import attrgetter

from filemover.backends.base import Proof, StartOver, Upload
from filemover.backends.local import links, linux, modes
from filemover.backends.renaming import RenamingStore, is_temporary, staging_path
from filemover.errors import NameTaken, NotReady, ReplyLost, SourceChanged, from_os_error, os_errors
from filemover.model import CHUNK_SIZE, Access, Chunks, Entry, Subfolder

# O_NONBLOCK prevents a hang if a pipe has taken the file's place.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATE = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
# `syncfs` also flushes what others have written, so it pays only for many files.
_SYNCFS_FROM = 16
_WRITE_BACK_EVERY = 8 * 2**20
_READ_BACK = Proof("read-back")
_SORTED_TOGETHER = 25_000


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class LocalStore(RenamingStore):
    may_hide_dot_files = False

    def __init__(self) -> None:
        self._is_shared = cache(linux.is_shared)
        self._leases_work: dict[tuple[int, int], bool] = {}

    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        # A device number is used again after an unmount.
        self._is_shared.cache_clear()
        self._leases_work.clear()
        with os_errors(f"list {folder}"), os.scandir(folder) as children:
            for child in _mostly_by_name(children):
                if child.is_file(follow_symlinks=False):
                    try:
                        yield self._entry(child.path, child.stat(follow_symlinks=False))
                    except FileNotFoundError:
                        continue
                elif child.is_dir(follow_symlinks=False):
                    yield Subfolder(child.path)

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise from_os_error(error, f"look at {path}") from None
        if not stat.S_ISREG(status.st_mode):
            raise NameTaken(f"{path} is a folder, link or device", "move it away")
        return self._entry(path, status)

    def access(self, path: str) -> Access | None:
        with os_errors(f"look at {path}"), suppress(FileNotFoundError, NotADirectoryError):
            return modes.access_of(path)
        return None

    def real_path(self, folder: str) -> str:
        return os.path.realpath(folder)

    def _entry(self, path: str, status: os.stat_result) -> Entry:
        own = not self._is_shared(status.st_dev)
        size, mtime, mode = status.st_size, status.st_mtime, status.st_mode & 0o777
        changed_at = status.st_ctime if own else None
        can_lease = own and self._can_lease(path, status)
        return Entry(path, path, size, mtime, _stamp(status), None, mode, changed_at, can_lease)

    def _can_lease(self, path: str, status: os.stat_result) -> bool:
        # A lease needs the file's owner or CAP_LEASE, and a file system that has leases.
        kind = (status.st_dev, status.st_uid)
        works = self._leases_work.get(kind)
        if works is None:
            try:
                descriptor = os.open(path, _READ)
            except OSError:
                return False
            works = self._leases_work[kind] = linux.has_writer(descriptor) is not None
            os.close(descriptor)
        return works

    def read(self, entry: Entry) -> Chunks:
        try:
            descriptor = os.open(entry.path, _READ)
            try:
                yield from self._read_unchanged(descriptor, entry)
            finally:
                os.close(descriptor)
        except BlockingIOError:
            raise NotReady(f"{entry.path} is locked by another program") from None
        except OSError as error:
            raise from_os_error(error, f"read {entry.path}") from None

    def _read_unchanged(self, descriptor: int, entry: Entry) -> Chunks:
        before = os.fstat(descriptor)
        if _stamp(before) != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")
        # A child of this process holds our own staged files open between its fork and its exec.
        shows_writers = not is_temporary(entry.path) and not self._is_shared(before.st_dev)
        if shows_writers and linux.has_writer(descriptor):
            raise NotReady(f"{entry.path} is still open for writing")
        left = before.st_size
        while left and (chunk := os.read(descriptor, min(left, CHUNK_SIZE))):
            left -= len(chunk)
            yield chunk
        after = os.fstat(descriptor)
        # A file that was replaced meanwhile has a new ctime, but what was read of it is whole.
        intact = after.st_ctime_ns == before.st_ctime_ns or after.st_nlink == 0
        is_same = after.st_size == before.st_size and after.st_mtime_ns == before.st_mtime_ns
        if left or not intact or not is_same:
            raise SourceChanged(f"{entry.path} changed while it was read")

    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        try:
            descriptor = _reopen(upload) if upload.offset else self._create(upload)
            try:
                if upload.mode is not None:
                    modes.set_access(descriptor, upload.mode, upload.group)
                    self.require_closed(upload)
                elif upload.in_place and not upload.default_mode & stat.S_IROTH:
                    # A file that is overwritten keeps the mode that it had.
                    modes.set_access(descriptor, os.fstat(descriptor).st_mode & 0o770, None)
                # A share is read back after it is closed, since only then is it sure to be sent.
                compares = upload.wants_md5 and not (upload.in_place or upload.offset)
                compares = compares and not self._is_shared(os.fstat(descriptor).st_dev)
                if _write(descriptor, chunks, upload.offset, compares):
                    upload.proof = _READ_BACK
                if upload.mtime is not None:
                    upload.has_mtime = _set_mtime(descriptor, upload.mtime)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise from_os_error(error, f"write {upload.path}") from None

    def _create(self, upload: Upload) -> int:
        path = staging_path(upload)
        flags = _CREATE | (os.O_TRUNC if upload.in_place and upload.replace else os.O_EXCL)
        mode = (upload.default_mode if upload.mode is None else upload.mode) | stat.S_IRUSR
        if upload.group is not None:
            mode &= stat.S_IRWXU  # The group gets no access until the copy has that group.
        try:
            return os.open(path, flags, mode)
        except FileExistsError:
            raise NameTaken(f"{path} exists") from None
        except FileNotFoundError:
            _make_folder(os.path.dirname(path), upload.folder_access or {})
            return os.open(path, flags, mode)

    def sync(self, uploads: Sequence[Upload]) -> None:
        paths = (
            each.staging if each.staging and not each.in_place else each.path for each in uploads
        )
        self._sync(uploads, (path[: path.rfind("/") + 1] for path in paths))

    def sync_folders(self, folders: Iterable[str]) -> None:
        self._sync([], folders)

    def _sync(self, files: Sequence[Upload], folders: Iterable[str]) -> None:
        folders = set(folders)
        try:
            if len(files) + len(folders) >= _SYNCFS_FROM:
                devices = {os.stat(folder).st_dev: folder for folder in folders}
                if not any(map(self._is_shared, devices)):
                    for folder in devices.values():
                        _flush(folder, linux.syncfs)
                    return
            for path in (*map(staging_path, files), *folders):
                _flush(path, os.fsync)
        except OSError as error:
            raise from_os_error(error, f"flush {min(folders)} to disk") from None

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        try:
            if replace:
                os.rename(old, new)
                return
            try:
                linux.rename_without_replacing(old, new)
            except linux.NoExclusiveRename:
                links.rename_by_link(old, new)
        except FileExistsError:
            raise NameTaken(f"{new} exists") from None
        except OSError as error:
            known = from_os_error(error, f"rename {old} to {new}")
            raise (ReplyLost(known.cause) if error.errno in links.UNANSWERED else known) from None

    def unlink(self, path: str) -> None:
        try:
            os.unlink(path)
        except OSError as error:
            raise from_os_error(error, f"remove {path}") from None

    def discard(self, upload: Upload) -> None:
        # Where nothing could be made, an unlink would fail for the same reason.
        if os.path.lexists(staging_path(upload)):
            super().discard(upload)
        self.finish_cut_publish(upload)

    def finish_cut_publish(self, upload: Upload) -> None:
        linking = links.linking_path(staging_path(upload))
        if not upload.in_place and os.path.lexists(linking):
            self.unlink(linking)

    def _require(self, entry: Entry) -> None:
        try:
            if _stamp(os.lstat(entry.path)) != entry.stamp:
                super()._require(entry)
        except OSError:
            super()._require(entry)  # It builds a whole entry, and says what is wrong.

    def is_untouched(self, aside: str, entry: Entry) -> bool:
        try:
            descriptor = os.open(aside, _READ)
            try:
                # Ask for writers first: one that closes before the fstat has changed the stamp.
                busy = linux.has_writer(descriptor)
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise from_os_error(error, f"check {entry.path} before removing it") from None
        # The rename has changed the ctime, which is the stamp's last part.
        is_same = entry.stamp.startswith(f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:")
        return is_same and (not busy or self._is_shared(status.st_dev))

    def make_folder(self, path: str) -> None:
        with os_errors(f"make the folder {path}"):
            _make_folder(path, {})

    def delete_folder(self, path: str) -> None:
        try:
            os.rmdir(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                raise from_os_error(error, f"remove the folder {path}") from None


def _mostly_by_name(children: Iterator[os.DirEntry[str]]) -> Iterator[os.DirEntry[str]]:
    """Sort long stretches, since names in a disk's hash order scatter the journal's writes."""
    by_name = attrgetter("name")
    while stretch := sorted(islice(children, _SORTED_TOGETHER), key=by_name, reverse=True):
        while stretch:
            yield stretch.pop()  # An entry keeps its status, which is much larger than it is.


def _reopen(upload: Upload) -> int:
    try:
        descriptor = os.open(staging_path(upload), os.O_RDWR | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError) as error:
        raise StartOver(f"cannot add to the copy of {upload.path}: {error.strerror}") from None
    os.lseek(descriptor, upload.offset, os.SEEK_SET)
    return descriptor


def _write(descriptor: int, chunks: Iterator[bytes], offset: int, compares: bool) -> bool:
    """Write the chunks. Return True if all were read back and equal, which saves a second hash."""
    flushed = offset
    for chunk in chunks:
        written = os.write(descriptor, chunk)
        while written < len(chunk):
            written += os.write(descriptor, memoryview(chunk)[written:])
        compares = compares and os.pread(descriptor, written + 1, offset) == chunk
        offset += written
        if offset - flushed >= _WRITE_BACK_EVERY:
            linux.start_write_back(descriptor, flushed, offset - flushed)
            flushed = offset
    return compares


def _set_mtime(descriptor: int, mtime: float) -> bool:
    try:
        os.utime(descriptor, (time.time(), mtime))
    except OSError:
        return False  # Some shares let no time be set.
    return True


def _make_folder(path: str, restricted: Mapping[str, Access]) -> None:
    parent = os.path.dirname(path)
    if not os.path.isdir(parent):
        _make_folder(parent, restricted)
    access = restricted.get(path)
    with suppress(FileExistsError):
        os.mkdir(path, 0o700 if access else 0o777)
        if access and access.group is not None:
            modes.set_access(path, *access)
    _flush(parent, os.fsync)


def _flush(path: str, flush: Callable[[int], None]) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return  # A consumer has taken it.
    except PermissionError:
        os.sync()  # A drop folder may be writable but not readable.
        return
    try:
        flush(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some shares cannot flush a folder.
            raise
    finally:
        os.close(descriptor)
