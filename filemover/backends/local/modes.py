"""The modes and groups of local files and folders."""

import errno
import os
import struct
from contextlib import suppress

from filemover.model import Access

_ACL = "system.posix_acl_access"
# These tags mark an ACL's entries for named users, the file's group and named groups.
_GROUP_CLASS = (0x02, 0x04, 0x08)
# Some shares and FAT disks have no modes, and only a file's owner may set one.
_CANNOT_SET = (errno.EPERM, errno.EACCES, errno.EOPNOTSUPP, errno.ENOSYS)


def access_of(path: str) -> Access:
    status = os.stat(path)
    mode = status.st_mode & 0o777
    # Under an ACL the group bits are only an upper limit, so keep what every entry allows.
    for tag, bits, _ in struct.iter_unpack("<HHI", _acl_entries(path)):
        if tag in _GROUP_CLASS:
            mode &= 0o707 | bits << 3
    return Access(mode, status.st_gid)


def set_access(file: int | str, mode: int, group: int | None) -> None:
    """Set a file's mode. With a `group`, set the group bits only if they serve that group alone."""
    if group is not None and not _give_to_group(file, group):
        mode &= 0o707
    try:
        os.chmod(file, mode)
    except OSError as error:
        if error.errno not in _CANNOT_SET:
            raise


def _give_to_group(file: int | str, group: int) -> bool:
    with suppress(OSError):
        os.chown(file, -1, group)
    return os.stat(file).st_gid == group and not _acl_entries(file)


def _acl_entries(file: int | str) -> bytes:
    try:
        return os.getxattr(file, _ACL)[4:]
    except OSError:
        return b""
