"""The check that keeps spool and scratch files from filling the journal's disk."""

import shutil
from pathlib import Path

from filemover.errors import TryLater
from filemover.text.units import format_size

_LEAST_RESERVE = 16 * 2**20
_MOST_RESERVE = 2**30
_MOST_RESERVED_SHARE = 4


class SpoolFull(TryLater):
    """A file cannot be spooled without taking the space that the journal needs."""

    def __init__(self, size: int, reserve: int) -> None:
        super().__init__(
            "the file does not fit in the spool, which leaves room on its disk for the journal",
            f"it takes at least {format_size(size)} and {format_size(reserve)} to spare; "
            "free some space there, or move settings.state_dir to a larger disk",
        )
        self.size = size
        """The least size that the file is known to have."""


def require_space(path: Path, written: int, more: int) -> None:
    """Raise SpoolFull unless a file of `written` bytes may grow by `more`. Raises OSError too.

    The reserve grows with the file, so that small files pass where a large one has stopped.
    """
    size, disk = written + more, shutil.disk_usage(path.parent)
    reserve = min(_LEAST_RESERVE + size, _MOST_RESERVE, disk.total // _MOST_RESERVED_SHARE)
    # Some file systems give no figures.
    if more and disk.total and disk.free - more < reserve:
        raise SpoolFull(size, reserve)
