"""Removes sources whose outcome is on disk, if every rule that gets them agrees."""

import time
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from filemover.core.records import Transfer
from filemover.engine.pipeline import content_check, versions
from filemover.engine.pipeline.attempt import Attempt, Batch, Guard
from filemover.engine.pipeline.rescue import is_rescued
from filemover.engine.pipeline.sharing import DONE_WITH, Sharing, must_stay_quiet
from filemover.engine.pipeline.sidecar_removal import SidecarRemoval
from filemover.engine.rule_context import RuleContext
from filemover.errors import NotFound, SourceChanged
from filemover.model import Entry
from filemover.text import names


class Removed(NamedTuple):
    """What removals mean for transfers outside the batch."""

    transfers: list[int]
    """Their files are gone."""
    without_markers: list[int]
    """So are their markers."""
    shared_markers: list[str]
    """The stamps of the markers that are gone, and had outlasted some of their files."""


def wants_removal(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    if attempt.is_set_aside:
        return True  # Even if another rule has since found the name gone, and ended this transfer.
    is_over = transfer.finished_at and not (transfer.awaits_removal and transfer.latest)
    if is_over or transfer.resends or not attempt.content.pool.traits.writable:
        return False
    if transfer.outcome == "quarantined":
        return True
    removes = attempt.context.rule.removes_source or is_rescued(attempt)
    return removes and transfer.outcome in DONE_WITH


def is_set_aside(attempt: Attempt) -> bool:
    """If so, its removal must be finished, whatever the rules say by now."""
    transfer, pool = attempt.transfer, attempt.context.engine.pools.get(attempt.transfer.connection)
    if not (pool and pool.traits.writable and transfer.outcome in DONE_WITH):
        return False
    with pool.store() as store:
        return store.is_set_aside(transfer.entry, _token(transfer))


def put_back(context: RuleContext, transfer: Transfer) -> None:
    """Give a source its name back, if a removal that is now given up had set it aside."""
    pool = context.engine.pools.get(transfer.connection)
    if pool and pool.traits.writable and transfer.outcome in DONE_WITH:
        with pool.store() as store:
            store.put_back(transfer.source, _token(transfer))


def _token(transfer: Transfer) -> str:
    return f"{transfer.id}-{int(transfer.found_at)}"


class Removal:
    """Removes the sources of one batch."""

    def __init__(self, batch: Batch, attempts: list[Attempt]) -> None:
        self._context = context = batch.context
        self._attempts = attempts
        self._sharing = Sharing(context, [each.transfer for each in attempts])
        self._sidecars = SidecarRemoval(context, attempts, self._sharing)
        self._has_sidecars = bool(context.rule.sidecars or context.selection.neighbours)
        self._is_alone = not (self._has_sidecars or self._sharing.has_other_rules)
        self._without_markers: set[Attempt] = set()

    def run(self) -> Removed:
        gone: dict[Attempt, list[int]] = {}
        for attempt in self._attempts:
            with attempt.doing("remove"):
                others = self._agreeing_transfers(attempt)
                if others is not None and self._remove(attempt):
                    gone[attempt], attempt.has_removed_source = others, True
        removed = Removed(self._sidecars.data_transfers, [], [])
        marker = self._context.rule.wait_for
        is_shared = marker and not marker.uses("name", "source.name")
        # Or a power cut could bring a file back that the journal has as removed, and so as new.
        with Guard(list(gone), "remove"):
            for pool in {attempt.content.pool for attempt in gone}:
                paths = (each.transfer.source for each in gone if each.content.pool is pool)
                with pool.store() as store:
                    store.sync_folders({names.split(path)[0] for path in paths})
            for attempt, others in gone.items():
                attempt.transfer.latest, attempt.transfer.removed = False, True
                removed.transfers.extend(others)
                if attempt in self._without_markers:
                    if attempt.transfer.marker and is_shared:
                        removed.shared_markers.append(attempt.transfer.marker)
                    attempt.transfer.marker = None
                    removed.without_markers.extend(others)
        return removed

    def _agreeing_transfers(self, attempt: Attempt) -> list[int] | None:
        """Return the other rules' transfers of this file, or None if it has to stay for now."""
        transfer = attempt.transfer
        if (self._is_alone and transfer.quiet_at is None) or is_rescued(attempt):
            return []
        verdict = self._sharing.of_source(transfer)
        if attempt.is_set_aside:
            return verdict.transfers
        if attempt.content.pool.traits.file_system and must_stay_quiet(
            self._context.rule, transfer
        ):
            _keep_until_quiet(attempt, "its upload may only have paused")
        elif verdict.objection:
            _keep(attempt, "" if verdict.is_final else "share", verdict.objection)
        elif self._has_sidecars and (name := self._sidecars.waiting_for(attempt)):
            _keep(attempt, "share", f"{name} waits for it")
        else:
            return verdict.transfers
        return None

    def _remove(self, attempt: Attempt) -> bool:
        # An earlier attempt may have set the file aside, so this comes before any look at its name.
        try:
            return self._remove_version(attempt)
        except SourceChanged:
            attempt.is_set_aside = False  # What has its name now has yet to be compared.
            if not versions.compare(attempt):
                return attempt.successor is None
            return self._remove_version(attempt)

    def _remove_version(self, attempt: Attempt) -> bool:
        context, transfer = self._context, attempt.transfer
        is_doubtful = transfer.quiet_at is not None or attempt.content.pool.traits.coarse_stamps
        if is_doubtful and not _is_still_same(attempt):
            return False
        if self._has_sidecars and not is_rescued(attempt) and self._sidecars.remove(attempt):
            self._without_markers.add(attempt)
        if transfer.served_once:
            return True  # Whatever has that name now is another file.
        with suppress(NotFound), context.pool(transfer.connection).store() as store:
            context.journal.fence(attempt.batch.token)
            store.remove_source(_with_md5(attempt), _token(transfer))
        return True


def _with_md5(attempt: Attempt) -> Entry:
    """Where a rename may change the stamp, the content shows that it is still the same file."""
    transfer = attempt.transfer
    is_renamed = attempt.content.pool.traits.file_system
    return transfer.entry._replace(md5=transfer.md5) if is_renamed else transfer.entry


def _is_still_same(attempt: Attempt) -> bool:
    """Return False if the source's content is not, or may not be, what was delivered."""
    if attempt.is_set_aside or attempt.transfer.served_once:
        return True
    finding = content_check.compare_content(attempt)
    if finding == "changed":
        attempt.has_read_successor = True
        versions.replace(attempt, attempt.transfer.entry)
    elif finding == "unknown" and (attempt.transfer.quiet_at or 0) > time.time():
        _keep_until_quiet(attempt, "an edit may not show yet")
    else:
        return True
    return False


def _keep_until_quiet(attempt: Attempt, cause: str) -> None:
    moment = datetime.fromtimestamp(attempt.transfer.quiet_at or 0, attempt.context.zone)
    _keep(attempt, "quiet", f"{cause}, so it stays until {moment.isoformat(timespec='seconds')}")


def _keep(attempt: Attempt, step: str, cause: str) -> None:
    transfer = attempt.transfer
    if not transfer.finished_at:
        attempt.context.log.info("kept", id=transfer.id, file=transfer.path, cause=cause)
    attempt.kept_for = (step, cause if step else "")
