"""Finds what other rules, past or present, have done with the files of a batch.

`inheritance` takes over as much of that work as it can, and `repeats` then holds any file that
would still go somewhere twice.
"""

from collections.abc import Iterator
from functools import cached_property

from filemover.core.delivery import Delivery
from filemover.core.records import CommandKey
from filemover.core.transfer import Transfer
from filemover.engine.folder_history import SharedSource
from filemover.engine.pipeline import parts
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.prepare import versions
from filemover.engine.pipeline.prepare.deselected import is_deselected
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.registration import command_hash
from filemover.engine.rule_context import RuleContext
from filemover.engine.selection import Selection
from filemover.journal.destinations import DestinationRecord
from filemover.journal.parents import Parents
from filemover.text import names


class Predecessor:
    """Another rule that has taken files from this rule's source."""

    def __init__(self, batch: Batch, shared: SharedSource) -> None:
        self.batch = batch
        self.shared = shared
        context, record = batch.context, shared.record
        destinations = [self._aligned(it) for it in context.journal.destinations.of(record.rule)]
        self.comparison = RuleComparison(context, destinations, record.commands)
        self.may_overlap = bool(self.comparison.shared or context.rule.commands)
        """False if our rule cannot repeat anything that the other has done."""

    def _aligned(self, theirs: DestinationRecord) -> DestinationRecord:
        """Put their destination in our place, if the two differ just as the sources do.

        `in` to `out` and `in/sub` to `out/sub` give a file the same path. Steps may change that, so
        the two never count as making the same files.
        """
        records = self.batch.context.records.values()
        roots = self.shared.place.path, self.shared.selection.root.path
        down, up = names.below(*roots), names.below(*roots[::-1])
        for ours in () if any(map(theirs.is_at, records)) else records:
            if (down and ours.is_below(theirs, down)) or (up and theirs.is_below(ours, up)):
                return theirs._replace(place=ours.place, all_steps="")
        return theirs

    def transfers_of(self, transfers: list[Transfer]) -> Iterator["Earlier"]:
        """Yield the other rule's transfer of each of these files that it knows."""
        record, journal = self.shared.record, self.batch.context.journal
        ours = {key: it for it in transfers if (key := self.shared.their_key(it.entry))}
        for key, theirs in journal.transfers.latest_of(record.rule, [*ours]).items():
            if theirs.connection == record.connection:
                yield Earlier(self, ours[key], theirs)


class Earlier:
    """Another rule's transfer of a file that our rule takes, perhaps of another version."""

    def __init__(self, predecessor: Predecessor, ours: Transfer, theirs: Transfer) -> None:
        self.ours, self.theirs = ours, theirs
        self.comparison = predecessor.comparison
        self._may_overlap = predecessor.may_overlap
        self._batch = batch = predecessor.batch
        self._context, self._journal = batch.context, batch.context.journal

    @cached_property
    def other(self) -> RuleContext | None:
        """The other rule, if it still takes the file in the way that it went."""
        context = self._context
        for other, _ in context.selection.other_takers(self.ours.source):
            if context.engine.rule_ids[other.name] == self.theirs.rule:
                is_lost = other.is_companion(self.theirs.path) and self._has_no_lead_in(other)
                return None if is_lost else context.siblings[other.name]
        return None

    def _has_no_lead_in(self, other: Selection) -> bool:
        """Return True if the file has gone without a lead, or with one that the rule leaves out."""
        theirs, group = self.theirs, self.group
        if not group:
            has_run = self._journal.commands.of(theirs.id, "after")
            return bool(has_run) or theirs.outcome == "delivered"
        lead = self._journal.transfers.get(group.member.parent)
        return not group.member.name or bool(lead and not other.could_take(lead.source))

    @property
    def is_dropped(self) -> bool:
        """True if the other rule no longer takes the file. Otherwise both work side by side."""
        return self.other is None

    @property
    def is_retired(self) -> bool:
        """True if the other rule is disabled, and ours was written after it had found the file."""
        if not self.other or self.other.rule.enabled:
            return False
        return self._journal.rules.get(self.ours.rule).created_at > self.theirs.found_at

    @property
    def may_overlap(self) -> bool:
        """False if the rules do different things with the file, which they may name differently."""
        other, path = self.other, self.ours.path
        if other and (
            self.theirs.path != path or other.rule.groups(path) != self._context.rule.groups(path)
        ):
            return False
        return self._may_overlap

    def went_side_by_side(self) -> bool:
        """Return True if our rule already took the file while the other was at work on it."""
        theirs = self.theirs
        if not theirs.finished_at or self.ours.found_at > theirs.finished_at:
            return False
        return self._journal.rules.get(self.ours.rule).created_at <= theirs.found_at

    def has_other_heir(self) -> bool:
        """Return True if a third rule now takes the file to one of the other's destinations."""
        destinations = [*self.comparison.destinations.values()]
        return any(
            RuleComparison(other, destinations, "").shared
            for other in self._context.siblings.values()
            if other.id not in (self.ours.rule, self.theirs.rule) and other.takes(self.theirs)
        )

    def is_same_version(self, attempt: Attempt) -> bool:
        """Compare the two versions, which may mean reading the file."""
        ours, theirs = self.ours, self.theirs
        if ours.md5 and theirs.md5:
            return ours.md5 == theirs.md5 and not theirs.served_once
        is_unchanged = theirs.stamp == ours.stamp and not theirs.served_once
        return is_unchanged or versions.is_same_version(attempt.content, theirs)

    @cached_property
    def group(self) -> parts.Group | None:
        """The bundle or pair that has taken their transfer as a member."""
        member = self._journal.members.of([self.theirs.id]).get(self.theirs.id)
        if not (member and member.parent):
            return None
        parent = Parents(self._journal.database).of([self.theirs.id]).get(self.theirs.id)
        if parent and self._journal.members.read_md5s([parent.id]):
            parent = None  # That is a lead whose bundle the history has forgotten.
        return parts.Group(member, parent)

    @cached_property
    def share(self) -> parts.Share | None:
        """What their lead has done with the file, if that went as a companion and in no bundle."""
        if not (self.group and self.group.lead):
            return None
        return parts.share_of(self._batch, self.theirs, self.group.member, self.group.lead)

    @property
    def sender(self) -> Transfer | None:
        """The transfer whose deliveries hold the file, unless the history has forgotten it."""
        return self.group.parent if self.group else self.theirs

    def own_deliveries(self) -> list[Delivery]:
        """Return their transfer's deliveries, without those of companions that now go alone."""
        rows = self._journal.deliveries.of([self.theirs.id])
        if self._context.rule.companions or self.theirs.outcome == "delivered":
            return rows
        return [each for each in rows if not parts.is_companions(each)]

    def targets_reached(self) -> set[str]:
        """Return the ids of the other rule's destinations that may have had the file."""
        group, sender, journal = self.group, self.sender, self._journal
        if sender and sender.accepted and self.theirs.outcome != "skipped":
            return set(self.comparison.shared)  # No record shows where it went by hand.
        if group and not group.member.md5:
            return set()
        if not sender:
            return set(self.comparison.shared)
        if self.share:
            rows = self.share.deliveries
        else:
            resends = journal.transfers.resends_of(sender.id)
            rows = journal.deliveries.of([each.id for each in resends])
            rows += journal.deliveries.of([sender.id]) if group else self.own_deliveries()
        return {each.target for each in rows if each.role == "output" and each.may_have_arrived}

    def has_run(self, key: CommandKey) -> bool:
        """Return True if the other rule has started our command for the file, or for its group."""
        command = self._context.rule.after if key == "after" else self._context.rule.before
        sender = self.sender if key == "after" else self.theirs
        if not command or (self.group and key == "after" and not self.group.member.md5):
            return False
        if not sender:
            return key in self.comparison.commands
        programs = self._journal.commands.programs(sender.id, key)
        is_same = key in self.comparison.commands or command_hash(command) in programs
        return bool(programs) and is_same


def predecessors(batch: Batch) -> Iterator[Predecessor]:
    context = batch.context
    for shared in () if context.again else context.shared_sources():
        if shared.record.rule != context.id and not context.has_other_home_than(shared.record.rule):
            yield Predecessor(batch, shared)


def earlier_transfers(batch: Batch, attempts: list[Attempt]) -> Iterator[tuple[Attempt, Earlier]]:
    """Yield each open attempt with each other rule's transfer of its file that may matter."""
    for predecessor in predecessors(batch):
        if predecessor.may_overlap or batch.context.variables.values:
            by_id = {each.transfer.id: each for each in attempts if is_open(each)}
            for earlier in predecessor.transfers_of([it.transfer for it in by_id.values()]):
                yield by_id[earlier.ours.id], earlier


def is_open(attempt: Attempt) -> bool:
    is_decided = attempt.transfer.outcome or not attempt.transfer.has_source
    return not (is_decided or attempt.failures or is_deselected(attempt))
