"""Holds a file that would go to a place, or a command, to which another rule has taken it.

These checks do not rely on `inheritance`. Whatever that cannot take over, an operator decides.
"""

from collections.abc import Iterator
from itertools import pairwise

from filemover.core.transfer import Transfer
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.parts import is_begun_pair
from filemover.engine.pipeline.prepare.duplicate_content import HeldDuplicate
from filemover.engine.pipeline.prepare.predecessors import Earlier, predecessors
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.errors import NeedsOperator
from filemover.journal.destinations import DestinationRecord

_REMEDY = "skip it, or retry it by its id if it is meant to go again"


def refuse_repeat(attempt: Attempt, earlier: Earlier) -> None:
    """Raise if the file's own attempt would repeat some of the other rule's work."""
    transfer, journal = attempt.transfer, attempt.context.journal
    if attempt.parent or transfer.accepted or not earlier.may_overlap:
        return
    places = _unserved(attempt, _places_reached(earlier))
    if not (places or _repeats_command(attempt, earlier)) or goes_with_same_lead(attempt, earlier):
        return
    is_released = journal.contents.is_allowed(transfer, transfer.md5 or "")
    if not (is_released or has_answered_doubt(attempt)) and earlier.is_same_version(attempt):
        name = journal.rules.get(earlier.theirs.rule).name
        where = ", ".join(each.location for each in places) or "the after command"
        raise HeldDuplicate(f"the rule {name} may have taken it to {where} already", _REMEDY)


def has_answered_doubt(attempt: Attempt) -> bool:
    """Return True if an operator has said, by `retry`, that something in doubt did not happen."""
    context, transfer = attempt.context, attempt.transfer
    events = context.journal.events.of(context.id, [transfer.id]) if transfer.has_failed else []
    return any(
        failure.step in ("doubt", "before", "after") and action.kind == "retry"
        for failure, action in pairwise(events)
    )


def _repeats_command(attempt: Attempt, earlier: Earlier) -> bool:
    context, other = attempt.context, earlier.other
    ours, theirs = context.rule.after, other and other.rule.after
    is_run_by_both = ours and theirs and theirs.run == ours.run and not earlier.is_retired
    if not ours or is_run_by_both or not earlier.has_run("after"):
        return False
    is_inherited = context.journal.commands.of(attempt.transfer.id, "after")
    # Beside the rule that replaces the other, ours merely has the same command.
    return not (is_inherited or (earlier.is_dropped and earlier.has_other_heir()))


def refuse_repeats_in(bundle: Attempt) -> None:
    """Fail a bundle at each destination to which another rule takes one of its files first.

    Its files may have joined before an edit gave their rule that destination.
    """
    for earlier in _earlier_transfers_of_members(bundle):
        places, sender = _places_reached(earlier), earlier.sender
        # Of two bundles that are both on their way, the older one goes.
        if sender and _is_open_bundle(sender) and sender.id < bundle.transfer.id:
            places = [each for ours in _contested(earlier).values() for each in ours]
        for place in _unserved(bundle, places):
            with bundle.doing("deliver", place.id):
                if bundle.may_go_to(place.id):
                    raise NeedsOperator(
                        f"another rule has taken {earlier.ours.path} there, or is about to",
                        "take that destination out of the rule until this bundle has gone, "
                        "or skip the bundle",
                    )


def _earlier_transfers_of_members(bundle: Attempt) -> Iterator[Earlier]:
    """Yield the other rules' transfers of the versions in a bundle, unless an operator lets go."""
    journal = bundle.context.journal
    for predecessor in (it for it in predecessors(bundle.batch) if it.comparison.shared):
        for page in journal.transfers.pages_in_order(journal.members.ids_of(bundle.transfer.id)):
            companions = journal.members.ids_below([each.id for each in page])
            files = [it for it in (*page, *journal.transfers.in_order(companions)) if it.has_source]
            for earlier in predecessor.transfers_of(files):
                ours, theirs, group = earlier.ours, earlier.theirs, earlier.group
                md5 = journal.members.read_md5s([ours.id]).get(ours.id)
                their_md5 = (group and group.member.md5) or theirs.md5
                is_same = md5 == their_md5 if their_md5 else ours.stamp == theirs.stamp
                is_repeat = is_same and earlier.may_overlap
                if md5 and is_repeat and not journal.contents.is_allowed(ours, md5):
                    yield earlier


def _is_open_bundle(transfer: Transfer) -> bool:
    return transfer.origin == "bundle" and not transfer.outcome


def require_group_ended(attempt: Attempt, earlier: Earlier) -> None:
    """Raise while the file is in another rule's bundle or half-sent pair, which may yet go on."""
    context, sender = attempt.context, earlier.sender
    shares_command = earlier.is_dropped and "after" in earlier.comparison.commands
    if not sender or sender.outcome or not (_contested(earlier) or shares_command):
        return
    is_bundle = sender.origin == "bundle"
    if not (is_bundle or is_begun_pair(context.journal, sender)):
        return
    group = "bundle" if is_bundle else "pair"
    cause = f"it is in the {group} {sender.id} of another rule"
    owner = next((each for each in context.siblings.values() if each.id == sender.rule), None)
    if not owner:
        state, step = "is no longer in the rules file", "put that rule back"
    elif not owner.rule.enabled:
        state, step = "is disabled", "enable that rule"
    elif not (is_bundle or owner.takes(sender) or earlier.comparison.covers):
        state, step = "no longer takes it", "undo the edit"
    else:
        raise WaitsWithoutTimer(cause)
    remedy = f"{step} until the {group} has gone, or: filemover skip {sender.id}"
    raise NeedsOperator(f"{cause}, which {state}", remedy)


def goes_with_same_lead(attempt: Attempt, earlier: Earlier) -> bool:
    """Return True for a companion whose lead is still there, and so answers for the whole pair."""
    lead = earlier.group.lead if earlier.group and attempt.is_companion else None
    if not lead or lead.origin != "file":
        return False
    entry = attempt.context.pool(lead.connection).stat(lead.source, lead.key)
    return entry is not None and not lead.differs(entry)


def _contested(earlier: Earlier) -> dict[str, list[DestinationRecord]]:
    """By the id of each of their destinations, ours for which it would count as a delivery.

    Two rules that both still take a file may each put it in one place, in their own forms.
    """
    comparison, found = earlier.comparison, {}
    for theirs, ours in comparison.shared.items():
        record, equivalent = comparison.destinations[theirs], comparison.equivalents.get(theirs)
        has_given_up = earlier.is_dropped or not record.is_current
        if equivalent:
            found[theirs] = [equivalent]
        # After an edit of its steps, nothing shows in which form the file went.
        elif has_given_up or record.steps_since > earlier.theirs.found_at:
            found[theirs] = ours
    return found


def _places_reached(earlier: Earlier) -> list[DestinationRecord]:
    contested = _contested(earlier)
    reached = earlier.targets_reached() & contested.keys() if contested else ()
    return sorted({each for target in reached for each in contested[target]})


def _unserved(attempt: Attempt, places: list[DestinationRecord]) -> list[DestinationRecord]:
    """Return the places for which the attempt has no record of a delivery, inherited or its own."""
    known = {each.target for each in attempt.deliveries.values() if each.has_begun}
    equivalents = attempt.context.equivalents
    return [each for each in places if known.isdisjoint((each.id, *equivalents[each.id]))]
