"""Deals with an unfinished transfer whose rule, after an edit, no longer takes its file."""

import time
from collections.abc import Iterator

from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.parts import is_begun_pair
from filemover.engine.pipeline.prepare import versions
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.pipeline.results import Ended
from filemover.engine.registration import command_hashes
from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator
from filemover.rules.location import Location
from filemover.text import names

_CAUSE = "the rule no longer takes it"


class NoLongerTaken(NeedsOperator):
    """Only another edit or an operator can help, so the transfer is not retried."""


def is_deselected(attempt: Attempt) -> bool:
    """Return True if these rules exclude a file that earlier or later rules have found."""
    transfer, context = attempt.transfer, attempt.context
    if transfer.found_at == context.last_found_at or transfer.origin != "file":
        return False
    is_over = transfer.outcome not in (None, "vanished")  # A vanished file may be back.
    return not (is_over or transfer.accepted or context.takes(transfer))


def end_or_hold(attempt: Attempt) -> Ended:
    """End the transfer if that is safe. Otherwise raise, since the edit may be a mistake.

    While the transfer stays, other rules do not remove its source.
    """
    context, transfer = attempt.context, attempt.transfer
    is_reachable = transfer.connection in context.engine.pools
    if is_reachable and (ended := versions.compare(attempt)):
        return ended
    takers = list(matching_rules(attempt)) if is_reachable else []
    may_forget = versions.is_untouched(attempt) and not _awaits_removal_by_another(attempt)
    if may_forget and not any(it.rule.removes_source for it, _ in takers):
        context.log.info("kept", **attempt.about, cause=_CAUSE)
        return Ended(leaves_no_trace=True)
    for other, path in takers:
        if _replaces(other, context):
            return _await_takeover(attempt, other, path)
    raise NoLongerTaken(_CAUSE, "correct the rule's from, match or exclude, or skip the file")


def finishes_pair(attempt: Attempt) -> bool:
    """Return True for a half-sent pair that the rule which now takes it would send on alike."""
    context, transfer = attempt.context, attempt.transfer
    if transfer.connection not in context.engine.pools:
        return False
    is_wanted = any(_replaces(other, context) for other, _ in matching_rules(attempt))
    return is_wanted and is_begun_pair(context.journal, transfer)


def _replaces(other: RuleContext, context: RuleContext) -> bool:
    may_inherit = other.rule.enabled and not other.has_other_home_than(context.id)
    ours = list(context.records.values()), command_hashes(context.rule)
    return may_inherit and RuleComparison(other, *ours).covers


def _awaits_removal_by_another(attempt: Attempt) -> bool:
    """Return True if a rule that has delivered the file is waiting to remove it.

    Another user's rule counts as soon as it takes the file.
    """
    context, entry = attempt.context, attempt.transfer.entry
    if any(it.rule.removes_source for it, _ in attempt.batch.other_logins.takers(entry)):
        return True
    keys = ((it.record.rule, it.their_key(entry)) for it in context.shared_sources())
    others = (context.journal.transfers.latest(rule, key) for rule, key in keys if key)
    return any(each and each.removal_wait for each in others)


def matching_rules(attempt: Attempt) -> Iterator[tuple[RuleContext, str]]:
    """Yield the rules that take the file now, each with its spelling of the path."""
    transfer, context = attempt.transfer, attempt.context
    places = context.engine.places
    place = places.of(Location(transfer.connection, transfer.source))
    for other in context.siblings.values():
        root = other.selection.root
        tail = places.below(root, place) if root.address == place.address else None
        if tail and other.selection.could_take(path := names.join(other.rule.source.root, tail)):
            yield other, path


def _await_takeover(attempt: Attempt, new_rule: RuleContext, path: str) -> Ended:
    """Wait until the rule that replaces this rule has finished the file, and then end."""
    transfer, transfers = attempt.transfer, attempt.context.journal.transfers
    key = path if transfer.key == transfer.source else transfer.key
    listing = new_rule.listing(new_rule.journal.rules.get(new_rule.id))
    theirs = transfers.latest(new_rule.id, key)
    if not (theirs or listing.path_of(transfer.entry._replace(path=path))):
        raise NoLongerTaken(
            f"{_CAUSE}, and its date or size keeps the rule {new_rule.name} from taking it over",
            "undo the edit and retry the file, or skip it",
        )
    if attempt.failures or not (theirs and theirs.outcome and theirs.stamp == transfer.stamp):
        raise WaitsWithoutTimer(f"the rule {new_rule.name} is to take it over")
    transfer.hand_over(new_rule.name, time.time())
    return Ended(new_rule=new_rule.id)
