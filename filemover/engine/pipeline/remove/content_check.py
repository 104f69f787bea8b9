"""Compares a source's content before its removal, where its stamp could miss a change."""

import time
from contextlib import suppress
from typing import Literal

from filemover.backends.base import StartOver
from filemover.engine.hashing import hash_stream
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.samples import samples_of
from filemover.errors import LoginRefused, NeedsOperator, NotFound

# An export may hold the time at which it was made, in steps of up to two seconds.
_SECONDS_BETWEEN_EXPORTS = 2.1

Finding = Literal["same", "changed", "unknown"]


def compare_content(attempt: Attempt) -> Finding:
    """Compare the source with what was delivered. Raise SourceChanged if its stamp is new."""
    transfer, traits = attempt.transfer, attempt.content.pool.traits
    is_export = transfer.quiet_at is not None and not traits.file_system
    if not (traits.coarse_stamps or is_export) or not transfer.md5:
        return "same"
    try:
        with suppress(StartOver):  # A server that cannot start at an offset is read whole.
            if transfer.samples:
                is_same = samples_of(attempt.content.pool, transfer.entry) == transfer.samples
                return "same" if is_same else "changed"
        if (md5 := _md5_now(attempt)) == transfer.md5:
            return "same"
        if is_export:
            time.sleep(_SECONDS_BETWEEN_EXPORTS)
        # A second read tells a new version from a garbled read, or from exports that all differ.
        again = _md5_now(attempt)
    except LoginRefused:
        raise
    except NeedsOperator as error:
        if is_export and not isinstance(error, NotFound):
            raise
        return "same"  # The file is gone, or its server serves a file only once.
    if again == transfer.md5:
        return "same"
    return "unknown" if is_export and again != md5 else "changed"


def _md5_now(attempt: Attempt) -> str | None:
    with attempt.content.pool.source() as source:
        return hash_stream(source.read(attempt.transfer.entry)).md5
