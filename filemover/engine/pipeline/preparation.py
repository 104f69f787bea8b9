"""Checks that a source may be delivered now, and makes its outputs."""

import time
from contextlib import closing, suppress

from filemover.engine.listing import oldest_wanted
from filemover.engine.numbers import give_number, number_if_needed, work_time
from filemover.engine.originals import require_fit_for_next_bundle
from filemover.engine.pipeline import outcomes
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.groups import bundling, companions, manifests, membership
from filemover.engine.pipeline.prepare import (
    copied_sources,
    deselected,
    duplicate_content,
    former_owner,
    source_sidecars,
    versions,
)
from filemover.engine.pipeline.prepare.rescue import recover_download
from filemover.engine.pipeline.results import Ended, Ready, Result
from filemover.errors import BadContent, NeedsOperator, Stopping, TryLater
from filemover.model import Item
from filemover.steps.base import apply_steps
from filemover.system.streams import drain

_EMPTY_ZIP_SIZE = 22
_EMPTY_ZIP_START = b"PK\x05\x06"
_NO_MANIFEST = "an edit has moved its destination, or taken that or its manifest out"


def check_source(attempt: Attempt) -> Ended | None:
    """Return None if the source is still this version, and raise NotReady if it lacks a sidecar."""
    context, transfer = attempt.context, attempt.transfer
    if context.engine.stopping.is_set():
        raise Stopping("filemover is stopping")
    if not context.variables.fit(transfer.variables):
        return _only_compare(attempt)
    has_just_ended = attempt.member and membership.follow_parent(attempt)
    if transfer.attempts > 1:
        recover_download(attempt)
    if has_just_ended:
        # A companion that is left may have a new version, which the next lead is waiting for.
        is_rewritten = transfer.outcome == "left" and transfer.seen != transfer.stamp
        return versions.compare(attempt) if is_rewritten else None
    is_deselected = not attempt.parent and deselected.is_deselected(attempt)
    if is_deselected and not deselected.finishes_pair(attempt):
        return deselected.end_or_hold(attempt)
    # Reading checks the stamp by itself, but a later attempt may never get as far as reading.
    is_fresh = transfer.attempts == 1 and transfer.seen == transfer.stamp != ""
    # Nor would reading notice that a share's file has settled, or been found, in another case.
    may_be_respelled = context.source.traits.ignores_case and not (
        transfer.readiness and transfer.found_at == attempt.batch.last_found_at
    )
    ended = None if is_fresh and not may_be_respelled else versions.compare(attempt)
    if ended or transfer.outcome or attempt.awaits_parent:
        return ended
    former_owner.require_none(context, transfer)
    may_be_too_old = context.rule.since is not None and transfer.found_at != context.last_found_at
    if (context.rule.has_limits or may_be_too_old) and (ended := _leave_if_beyond_limits(attempt)):
        return ended
    if context.engine.fixed_now and not attempt.deliveries:
        transfer.set_time(context.engine.fixed_now.timestamp())
    needs_no_delivery = transfer.accepted or attempt.parent
    if (context.rule.companions or transfer.attempts > 1) and not needs_no_delivery:
        _choose_companions(attempt)
    if context.rule.sidecars and not (transfer.resend_of or attempt.is_companion):
        _gather_sidecars(attempt)
    if not needs_no_delivery:
        copied_sources.require_fitting_name(attempt)
        _check_sole_destination_is_up(attempt)
    return None


def _choose_companions(attempt: Attempt) -> None:
    if attempt.context.rule.companions and not (attempt.transfer.resend_of or attempt.is_companion):
        companions.take(attempt)
    elif attempt.transfer.attempts > 1:
        # Once the file has gone alone, it would pass for a begun pair.
        companions.release_unless_exposed(attempt)


def _only_compare(attempt: Attempt) -> Ended | None:
    """Look if a new version has come, and leave any other work to the transfer's own `--set`."""
    transfer = attempt.transfer
    recover_download(attempt)
    ended = versions.compare(attempt)
    if not (ended and transfer.is_latest and attempt.failures):
        transfer.note_seen_with(None)
    if ended or transfer.finished_at:
        return ended
    raise Stopping("it was found by a run with other variables")


def _leave_if_beyond_limits(attempt: Attempt) -> Ended | None:
    """Leave the file if it is not the rule's to take, as it may have changed since its scan."""
    context, transfer, content = attempt.context, attempt.transfer, attempt.content
    if (attempt.parent or _has_had_work(attempt)) and not context.rule.only_deletes:
        return None
    if context.rule.is_too_young(transfer.mtime, time.time()):
        return _leave(attempt, "it is not old enough")
    if context.rule.since is not None:
        first_scan = context.journal.rules.get(context.id).first_scan
        if transfer.mtime < oldest_wanted(context.rule, context.now(), first_scan):
            if transfer.has_failed:  # The edit may be a mistake, so no other rule may remove it.
                raise deselected.NoLongerTaken(
                    "it is older than the rule's since", "correct since, or skip the file"
                )
            return _leave(attempt, "it is older than the rule's since")
    is_unlisted = content.size is None
    if is_unlisted and (context.rule.min_size or context.rule.max_size):
        attempt.fetch()
        drain(content.open())
    if context.selection.allows_size(transfer.path, content.size):
        return None
    # A scan that shows no sizes would have the file read again each time.
    return _leave(attempt, "its size is beyond the rule's limits", for_good=is_unlisted)


def _leave(attempt: Attempt, reason: str, *, for_good: bool = False) -> Ended:
    """Forget the file, so that a later scan judges it anew, unless it has been worked on."""
    if for_good or _has_had_work(attempt):
        attempt.transfer.decide("left", reason)
        return Ended()
    return Ended(leaves_no_trace=True)


def _has_had_work(attempt: Attempt) -> bool:
    """Return True if a new transfer of the file would repeat something, or could not be made."""
    transfer = attempt.transfer
    if attempt.deliveries or transfer.accepted or transfer.origin != "file":
        return True
    return transfer.attempts > 1 and bool(attempt.context.journal.commands.runs([transfer.id]))


def _gather_sidecars(attempt: Attempt) -> None:
    transfer = attempt.transfer
    if transfer.origin == "rescued":
        is_unchecked = attempt.context.rule.verify_against and transfer.readiness != "verified"
        if is_unchecked and not (transfer.accepted or attempt.parent):
            raise BadContent(
                "its server no longer has it, and it was not seen to fit its checksum",
                f"have it sent again, or check {transfer.source} and deliver it by hand",
            )
    elif transfer.accepted or attempt.parent:
        source_sidecars.collect_present(attempt)
    else:
        _check_sole_destination_is_up(attempt)
        source_sidecars.wait_for_all(attempt)


def _check_sole_destination_is_up(attempt: Attempt) -> None:
    """Raise if the only destination is down, since some servers remove a file once it is read."""
    if not (attempt.content.pool.is_local or attempt.context.rule.bundle or attempt.is_companion):
        _log_in_to_sole_destination(attempt)


def _log_in_to_sole_destination(attempt: Attempt) -> None:
    context = attempt.context
    if len(context.destinations) == 1 and not attempt.transfer.resend_to:
        with context.pool_of(context.destinations[0]).store():
            return


def without_outputs(attempt: Attempt) -> Result:
    """Return what becomes of a source that needs no outputs of its own, or else None."""
    transfer = attempt.transfer
    if transfer.accepted:
        is_renamed = attempt.context.rule.removes_source and attempt.content.pool.traits.file_system
        if is_renamed and not transfer.md5:
            # Where the removal's rename gives the file a new time, only its MD5 identifies it.
            with suppress(NeedsOperator, TryLater):
                attempt.fetch_if_small()
        if attempt.context.rule.duplicates != "deliver":
            with suppress(NeedsOperator, TryLater):  # It may have gone by hand as it is unreadable.
                duplicate_content.check(attempt)
        return Ready([])
    if attempt.parent:
        return membership.result_of(attempt)
    if attempt.member:
        membership.require_known_bundle(attempt)
    if attempt.context.rule.only_deletes:
        objection = attempt.batch.other_rules.objection(transfer.entry, attempt.batch.other_logins)
        return _leave(attempt, objection) if objection else Ready([], "deleted")
    if attempt.is_companion:
        return join(attempt, [])
    return Ready([], "empty") if _is_empty(attempt) else None


def join(attempt: Attempt, others: list[Item]) -> Result:
    """Let the file wait for its parent. One that a parent may have left out is read first."""
    bundling.require_released(attempt.transfer)
    context = attempt.context
    has_run = context.rule.after and context.journal.commands.of(attempt.transfer.id, "after")
    if any(it.role == "output" and it.has_begun for it in attempt.deliveries.values()) or has_run:
        raise NeedsOperator(
            "it has gone out on its own, and a bundle or pair would take it there again",
            "take bundle or with out of the rule until it is finished, or skip it",
        )
    if attempt.transfer.resend_of:
        require_fit_for_next_bundle(attempt.context, attempt.transfer, attempt.transfer.resend_to)
    if attempt.transfer.attempts > 1 and not attempt.member:
        attempt.fetch()
        if attempt.is_companion:
            drain(attempt.content.open())
        elif not bundling.try_member(attempt, [*others, attempt.item]):
            _skip_or_reject_empty(attempt)
            return Ready([], "empty")
    return "joined"


def number(attempt: Attempt) -> None:
    """Give the file its `{seq}`. The commit of its hidden name makes that durable."""
    context, transfer = attempt.context, attempt.transfer
    if attempt.content.pool.is_local and not attempt.deliveries:
        with closing(attempt.content.open()) as chunks:
            next(chunks, None)  # This raises if the file is still being written.
    has_used_time = attempt.deliveries or transfer.resend_of
    with attempt.batch.lazy_commit():
        give_number(context, transfer, (has_used_time and transfer.taken_at) or work_time(context))
    attempt.forget_values()


def generate(attempt: Attempt) -> Ready:
    """Make a bundle or a manifest, and return its outputs."""
    transfer = attempt.transfer
    if attempt.context.engine.stopping.is_set():
        raise Stopping("filemover is stopping")
    if transfer.accepted:
        return Ready([])
    former_owner.require_none(attempt.context, transfer)
    if transfer.attempts > 1 and not attempt.is_exposed:  # An edit may have added `{seq}`.
        with attempt.batch.lazy_commit():
            number_if_needed(attempt.context, transfer)
    if transfer.origin == "manifest":
        item = manifests.make(attempt)
        return Ready([item]) if item else Ready([], "skipped", _NO_MANIFEST)
    _log_in_to_sole_destination(attempt)
    if not (item := bundling.make(attempt)):
        return Ready([], "empty", "all its files were left out")
    return Ready(apply_steps(attempt.context.rule.bundle_steps, item, attempt))


def _is_empty(attempt: Attempt) -> bool:
    """Return True if the source is empty and is not to be delivered."""
    if attempt.context.rule.empty == "deliver":
        return False
    sizes = (0, _EMPTY_ZIP_SIZE) if attempt.transfer.path.lower().endswith(".zip") else (0,)
    if attempt.content.size is not None and attempt.content.size not in sizes:
        return False
    # Only reading the file shows that nobody is about to write more.
    attempt.fetch()
    drain(attempt.content.open())
    if attempt.content.size not in sizes:
        return False
    is_empty = not attempt.content.size or _is_empty_zip(attempt)
    return is_empty and _skip_or_reject_empty(attempt)


def _is_empty_zip(attempt: Attempt) -> bool:
    return b"".join(attempt.content.open()).startswith(_EMPTY_ZIP_START)


def _skip_or_reject_empty(attempt: Attempt) -> bool:
    """Return True if the rule skips empty files, and raise BadContent under `empty: fail`."""
    if attempt.context.rule.empty == "fail":
        raise BadContent("it is empty", "have it sent again, or set empty to skip or deliver")
    return True


def make_outputs(attempt: Attempt, source: Item, others: list[Item]) -> Ready:
    """Apply the rule's steps. The source's own outputs come last, and so are published last."""
    steps = attempt.context.rule.steps
    outputs = apply_steps(steps, source, attempt)
    if others and not outcomes.would_go_nowhere(attempt, outputs):
        outputs[:0] = [it for each in others for it in apply_steps(steps, each, attempt)]
    return Ready(outputs) if outputs or not _skip_or_reject_empty(attempt) else Ready([], "empty")


def spooled_if_shared(attempt: Attempt, outputs: list[Item]) -> list[Item]:
    """Spool the outputs that have several readers, so the slowest does not hold up the rest."""
    context = attempt.context
    if len(context.destinations) + bool(context.rule.after) < 2:
        return outputs
    return [
        item if item.size is not None or attempt.is_source(item) else attempt.via_spool(item)
        for item in outputs
    ]
