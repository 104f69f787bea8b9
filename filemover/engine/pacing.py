"""The sizes of batches, and the pauses before a retry."""

from collections.abc import Sequence

from filemover.journal.claims import Candidate

LOCAL_BATCH_FILES = 2000
REMOTE_BATCH_FILES = 32
SLOW_SECONDS = 1.0
"""A batch that takes longer publishes what it has, and lets another start beside it."""
MOST_SLOW_BATCHES = 4
LONGEST_WAIT_IN_A_RUN = 3600.0
"""A run does not wait for a file that is due later than this many seconds from now."""

_BATCH_BYTES = 16 * 2**20
_SIZE_IF_UNKNOWN = 2**20
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 300.0


def backoff(failures: int) -> float:
    return min(_FIRST_BACKOFF * 2.0 ** min(failures - 1, 20), _LONGEST_BACKOFF)


def divide(due: Sequence[Candidate], batches: int, most_files: int) -> list[list[int]]:
    """Return up to `batches` even lists of ids. A large file is alone, so it delays no others."""
    share = min(most_files, -(-len(due) // batches))
    divided: list[list[int]] = []
    load = 0
    for candidate in due:
        size = _SIZE_IF_UNKNOWN if candidate.size is None else candidate.size
        if not divided or len(divided[-1]) == share or load + size > _BATCH_BYTES:
            if len(divided) == batches:
                break
            divided.append([])
            load = 0
        divided[-1].append(candidate.id)
        load += size
    return divided
