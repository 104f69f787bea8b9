"""The system calls and tables that Python's `os` does not wrap."""

import ctypes
import errno
import fcntl
import os
import signal
import sys
from operator import methodcaller
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_encode = methodcaller("encode", sys.getfilesystemencoding(), "surrogateescape")  # A fast fsencode.
_HARMLESS_SIGNAL = int(signal.SIGURG)
_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_SYNC_FILE_RANGE_WRITE = 2
_NETWORK_TYPES = (
    *("nfs", "cifs", "smb", "fuse", "9p", "ceph", "virtiofs", "afs", "lustre", "gpfs"),
    *("gfs2", "ocfs2", "vboxsf", "beegfs"),
)


class NoExclusiveRename(Exception):
    """The file system cannot rename without replacing. NFS and many FUSE file systems cannot."""


def rename_without_replacing(old: str, new: str) -> None:
    """Rename a file, or raise FileExistsError or NoExclusiveRename."""
    if _libc.renameat2(_AT_FDCWD, _encode(old), _AT_FDCWD, _encode(new), _RENAME_NOREPLACE):
        code = ctypes.get_errno()
        if code in (errno.EINVAL, errno.ENOSYS):
            raise NoExclusiveRename
        raise OSError(code, os.strerror(code))


def syncfs(descriptor: int) -> None:
    if _libc.syncfs(descriptor):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def start_write_back(descriptor: int, offset: int, length: int) -> None:
    """Start writing a range to disk, so that the final sync has little left to do."""
    offsets = ctypes.c_int64(offset), ctypes.c_int64(length)
    _libc.sync_file_range(descriptor, *offsets, _SYNC_FILE_RANGE_WRITE)


def has_writer(descriptor: int) -> bool | None:
    """Return True if any process has the file open for writing, or None if that is unknown."""
    try:
        # A writer that arrives during the lease signals its holder, by default fatally.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, _HARMLESS_SIGNAL)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    return False


def is_shared(device: int) -> bool:
    """Return True for a network file system, where other machines write by their own clocks."""
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        if fields[2] == number:
            return fields[fields.index("-", 6) + 1].startswith(_NETWORK_TYPES)
    return False
