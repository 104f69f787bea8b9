"""A rename by link and unlink, for file systems whose rename always replaces."""

import errno
import os
from contextlib import suppress

from filemover.backends.renaming import STAGED_SUFFIX, TEMPORARY_PREFIX, VISIBLE_PREFIX
from filemover.errors import AmbiguousReply

UNANSWERED = {errno.EIO, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.ECONNABORTED, errno.ECONNRESET}
"""The errors with which a mounted share gives up on a request that its server may have had."""


def linking_path(staged: str) -> str:
    """Return the name that a staged copy has while it is being linked to its final name."""
    return staged.removesuffix(STAGED_SUFFIX) + ".link"


def rename_by_link(old: str, new: str) -> None:
    """Rename a file, or raise FileExistsError if `new` exists."""
    name = os.path.basename(old)
    is_hidden_copy = name.startswith(TEMPORARY_PREFIX) and name.endswith(STAGED_SUFFIX)
    if not (is_hidden_copy or VISIBLE_PREFIX in name):
        _link_and_unlink(old, new)
        return
    # Recovery assumes that nobody has seen a staged copy, so that name must go first.
    linking = linking_path(old)
    os.rename(old, linking)
    try:
        _link_and_unlink(linking, new)
    except OSError as error:
        if error.errno not in UNANSWERED:
            with suppress(OSError):
                os.rename(linking, old)
        raise


def _link_and_unlink(old: str, new: str) -> None:
    try:
        os.link(old, new)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        if os.path.lexists(new):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
        os.rename(old, new)
        return
    try:
        os.unlink(old)
    except OSError as error:
        raise AmbiguousReply(
            f"{new} was made, but {old} cannot be removed: {error.strerror}"
        ) from None
