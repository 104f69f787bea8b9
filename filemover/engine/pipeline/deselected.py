"""Deals with an unfinished transfer whose file an edit of the rules has taken from its rule."""

import time
from collections.abc import Iterator

from filemover.engine.pipeline import versions
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.rescue import is_rescued
from filemover.engine.pipeline.source_sidecars import AwaitsSidecar
from filemover.engine.registration import command_hashes
from filemover.engine.rule_context import RuleContext
from filemover.engine.succession import Succession, end_as_handed_over
from filemover.errors import NeedsOperator
from filemover.rules.location import Location
from filemover.text import names

_CAUSE = "the rule no longer takes it"


class NoLongerTaken(NeedsOperator):
    """Only another edit or an operator can help, and no timer."""


def is_unwanted(attempt: Attempt) -> bool:
    transfer, context = attempt.transfer, attempt.context
    if transfer.found_at > context.loaded_at or transfer.resends or transfer.outcome:
        return False
    if transfer.accepted or is_rescued(attempt):
        return False
    return not context.takes(transfer)


def hold(attempt: Attempt) -> None:
    """The edit may be a mistake, so the transfer stays, and keeps other rules from removing it."""
    context, transfer = attempt.context, attempt.transfer
    is_reachable = transfer.connection in context.engine.pools
    if is_reachable and not versions.compare(attempt):
        return
    takers = list(_takers(attempt)) if is_reachable else []
    has_traces = attempt.deliveries or attempt.kept or context.rule.commands
    # A file of another `--set` value is found again under that value.
    may_forget = versions.is_untouched(attempt) or (
        context.rule.selects_by_variable and not has_traces
    )
    may_forget = may_forget and not _awaits_removal_by_another(attempt)
    if may_forget and not any(it.rule.removes_source for it, _ in takers):
        context.log.info("kept", id=transfer.id, file=transfer.path, cause=_CAUSE)
        attempt.forgotten = True
        return
    ours = list(context.records.values()), command_hashes(context.rule)
    for other, path in takers:
        may_inherit = other.rule.enabled and not other.has_other_home_than(context.id)
        if may_inherit and Succession(other, *ours).covers:
            _await_heir(attempt, other, path)
            return
    raise NoLongerTaken(_CAUSE, "correct the rule's from, match or exclude, or skip the file")


def _awaits_removal_by_another(attempt: Attempt) -> bool:
    """A rule that has delivered the file removes it, even if it no longer takes it either."""
    context, entry = attempt.context, attempt.transfer.entry
    keys = ((it.record.rule, it.their_key(entry)) for it in context.shared_sources())
    others = (context.journal.transfers.latest(rule, key) for rule, key in keys if key)
    return any(each and each.awaits_removal for each in others)


def _takers(attempt: Attempt) -> Iterator[tuple[RuleContext, str]]:
    """Yield the rules that take the file now, each with its spelling of the path."""
    transfer, engine = attempt.transfer, attempt.context.engine
    place = engine.places.of(Location(transfer.connection, transfer.source))
    for other in attempt.context.siblings.values():
        root = other.selection.root
        tail = names.below(root.path, place.path) if root.address == place.address else None
        if tail and other.selection.could_take(path := names.join(other.rule.source.root, tail)):
            yield other, path


def _await_heir(attempt: Attempt, heir: RuleContext, path: str) -> None:
    """A rule that does all that this one would ends the transfer when it gets to the file."""
    transfer, transfers = attempt.transfer, attempt.context.journal.transfers
    theirs = transfers.latest(heir.id, path if transfer.key == transfer.source else transfer.key)
    if attempt.failures or not (theirs and theirs.outcome and theirs.stamp == transfer.stamp):
        raise AwaitsSidecar(f"the rule {heir.name} is to take it over")
    # That rule was done with it before this transfer was recorded.
    end_as_handed_over(transfer, heir, time.time())
    with attempt.batch.commit():
        transfers.save([transfer])
        transfers.reconsider_removals(heir.id, time.time())
