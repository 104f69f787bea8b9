"""Lets a file's transfer take over what another rule has done with that version.

When a rule is split or replaced, the sources that it kept are new to the rule that now takes them.
They must not be sent again to a destination that has had them. Two things ensure that:

- Only a delivery's row shows that a file has been somewhere. Our transfer gets a copy of each row
  that concerns it, and the pipeline then does what is missing. For a member, those are rows of its
  bundle or lead, which `earlier_group` reads.
- An open delivery has one owner. It moves to our transfer if theirs ends in the same commit.
  Otherwise ours is in doubt about it.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from filemover.core.delivery import Delivery
from filemover.core.records import CommandKey
from filemover.core.transfer import Transfer
from filemover.core.variables import as_options
from filemover.engine.folder_history import SharedSource
from filemover.engine.pipeline.attempt import Attempt, load_membership
from filemover.engine.pipeline.parts import Share, companion_name, is_companions, unowned
from filemover.engine.pipeline.prepare import versions
from filemover.engine.pipeline.prepare.deselected import is_deselected
from filemover.engine.pipeline.prepare.earlier_group import EarlierGroup, Reach
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator, NotReady
from filemover.journal.destinations import DestinationRecord
from filemover.journal.parents import Parents
from filemover.rules.location import Location
from filemover.rules.rule import Rule
from filemover.text import names

_BUSY = "the rule that had it before is still at work on it"


class Handover(NamedTuple):
    """What an attempt takes over from another rule's transfer of the same version."""

    attempt: Attempt
    theirs: Transfer
    their_lead: Transfer | None
    share: Share | None
    """Set if the file was a companion, and now goes on alone."""
    deliveries: list[Delivery]
    commands: list[CommandKey]
    ends_theirs: bool
    takes_skip: bool
    takes_acceptance: bool
    takes_readiness: bool
    takes_parent: bool
    is_used_up: bool
    """True if a group has taken the file to only some destinations, and cannot be continued."""

    @property
    def has_effect(self) -> bool:
        has_work = self.deliveries or self.commands or (self.share and self.share.after)
        decides = self.ends_theirs or self.takes_skip or self.takes_parent or self.is_used_up
        return bool(has_work or decides)

    @property
    def finished_at(self) -> float | None:
        return None if self.theirs.outcome == "skipped" else self.theirs.finished_at

    def save(self) -> None:
        """Change both transfers. Call it in a transaction."""
        attempt, theirs = self.attempt, self.theirs
        transfer, journal = attempt.transfer, attempt.context.journal
        if self.ends_theirs:
            self._end_theirs()
        if self.takes_skip:
            transfer.decide("skipped")
        elif self.is_used_up:
            transfer.decide("left", "it has gone out with an earlier file, under another rule")
        if self.takes_acceptance:
            transfer.accept()
        if self.takes_readiness:
            transfer.inherit_readiness(theirs)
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
        journal.members.inherit(attempt.transfer, self.theirs.id)
        load_membership(journal, [attempt])
        if not attempt.parent:  # The history has forgotten it, so it has no outcome to share.
            attempt.transfer.accept()

    def _end_theirs(self) -> None:
        context, theirs = self.attempt.context, self.theirs
        journal = context.journal
        if any(
            each and journal.transfers.get(each.id) != each for each in (theirs, self.their_lead)
        ):
            raise NotReady(_BUSY)
        rows = [each for each in journal.deliveries.of([theirs.id]) if not each.is_finished]
        journal.deliveries.delete(rows)
        # A companion that goes on alone must still learn that it may have arrived.
        doubts = (each for each in rows if is_companions(each) and each.may_have_arrived)
        journal.deliveries.save([unowned(it, self.attempt.batch.new_token()) for it in doubts])
        theirs.hand_over(context.name, time.time())
        journal.transfers.save([theirs])


class Predecessor:
    """Another rule, past or present, that has taken files from this rule's source."""

    def __init__(
        self,
        context: RuleContext,
        shared: SharedSource,
        destinations: list[DestinationRecord],
        until: float | None = None,
    ) -> None:
        self._context = context
        self._shared = shared
        self._destinations = destinations
        self._until = until
        """Set if this stands for the rule as it was before its steps were edited at that time."""
        self._comparison = RuleComparison(context, self._destinations, shared.record.commands)
        self._is_alike = bool(self._comparison.equivalents or self._comparison.commands)

    def transfers_of(self, attempts: list[Attempt]) -> Iterator[tuple[Attempt, Transfer]]:
        """Yield each open attempt whose file the other rule knows, with that rule's transfer."""
        if not (self._is_alike or self._context.variables.values):
            return
        record, key_of = self._shared.record, self._shared.their_key
        keys = {key: it for it in attempts if _is_open(it) and (key := key_of(it.transfer.entry))}
        for key, theirs in self._context.journal.transfers.latest_of(record.rule, [*keys]).items():
            if theirs.connection == record.connection and self._had_these_steps(theirs):
                yield keys[key], theirs

    def _had_these_steps(self, theirs: Transfer) -> bool:
        """Return False if the file has gone out since the edit, and so in another form."""
        if self._until is None:
            return True
        journal = self._context.journal
        parents = Parents(journal.database).of([theirs.id]).values()
        rows = journal.deliveries.of([theirs.id, *(each.id for each in parents)])
        times = (each.delivered_at or 0 for each in rows if each.role == "output")
        return all(each < self._until for each in (theirs.found_at, *times))

    def pass_on_variables(self, attempt: Attempt, theirs: Transfer) -> None:
        """Give our transfer the `--set` that found their file, and raise if this run has another.

        Those values may say whose file it is.
        """
        context, transfer, variables = self._context, attempt.transfer, self._context.variables
        fits = variables.fit(theirs.variables) and variables.fit(theirs.next_variables)
        if fits or attempt.deliveries or transfer.has_failed:
            return
        is_newer = context.journal.rules.get(context.id).created_at > theirs.found_at
        if self._other_rule(transfer) and not (is_newer and theirs.variables):
            return
        if any(each.actor for each in context.journal.events.of(context.id, [transfer.id])):
            return  # An operator may have corrected the values with `retry --set`.
        next_version = theirs.seen_with if theirs.seen == transfer.stamp else None
        stored = theirs.variables if _is_same(attempt, theirs) else next_version
        if stored is not None and not variables.fit(stored):
            transfer.set_variables(stored)
            raise NotReady(f"another rule found it with {as_options(stored)}")

    def compare(self, attempt: Attempt, theirs: Transfer) -> Handover | None:
        """Return what the attempt can take over from the other rule's transfer, if anything."""
        context, transfer = self._context, attempt.transfer
        if not self._is_alike:
            return None
        other, path = self._other_rule(transfer), transfer.path
        if other and (theirs.path != path or other.groups(path) != context.rule.groups(path)):
            return None  # The same steps can give the file another name.
        handover = self._handover(attempt, theirs, is_dropped=other is None)
        if not (handover.has_effect and _is_same(attempt, theirs)):
            return None
        if handover.is_used_up and (context.rule.bundle or not attempt.is_companion):
            raise NeedsOperator(
                "another rule's bundle or pair may have taken it to only some of the destinations",
                "skip it; resend then sends it to all of them",
            )
        return handover

    def _handover(self, attempt: Attempt, theirs: Transfer, *, is_dropped: bool) -> Handover:
        """Work out what passes to us if both are one version. `is_dropped` if only we take it."""
        context, transfer, comparison = self._context, attempt.transfer, self._comparison
        commands = comparison.commands if is_dropped and self._replaces(theirs) else []
        group = self._group_of(attempt, theirs, commands)
        lead = group.lead if group else None
        if is_dropped or comparison.dropped:
            self._require_unclaimed(theirs, lead)

        takes_all = is_dropped and comparison.covers and theirs.outcome is None
        # A doubt that an operator has answered with `retry` must not be inherited again.
        with_doubts = takes_all or not transfer.has_failed
        # An operator's decision holds for a rule that has the very same destinations.
        takes_decisions = is_dropped and comparison.has_same_places
        is_untried = transfer.attempts <= transfer.waits + 1
        takes_skip = takes_decisions and is_untried and self._is_given_up(theirs)

        reach = self._reach(attempt, group)
        goes_alone = not (context.rule.bundle or attempt.is_companion)
        share = group.share if group and goes_alone and reach != "everywhere" else None
        if share and not (with_doubts and "after" in commands):
            share = share._replace(after={})

        rows = [*self._rows_of(attempt, theirs, takes_all), *(share.deliveries if share else ())]
        copies = (self._inherit(attempt, each, is_dropped, takes_all) for each in rows)
        return Handover(
            attempt=attempt,
            theirs=theirs,
            their_lead=lead,
            share=share,
            deliveries=[each for each in copies if each and (with_doubts or each.is_finished)],
            commands=[it for it in commands if self._has_runs(transfer, theirs, it, with_doubts)],
            ends_theirs=takes_all,
            takes_skip=takes_skip,
            takes_acceptance=takes_decisions and theirs.accepted,
            # The other rule may have removed the sidecars that showed the file to be ready.
            takes_readiness=is_dropped and theirs.outcome == "delivered",
            takes_parent=reach == "everywhere",
            is_used_up=reach == "partly" and not (share or takes_skip),
        )

    def _is_given_up(self, theirs: Transfer) -> bool:
        """Return True for a skipped file, unless it has only followed a lead that we took over."""
        if theirs.outcome != "skipped":
            return False
        lead = Parents(self._context.journal.database).of([theirs.id]).get(theirs.id)
        return not (lead and lead.is_handed_over and theirs.has_followed_parent)

    def _require_unclaimed(self, theirs: Transfer, their_lead: Transfer | None) -> None:
        if theirs.claim or (their_lead and their_lead.claim):
            # The claim's worker may be dead, and a rule that no longer runs would never free it.
            self._context.journal.claims.recover(theirs.rule)
            raise NotReady(_BUSY)

    def places_of_members(self, bundle: Attempt) -> dict[str, str]:
        """Map each destination that has had a file of our bundle in one of theirs, to that file."""
        journal, found, seen = self._context.journal, dict[str, str](), set[int]()
        ids = journal.members.ids_of(bundle.transfer.id) if self._comparison.equivalents else ()
        for page in journal.transfers.pages_in_order(ids):
            files, key_of = (it for it in page if it.has_source), self._shared.their_key
            ours = {key: it for it in files if (key := key_of(it.entry))}
            theirs = journal.transfers.latest_of(self._shared.record.rule, [*ours])
            md5s = journal.members.read_md5s([each.id for each in page])
            members = journal.members.of([each.id for each in theirs.values()])
            for key, transfer in theirs.items():
                member = members.get(transfer.id)
                is_same = member and member.md5 and member.md5 == md5s.get(ours[key].id)
                is_new = member and member.parent not in seen
                if member and is_same and is_new and self._had_these_steps(transfer):
                    seen.add(member.parent)
                    group = EarlierGroup(bundle.batch, transfer, member)
                    found |= dict.fromkeys(group.reached(self._comparison), ours[key].path)
        return found

    def _rows_of(self, attempt: Attempt, theirs: Transfer, takes_all: bool) -> list[Delivery]:
        """Return their deliveries, except those that a former companion now finishes itself."""
        context, folder = self._context, names.split(attempt.transfer.source)[0]
        rows = context.journal.deliveries.of([theirs.id])
        if context.rule.companions or theirs.outcome == "delivered":
            return rows

        def is_left_to_companion(row: Delivery) -> bool:
            if not is_companions(row) or (takes_all and not row.is_finished):
                return False
            return context.selection.could_take(names.join(folder, companion_name(row)))

        return [each for each in rows if not is_left_to_companion(each)]

    def _has_runs(
        self, ours: Transfer, theirs: Transfer, key: CommandKey, with_doubts: bool
    ) -> bool:
        """Return True if their transfer has run a command that ours would otherwise repeat."""
        commands = self._context.journal.commands
        runs, own = commands.of(theirs.id, key), commands.of(ours.id, key)
        if with_doubts:
            return bool(runs)
        return all(runs.values()) and bool(runs.keys() - own.keys())

    def _group_of(
        self, attempt: Attempt, theirs: Transfer, commands: list[CommandKey]
    ) -> EarlierGroup | None:
        """Return their bundle or pair, if it goes to any of our destinations, or else `after`."""
        context = self._context
        if not (self._comparison.equivalents if context.records else "after" in commands):
            return None
        member = context.journal.members.of([theirs.id]).get(theirs.id)
        if not (member and member.parent):
            return None
        return EarlierGroup(attempt.batch, theirs, member)

    def _reach(self, attempt: Attempt, group: EarlierGroup | None) -> Reach:
        """Return how far their group has come, as far as that is this attempt's concern."""
        if not group:
            return "nowhere"
        if self._context.rule.bundle:
            group.require_bundle_ended()
        elif attempt.is_companion and group.is_lead_in_source():
            return "nowhere"
        return "nowhere" if attempt.parent else group.reach(self._comparison)

    def _other_rule(self, transfer: Transfer) -> Rule | None:
        """Return the other rule, if it still takes the file."""
        for other, _ in self._context.selection.other_takers(transfer.source):
            if self._context.engine.rule_ids[other.name] == self._shared.record.rule:
                return other.rule
        return None

    def _replaces(self, theirs: Transfer) -> bool:
        """Return False if our rule merely has the same command, and does not replace the other."""
        context, comparison = self._context, self._comparison
        if comparison.equivalents or comparison.covers:
            return True
        for other in context.siblings.values():
            is_rival = other.id != theirs.rule and other.takes(theirs)
            if is_rival and RuleComparison(other, self._destinations, "").equivalents:
                return False
        return context.journal.rules.get(context.id).created_at > theirs.found_at

    def _is_in_our_archive(self, delivery: Delivery) -> bool:
        context, places = self._context, self._context.engine.places
        if not (context.archive and delivery.role == "archive"):
            return False
        if delivery.target in context.targets:
            return True
        if delivery.connection not in context.engine.pools:
            return False
        copy = places.of(Location(delivery.connection, delivery.path))
        return places.below(places.of(context.archive.options.path), copy) is not None

    def _inherit(
        self, attempt: Attempt, theirs: Delivery, is_dropped: bool, takes_all: bool
    ) -> Delivery | None:
        """Return the other rule's delivery as ours, or None if it does not concern this rule."""
        equivalent = self._comparison.equivalents.get(theirs.target)
        target = equivalent.id if equivalent else theirs.target
        row = theirs.inherited_by(attempt.transfer.id, self._context.id, target)
        if row.key in attempt.deliveries:
            return None
        if takes_all and not theirs.is_finished:
            return row
        if not (equivalent or self._is_in_our_archive(theirs)):
            return None
        # While that rule still delivers there, its open deliveries and its files stay its own.
        is_ours_now = is_dropped or theirs.target in self._comparison.dropped
        if theirs.state in ("delivered", "pruned") and (equivalent or is_dropped):
            if not is_ours_now:
                row.disown()
            return row
        if theirs.state in ("publishing", "published", "in_doubt") and is_ours_now:
            return row.as_doubt(attempt.batch.new_token())
        return row if theirs.has_reached_some and is_ours_now else None


def predecessors(context: RuleContext) -> Iterator[Predecessor]:
    for shared in () if context.again else context.shared_sources():
        if shared.record.rule != context.id and not context.has_other_home_than(shared.record.rule):
            destinations = context.journal.destinations.of(shared.record.rule)
            yield Predecessor(context, shared, destinations)
            # A rule is often split so that one half can get other steps.
            for until in sorted({it.until for each in destinations for it in each.former_steps}):
                yield Predecessor(context, shared, [it.before(until) for it in destinations], until)


def refuse_repeats(bundle: Attempt) -> None:
    """Fail a bundle at each destination to which another rule has taken one of its files.

    Its files may have joined before an edit gave their rule that destination.
    """
    context = bundle.context
    begun = {each.target for each in bundle.deliveries.values() if each.has_begun}
    for predecessor in predecessors(context):
        for target, path in predecessor.places_of_members(bundle).items():
            if begun.isdisjoint((target, *context.equivalents[target])):
                with bundle.doing("deliver", target):
                    raise NeedsOperator(
                        f"another rule's bundle has already taken {path} there",
                        "take that destination out of the rule until this bundle has gone, "
                        "or skip the bundle",
                    )


def _is_open(attempt: Attempt) -> bool:
    is_decided = attempt.transfer.outcome or not attempt.transfer.has_source
    return not (is_decided or attempt.failures or is_deselected(attempt))


def _is_same(attempt: Attempt, theirs: Transfer) -> bool:
    transfer = attempt.transfer
    if transfer.md5 and theirs.md5:
        return transfer.md5 == theirs.md5 and not theirs.served_once
    is_unchanged = theirs.stamp == transfer.stamp and not theirs.served_once
    return is_unchanged or versions.is_same_version(attempt.content, theirs)
