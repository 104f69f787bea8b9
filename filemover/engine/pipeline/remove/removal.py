"""Removes the sources whose outcomes are on disk, if every rule that takes them agrees."""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from filemover.backends.base import Traits
from filemover.core.transfer import SAFE_TO_REMOVE, RemovalWait, Transfer
from filemover.engine import mounts
from filemover.engine.listing import QUIET_SECONDS
from filemover.engine.pipeline.attempt import Attempt, Guard
from filemover.engine.pipeline.prepare import versions
from filemover.engine.pipeline.remove import content_check
from filemover.engine.pipeline.remove.sharing import Sharing, must_stay_quiet
from filemover.engine.pipeline.remove.sidecar_removal import SidecarRemoval
from filemover.engine.pipeline.results import Ended, Kept, Result
from filemover.engine.rule_context import RuleContext
from filemover.errors import NotFound, SourceChanged
from filemover.journal.parents import Parents
from filemover.model import Entry
from filemover.rules.location import Location
from filemover.text import names


class Removed(NamedTuple):
    """What the removal stage has done, and what that means for transfers outside the batch."""

    results: dict[Attempt, Result]
    others: list[int]
    """The ids of other transfers whose files are now gone."""
    others_without_markers: list[int]
    """The ids of other transfers whose markers are gone too."""
    shared_markers: list[str]
    """The stamps of the removed markers that several files had shared."""


def choose(results: dict[Attempt, Result]) -> list[Attempt]:
    """Return the attempts whose sources are due for removal."""
    return [
        attempt
        for attempt, result in results.items()
        if not attempt.failures and (result == "set aside" or _wants_removal(attempt))
    ]


def _wants_removal(attempt: Attempt) -> bool:
    is_wanted = attempt.transfer.wants_removal(rule_removes=attempt.context.rule.removes_source)
    return is_wanted and attempt.content.pool.traits.writable


def is_set_aside(attempt: Attempt) -> bool:
    """Return True if the source's removal has begun. It must then finish, even after an edit."""
    context, transfer = attempt.context, attempt.transfer
    if not _may_be_set_aside(context, transfer):
        return False
    with context.pool(transfer.connection).store() as store:
        return store.is_set_aside(transfer.entry, _token(transfer))


def put_back(context: RuleContext, transfer: Transfer) -> None:
    """Give a source its name back, if a removal that is now given up had set it aside.

    If the name is in use again, finish the removal. Under another name the file would be new.
    """
    if _may_be_set_aside(context, transfer):
        pool, token = context.pool(transfer.connection), _token(transfer)
        with pool.store() as store:
            is_taken = pool.traits.file_system and store.stat(transfer.source, transfer.key)
            if is_taken and store.is_set_aside(transfer.entry, token):
                with suppress(SourceChanged):
                    store.remove_source(_version_of(transfer, pool.traits), token)
            else:
                store.put_back(transfer.source, token)
            store.sync_folders([names.split(transfer.source)[0]])


def _version_of(transfer: Transfer, traits: Traits) -> Entry:
    # Where a rename may change the stamp, the MD5 shows that it is still the same file.
    md5 = transfer.md5 if traits.file_system else None
    return Entry(transfer.key, transfer.source, transfer.size, transfer.mtime, transfer.stamp, md5)


def _may_be_set_aside(context: RuleContext, transfer: Transfer) -> bool:
    pool = context.engine.pools.get(transfer.connection)
    return bool(pool and pool.traits.writable and transfer.outcome in SAFE_TO_REMOVE)


def _token(transfer: Transfer) -> str:
    return f"{transfer.id}-{int(transfer.found_at)}"


def remove(
    context: RuleContext, attempts: list[Attempt], results: dict[Attempt, Result]
) -> Removed:
    """Remove the sources of one batch. Each is judged by the rules that share its own folder."""
    by_source: dict[Location | None, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_source[context.former_source(attempt.transfer)].append(attempt)
    removed = Removed({}, [], [], [])
    _Removal(context, by_source.pop(None, []), results).run(removed)
    for source, outside in by_source.items():
        assert source
        with Guard(outside, "remove"):
            mounts.require(context, source)
            _Removal(context.with_source(source), outside, results).run(removed)
    return removed


class _Removal:
    def __init__(
        self, context: RuleContext, attempts: list[Attempt], results: dict[Attempt, Result]
    ) -> None:
        self._context = context
        self._attempts = attempts
        self._set_aside = {attempt for attempt in attempts if results[attempt] == "set aside"}
        self._sharing = Sharing(context, [each.transfer for each in attempts])
        self._sidecars = SidecarRemoval(context, attempts, self._sharing)
        has_sidecars = bool(context.rule.sidecars or context.selection.neighbours)
        self._has_sidecars = has_sidecars and not context.rule.only_deletes
        self._is_alone = not (self._has_sidecars or self._sharing.has_other_rules)
        self._without_markers: set[Attempt] = set()

    def run(self, removed: Removed) -> None:
        gone: dict[Attempt, list[int]] = {}
        for attempt in self._attempts:
            with attempt.doing("remove"):
                others = self._agreeing_transfers(attempt)
                if isinstance(others, Kept):
                    removed.results[attempt] = others
                    continue
                result = removed.results[attempt] = self._remove(attempt)
                if result == "removed":
                    gone[attempt] = self._sharing.gone_with(attempt.transfer.entry, others)
        with Guard(list(gone), "remove"):
            # Removals are flushed first, as a file that a power cut brought back would be new.
            for pool in {attempt.content.pool for attempt in gone}:
                paths = (each.transfer.source for each in gone if each.content.pool is pool)
                with pool.store() as store:
                    store.sync_folders({names.split(path)[0] for path in paths})
            for attempt, ids in gone.items():
                self._note_removed(attempt, ids, removed)
        removed.others.extend(self._sidecars.data_transfers)

    def _note_removed(self, attempt: Attempt, others: list[int], removed: Removed) -> None:
        transfer, template = attempt.transfer, self._context.rule.wait_for
        transfer.note_removed()
        removed.others.extend(others)
        if attempt in self._without_markers:
            if transfer.marker and template and not template.uses("name", "source.name"):
                removed.shared_markers.append(transfer.marker)
            transfer.forget_marker()
            removed.others_without_markers.extend(others)

    def _agreeing_transfers(self, attempt: Attempt) -> list[int] | Kept:
        """Return the ids of the other rules' transfers of this file, or why the file must stay."""
        transfer = attempt.transfer
        if transfer.origin == "rescued":
            return []
        if attempt not in self._set_aside and self._sharing.needs_its_own_variables(transfer):
            return _keep(attempt, "share", "only a run with the --set that found it removes it")
        if self._is_alone and transfer.quiet_at is None:
            return []
        if self._context.rule.companions:  # If one upload goes on, the whole pair must go again.
            for partner in Parents(self._context.journal.database).partners_of(transfer.id):
                transfer.extend_quiet(partner.quiet_at)
        transfer.limit_quiet(time.time() + QUIET_SECONDS)
        if transfer.outcome == "deleted":  # The other rules have just been asked.
            return self._sharing.finished_ids(transfer)
        verdict = self._sharing.of_source(transfer)
        if attempt in self._set_aside:
            # By now another rule may have a transfer of the next file with that name.
            others = filter(None, map(self._context.journal.transfers.get, verdict.transfers))
            return [each.id for each in others if each.stamp == transfer.stamp]
        has_writers = attempt.content.pool.traits.file_system
        if has_writers and must_stay_quiet(self._context.rule, transfer):
            return _keep_until_quiet(attempt, "its upload may only have paused")
        if verdict.objection:
            return _keep(attempt, "" if verdict.is_final else "share", verdict.objection)
        if self._has_sidecars and (name := self._sidecars.waiting_for(attempt)):
            return _keep(attempt, "share", f"{name} waits for it")
        return verdict.transfers

    def _remove(self, attempt: Attempt) -> Result:
        # The removal comes before any comparison, as an earlier attempt may have renamed the file.
        try:
            return self._remove_version(attempt, is_set_aside=attempt in self._set_aside)
        except SourceChanged:
            if attempt.transfer.outcome == "deleted":
                attempt.transfer.spare()
                return Ended(leaves_no_trace=True)  # The next scan judges it as it now is.
            if ended := versions.compare(attempt):
                return ended if ended.successor else "removed"
            return self._remove_version(attempt, is_set_aside=False)

    def _remove_version(self, attempt: Attempt, *, is_set_aside: bool) -> Result:
        transfer, traits = attempt.transfer, attempt.content.pool.traits
        has_weak_stamp = transfer.quiet_at is not None or traits.coarse_stamps
        has_name = not (is_set_aside or transfer.served_once)
        if has_weak_stamp and has_name and (objection := _compare_content(attempt)):
            return objection
        if self._has_sidecars and transfer.origin != "rescued" and self._sidecars.remove(attempt):
            self._without_markers.add(attempt)
        if not transfer.served_once:  # A file that has that name by now is another file.
            with suppress(NotFound), self._context.pool(transfer.connection).store() as store:
                attempt.batch.fence()
                store.remove_source(_version_of(transfer, traits), _token(transfer))
        return "removed"


def _compare_content(attempt: Attempt) -> Ended | Kept | None:
    """Return None if the source's content is what was delivered."""
    finding = content_check.compare_content(attempt)
    if finding == "changed":
        return versions.replace(attempt, attempt.transfer.entry, has_read_successor=True)
    if finding == "unknown" and (attempt.transfer.quiet_at or 0) > time.time():
        return _keep_until_quiet(attempt, "an edit may not show yet")
    return None


def _keep_until_quiet(attempt: Attempt, cause: str) -> Kept:
    moment = datetime.fromtimestamp(attempt.transfer.quiet_at or 0, attempt.context.zone)
    until = moment.isoformat(timespec="seconds")
    return _keep(attempt, "quiet", f"{cause}, so it stays until {until}")


def _keep(attempt: Attempt, wait: RemovalWait, cause: str) -> Kept:
    if not attempt.transfer.finished_at:
        attempt.context.log.info("kept", **attempt.about, cause=cause)
    return Kept(wait, cause if wait else "")
