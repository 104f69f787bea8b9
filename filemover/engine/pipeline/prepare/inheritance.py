"""Lets a file's transfer take over what another rule has done with that version.

When a rule is split or replaced, the sources that it kept are new to the rule that now takes them.
They must not be sent again to a destination that has had them.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from filemover.core.delivery import Delivery
from filemover.core.records import CommandKey
from filemover.core.transfer import Transfer
from filemover.engine.folder_history import SharedSource
from filemover.engine.pipeline.attempt import Attempt, load_membership
from filemover.engine.pipeline.prepare import versions
from filemover.engine.pipeline.prepare.deselected import is_deselected
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator, NotReady
from filemover.journal.parents import Parents
from filemover.rules.location import Location
from filemover.rules.rule import Rule

_BUSY = "the rule that had it before is still at work on it"


class Handover(NamedTuple):
    """What an attempt takes over from another rule's transfer of the same version."""

    attempt: Attempt
    theirs: Transfer
    deliveries: list[Delivery]
    commands: list[CommandKey]
    ends_theirs: bool
    takes_skip: bool
    takes_acceptance: bool
    takes_readiness: bool
    takes_parent: bool

    @property
    def finished_at(self) -> float | None:
        return None if self.theirs.outcome == "skipped" else self.theirs.finished_at

    def save(self) -> None:
        """Change both transfers. Call it in a transaction."""
        attempt, theirs = self.attempt, self.theirs
        transfer, journal = attempt.transfer, attempt.context.journal
        if self.ends_theirs:
            if journal.transfers.get(theirs.id) != theirs:
                raise NotReady(_BUSY)
            rows = journal.deliveries.of([theirs.id])
            journal.deliveries.delete([each for each in rows if not each.is_finished])
            theirs.hand_over(attempt.context.name, time.time())
            journal.transfers.save([theirs])
        if self.takes_skip:
            transfer.decide("skipped")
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
            journal.members.inherit(transfer, theirs.id)
            load_membership(journal, [attempt])
            if not attempt.parent:  # The history has forgotten it, so it has no outcome to share.
                transfer.accept()
        attempt.deliveries |= {each.key: each for each in self.deliveries}
        journal.deliveries.save(self.deliveries)
        if attempt.context.manifests:
            journal.manifests.inherit(transfer.id, theirs.id)
        for key in self.commands:
            journal.commands.inherit(transfer.id, theirs.id, key)
        journal.transfers.save([transfer])


class Predecessor:
    """Another rule, past or present, that has taken files from this rule's source."""

    def __init__(self, context: RuleContext, shared: SharedSource) -> None:
        self._context = context
        self._shared = shared
        self._destinations = context.journal.destinations.of(shared.record.rule)
        self._comparison = RuleComparison(context, self._destinations, shared.record.commands)

    def transfers_of(self, attempts: list[Attempt]) -> Iterator[tuple[Attempt, Transfer]]:
        """Yield each open attempt whose file the other rule knows, with that rule's transfer."""
        if not (self._comparison.equivalents or self._comparison.commands):
            return
        record, key_of = self._shared.record, self._shared.their_key
        keys = {key: it for it in attempts if _is_open(it) and (key := key_of(it.transfer.entry))}
        for key, theirs in self._context.journal.transfers.latest_of(record.rule, [*keys]).items():
            if theirs.connection == record.connection:
                yield keys[key], theirs

    def compare(self, attempt: Attempt, theirs: Transfer) -> Handover | None:
        """Return what the attempt can take over from the other rule's transfer, if anything."""
        journal, transfer, comparison = self._context.journal, attempt.transfer, self._comparison
        other, path = self._other_rule(transfer), transfer.path
        if other and (theirs.path != path or other.groups(path) != self._context.rule.groups(path)):
            return None  # The same steps can give the file another name.
        is_dropped = other is None
        if theirs.claim and (is_dropped or comparison.dropped):
            # The claim's worker may be dead, and a rule that no longer runs would never free it.
            journal.claims.recover(theirs.rule)
            raise NotReady(_BUSY)
        is_bundled = bool(self._context.rule.bundle) and self._has_reached_us_in_a_bundle(theirs)
        takes_parent = self._is_delivered_by_parent(attempt, theirs, is_bundled)
        takes_parent = takes_parent and not attempt.parent
        takes_all = is_dropped and comparison.covers and theirs.outcome is None
        # A doubt that an operator has answered with `retry` must not be inherited again.
        is_first = takes_all or not transfer.has_failed
        rows = journal.deliveries.of([theirs.id])
        copies = (self._inherit(attempt, each, is_dropped, takes_all) for each in rows)
        deliveries = [each for each in copies if each and (is_first or each.is_finished)]
        keys = comparison.commands if is_dropped and is_first and self._replaces(theirs) else []
        keys = [key for key in keys if journal.commands.of(theirs.id, key)]
        # An operator's decision holds for a rule that has the very same destinations.
        equivalents = {each.id for each in comparison.equivalents.values()}
        has_same_places = is_dropped and equivalents == self._context.records.keys()
        is_untried = transfer.attempts <= transfer.waits + 1
        takes_skip = has_same_places and is_untried and theirs.outcome == "skipped"
        has_anything = deliveries or keys or takes_skip or takes_all or takes_parent
        if not (has_anything or is_bundled) or not _is_same(attempt, theirs):
            return None
        if is_bundled and not (takes_parent or takes_skip or attempt.parent):
            raise NeedsOperator(
                "another rule's bundle has taken it to only some of the destinations",
                "skip it; resend then puts it in a new bundle, which goes to all of them",
            )
        return Handover(
            *(attempt, theirs, deliveries, keys, takes_all, takes_skip),
            takes_acceptance=has_same_places and theirs.accepted,
            # The other rule may have removed the sidecars that showed the file to be ready.
            takes_readiness=is_dropped and theirs.outcome == "delivered",
            takes_parent=takes_parent,
        )

    def _has_reached_us_in_a_bundle(self, theirs: Transfer) -> bool:
        """Return True if one of our destinations may have the file. Raise until that is decided."""
        journal, equivalents = self._context.journal, self._comparison.equivalents
        if self._context.records and not equivalents:
            return False
        member = journal.members.of([theirs.id]).get(theirs.id)
        bundle = Parents(journal.database).of([theirs.id]).get(theirs.id)
        if not (bundle and bundle.origin == "bundle"):  # The history may have forgotten it.
            return bool(member and member.md5 and theirs.outcome == "delivered")
        if not bundle.outcome:
            cause = f"it is in the bundle {bundle.id} of the rule that had it before"
            owners = [each for each in self._context.siblings.values() if each.id == bundle.rule]
            if any(each.rule.enabled for each in owners):
                raise WaitsWithoutTimer(cause)
            state = "disabled" if owners else "no longer in the rules file"
            step = "enable that rule" if owners else "put that rule back"
            remedy = f"{step} until the bundle has gone, or: filemover skip {bundle.id}"
            raise NeedsOperator(f"{cause}, which is {state}", remedy)
        sendings = [bundle.id, *(each.id for each in journal.transfers.resends_of(bundle.id))]
        return bundle.accepted or any(
            each.target in equivalents and each.may_have_arrived
            for each in journal.deliveries.of(sendings)
        )

    def _is_delivered_by_parent(self, attempt: Attempt, theirs: Transfer, is_bundled: bool) -> bool:
        """Return True if their bundle or pair has taken the file to all of our destinations."""
        journal, ours = self._context.journal, self._context.records.keys()
        if {each.id for each in self._comparison.equivalents.values()} != ours:
            return False
        if self._context.rule.bundle and ours and not is_bundled:
            return False
        members = journal.members.of([theirs.id])
        member = members.get(theirs.id)
        parent = Parents(journal.database).followed_by(members.values()).get(theirs.id)
        is_accepted = is_bundled and parent and parent.accepted and theirs.outcome != "skipped"
        if not (member and (member.md5 or is_accepted)):
            return False
        if (parent or theirs).outcome != "delivered":
            return False
        return not (parent and attempt.is_companion and self._needs_companions_again(parent))

    def _needs_companions_again(self, lead: Transfer) -> bool:
        """Return True if our transfer of their lead will inherit the deliveries of the pair."""
        if lead.origin != "file" or self._context.journal.members.of([lead.id]):
            return False
        entry = self._context.pool(lead.connection).stat(lead.source, lead.key)
        return entry is not None and not lead.differs(entry)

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
            yield Predecessor(context, shared)


def _is_open(attempt: Attempt) -> bool:
    is_decided = attempt.transfer.outcome or not attempt.transfer.has_source
    return not (is_decided or attempt.failures or is_deselected(attempt))


def _is_same(attempt: Attempt, theirs: Transfer) -> bool:
    transfer = attempt.transfer
    if transfer.md5 and theirs.md5:
        return transfer.md5 == theirs.md5 and not theirs.served_once
    is_unchanged = theirs.stamp == transfer.stamp and not theirs.served_once
    return is_unchanged or versions.is_same_version(attempt.content, theirs)
