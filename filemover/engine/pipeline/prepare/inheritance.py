"""Lets a file's transfer take over what another rule has done with that version.

When a rule is split or replaced, the sources that it kept are new to the rule that now takes them.

- Only a delivery's row shows that a file has been somewhere. Our transfer gets a copy of each row
  that concerns it, and the pipeline then does what is missing.
- An open delivery has one owner. It moves to our transfer if theirs ends in the same commit.
  Otherwise ours is in doubt about it.
- A bundle, or a pair that has begun to go out, is finished only by its own rule. If it has been
  everywhere, our transfer counts as one of its members.
"""

import time
from typing import NamedTuple, get_args

from filemover.core.delivery import Delivery
from filemover.core.records import CommandKey
from filemover.core.transfer import Transfer
from filemover.core.variables import as_options, decode, encode
from filemover.engine.pipeline.attempt import Attempt, load_membership
from filemover.engine.pipeline.parts import Share
from filemover.engine.pipeline.prepare import repeats
from filemover.engine.pipeline.prepare.predecessors import Earlier
from filemover.engine.rule_context import RuleContext
from filemover.errors import NotReady
from filemover.rules.location import Location

_BUSY = "the rule that had it before is still at work on it"


class Handover(NamedTuple):
    """What an attempt takes over from another rule's transfer of the same version."""

    attempt: Attempt
    earlier: Earlier
    share: Share | None
    """Set if the file was a companion, and now goes on alone."""
    deliveries: list[Delivery]
    commands: list[CommandKey]
    ends_theirs: bool
    takes_skip: bool
    takes_acceptance: bool
    takes_parent: bool

    @property
    def has_effect(self) -> bool:
        has_work = self.deliveries or self.commands or (self.share and self.share.after)
        decides = self.ends_theirs or self.takes_skip or self.takes_parent
        return bool(has_work or decides or self.takes_acceptance)

    @property
    def finished_at(self) -> float | None:
        theirs = self.earlier.theirs
        return None if theirs.outcome == "skipped" else theirs.finished_at

    def save(self) -> None:
        """Change both transfers. Call it in a transaction."""
        attempt, theirs = self.attempt, self.earlier.theirs
        transfer, journal = attempt.transfer, attempt.context.journal
        if self.earlier.is_dropped and theirs.outcome == "delivered":
            # The other rule may have removed the sidecars that showed the file to be ready.
            transfer.inherit_readiness(theirs)
        if self.ends_theirs:
            self._end_theirs()
        if self.takes_skip:
            transfer.decide("skipped")
        if self.takes_acceptance:
            transfer.accept()
        if theirs.md5 and not transfer.md5:
            transfer.note_content(transfer.size, theirs.md5, theirs.samples)
            attempt.content.md5 = theirs.md5
        if not attempt.deliveries and transfer.seq is None:
            transfer.number(theirs.seq, theirs.taken_at or transfer.taken_at)
        if self.takes_parent:
            self._follow_their_parent()
        attempt.deliveries |= {each.key: each for each in self.deliveries}
        journal.deliveries.save(self.deliveries)
        if attempt.context.manifests:
            journal.manifests.inherit(transfer.id, theirs.id, attempt.context.manifests)
        for key in self.commands:
            journal.commands.inherit(transfer.id, theirs.id, key)
        if self.share:
            self.share.give_to(attempt)
        journal.transfers.save([transfer])

    def _follow_their_parent(self) -> None:
        attempt, journal = self.attempt, self.attempt.context.journal
        journal.members.inherit(attempt.transfer, self.earlier.theirs.id)
        load_membership(journal, [attempt])
        if not attempt.parent:  # The history has forgotten it, so it has no outcome to share.
            attempt.transfer.accept()

    def _end_theirs(self) -> None:
        context, theirs, group = self.attempt.context, self.earlier.theirs, self.earlier.group
        journal = context.journal
        for seen in filter(None, (theirs, group and group.lead)):
            if journal.transfers.get(seen.id) != seen:
                raise NotReady(_BUSY)
        rows = [each for each in journal.deliveries.of([theirs.id]) if not each.is_finished]
        journal.deliveries.delete(rows)
        for target in {each.target for each in self.deliveries} - context.targets.keys():
            if record := self.earlier.comparison.destinations.get(target):
                journal.destinations.remember(context.id, record)
        theirs.hand_over(context.name, time.time())
        journal.transfers.save([theirs])
        if group and group.lead and not group.lead.outcome:
            journal.members.remove([theirs.id])


def pass_on_variables(attempt: Attempt, earlier: Earlier) -> None:
    """Give our transfer the `--set` that found their file, and raise if this run has another.

    Those values may say whose file it is.
    """
    context, transfer, theirs = attempt.context, attempt.transfer, earlier.theirs
    variables, other = context.variables, earlier.other

    def for_us(stored: str) -> str:
        """Add this run's values of the variables about which the other rule has no say."""
        if not other:
            return stored
        own = {key: it for key, it in variables.given.items() if key not in other.variables.values}
        return encode(decode(stored) | own)

    fits = all(variables.fit(for_us(it)) for it in (theirs.variables, theirs.next_variables))
    if fits or attempt.deliveries or transfer.has_failed or (other and transfer.id < theirs.id):
        return
    if any(each.actor for each in context.journal.events.of(context.id, [transfer.id])):
        return  # An operator may have corrected the values with `retry --set`.
    next_version = theirs.seen_with if theirs.seen == transfer.stamp else None
    stored = theirs.variables if earlier.is_same_version(attempt) else next_version
    if stored is not None and not variables.fit(stored := for_us(stored)):
        transfer.set_variables(stored)
        raise NotReady(f"another rule found it with {as_options(stored)}")


def handover(attempt: Attempt, earlier: Earlier) -> Handover | None:
    """Return what the attempt can take over from the other rule's transfer, if anything."""
    if not earlier.may_overlap:
        return None
    if earlier.is_dropped or earlier.comparison.dropped or _is_ahead(attempt.context, earlier):
        _require_unclaimed(attempt.context, earlier)
    repeats.require_group_ended(attempt, earlier)
    found = _if_same_version(attempt, earlier)
    if not found.has_effect:
        return None
    if earlier.is_same_version(attempt):
        return found
    _note_overwritten(attempt, earlier)
    return None


def _note_overwritten(attempt: Attempt, earlier: Earlier) -> None:
    """Record that their version is gone, or a later one with its content would count as sent."""
    theirs, sees_it_itself = earlier.theirs, earlier.other and earlier.other.rule.enabled
    if sees_it_itself or theirs.state != "done" or theirs.removal_wait:
        return
    entry = attempt.stat_source()
    if entry and entry.stamp == attempt.transfer.stamp:  # Otherwise ours may be the older one.
        with attempt.batch.lazy_commit():
            attempt.context.journal.transfers.change_unclaimed({theirs.id: Transfer.note_replaced})


def _is_ahead(context: RuleContext, earlier: Earlier) -> bool:
    """Return True if, of two rules that put the same file in one place, the other goes first."""
    equivalents, theirs = earlier.comparison.equivalents, earlier.theirs
    rows = context.journal.deliveries.of([theirs.id]) if equivalents and theirs.claim else []
    return any(each.target in equivalents and not each.is_finished for each in rows) or (
        bool(equivalents) and theirs.id < earlier.ours.id
    )


def _require_unclaimed(context: RuleContext, earlier: Earlier) -> None:
    lead = earlier.group and earlier.group.lead
    if earlier.theirs.claim or (lead and lead.claim):
        # The claim's worker may be dead, and a rule that no longer runs would never free it.
        context.journal.claims.recover(earlier.theirs.rule)
        raise NotReady(_BUSY)


def _if_same_version(attempt: Attempt, earlier: Earlier) -> Handover:
    context, transfer, theirs = attempt.context, attempt.transfer, earlier.theirs
    comparison, is_dropped = earlier.comparison, earlier.is_dropped
    # Otherwise our rule may merely have the same command.
    replaces = (is_dropped or earlier.is_retired) and bool(
        comparison.equivalents or (comparison.covers and not earlier.went_side_by_side())
    )
    commands = [key for key in get_args(CommandKey) if replaces and earlier.has_run(key)]
    has_own_after = bool(context.rule.after) and "after" not in (*commands, *comparison.commands)
    takes_parent = not has_own_after and _has_been_everywhere(attempt, earlier, commands)
    goes_alone = not (context.rule.bundle or attempt.is_companion or takes_parent)
    share = earlier.share if goes_alone and (comparison.equivalents or commands) else None

    # A member whose group has taken it somewhere stays one, as only that shows where it has been.
    has_gone_in_group = earlier.group and (earlier.targets_reached() or earlier.has_run("after"))
    takes_all = is_dropped and comparison.covers and theirs.outcome is None
    takes_all = takes_all and bool(takes_parent or share or not has_gone_in_group)
    with_doubts = takes_all or not repeats.has_answered_doubt(attempt)
    if share and not (with_doubts and "after" in commands):
        share = share._replace(after={})

    rows = [*earlier.own_deliveries(), *(share.deliveries if share else ())]
    copies = filter(None, (_inherit(attempt, earlier, each, takes_all) for each in rows))
    is_untried = transfer.attempts <= transfer.waits + 1
    has_their_work = is_dropped and bool(comparison.shared or comparison.covers)
    has_same_work = has_their_work and comparison.has_same_places and not has_own_after
    return Handover(
        attempt=attempt,
        earlier=earlier,
        share=share,
        deliveries=[each for each in copies if with_doubts or each.is_finished],
        commands=[key for key in commands if _lacks_runs(attempt, earlier, key, with_doubts)],
        ends_theirs=takes_all,
        takes_skip=has_their_work and is_untried and theirs.outcome == "skipped",
        takes_acceptance=has_same_work and theirs.accepted > transfer.accepted,
        takes_parent=takes_parent,
    )


def _has_been_everywhere(attempt: Attempt, earlier: Earlier, commands: list[CommandKey]) -> bool:
    """Return True if their group has done all that our rule would do with the file."""
    context, comparison, group = attempt.context, earlier.comparison, earlier.group
    if not group or attempt.parent or repeats.goes_with_same_lead(attempt, earlier):
        return False
    if (group.parent or earlier.theirs).outcome != "delivered":
        return False
    if not context.records:
        return "after" in commands
    reached = earlier.targets_reached() & comparison.equivalents.keys()
    # The other rule would not have sent it to a destination that it got later, either.
    served = {comparison.equivalents[each].id for each in reached} | comparison.alike
    return bool(reached) and context.records.keys() <= served


def _lacks_runs(attempt: Attempt, earlier: Earlier, key: CommandKey, with_doubts: bool) -> bool:
    """Return True if their own transfer has runs of a command that ours is to copy."""
    commands = attempt.context.journal.commands
    runs, own = commands.of(earlier.theirs.id, key), commands.of(attempt.transfer.id, key)
    if with_doubts:
        return bool(runs)
    return all(runs.values()) and bool(runs.keys() - own.keys())


def _is_in_our_archive(context: RuleContext, delivery: Delivery) -> bool:
    places = context.engine.places
    if not (context.archive and delivery.role == "archive"):
        return False
    if delivery.target in context.targets:
        return True
    if delivery.connection not in context.engine.pools:
        return False
    copy = places.of(Location(delivery.connection, delivery.path))
    return places.below(places.of(context.archive.options.path), copy) is not None


def _inherit(
    attempt: Attempt, earlier: Earlier, theirs: Delivery, takes_all: bool
) -> Delivery | None:
    """Return the other rule's delivery as ours, or None if it does not concern this rule."""
    context, comparison = attempt.context, earlier.comparison
    equivalent = comparison.equivalents.get(theirs.target)
    target = equivalent.id if equivalent else theirs.target
    row = theirs.inherited_by(attempt.transfer.id, context.id, target)
    if row.key in attempt.deliveries:
        return None
    if takes_all and not theirs.is_finished:
        return row
    # Their transfer is about to end, and a later edit may bring a former destination back.
    is_former = target in comparison.destinations and target not in context.targets
    if takes_all and is_former and theirs.may_have_arrived:
        return row
    if not (equivalent or _is_in_our_archive(context, theirs)):
        return None
    # While that rule still delivers there, its files and its uploads stay its own.
    is_ours_now = earlier.is_dropped or theirs.target in comparison.dropped
    if not (equivalent or earlier.is_dropped):
        return None
    if theirs.state in ("delivered", "pruned"):
        if not is_ours_now:
            row.disown()
        return row
    if theirs.state in ("publishing", "published", "in_doubt"):
        return row.as_doubt(attempt.batch.new_token())
    return row if theirs.has_reached_some and is_ours_now else None
