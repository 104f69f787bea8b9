"""Works out how far another rule's bundle or pair has taken a file.

A group cannot be sent in part. So a rule that would put the file in a group of its own can take
over the earlier one only if that has reached all of its destinations.
"""

from typing import Literal

from filemover.core.records import Member
from filemover.core.transfer import Transfer
from filemover.engine.pipeline import parts
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.errors import NeedsOperator
from filemover.journal.parents import Parents

Reach = Literal["nowhere", "partly", "everywhere"]
"""Which of our rule's destinations may have had the file."""


class EarlierGroup:
    """The bundle or pair of `theirs`, which is another rule's transfer."""

    def __init__(self, batch: Batch, theirs: Transfer, member: Member) -> None:
        self._context = context = batch.context
        self._theirs = theirs
        self._member = member
        journal = context.journal
        parent = Parents(journal.database).of([theirs.id]).get(theirs.id)
        if parent and journal.members.read_md5s([parent.id]):
            parent = None  # That is a lead whose bundle the history has forgotten.
        self._parent = parent
        self.lead = parent if parent and parent.origin != "bundle" else None
        """The lead, unless it has gone in a bundle or the history has forgotten it."""
        self.share = parts.share_of(batch, theirs, member, self.lead) if self.lead else None

    def require_bundle_ended(self) -> None:
        """Raise while the file is in a bundle that may still go out."""
        bundle = self._parent
        if not bundle or self.lead or bundle.outcome:
            return
        cause = f"it is in the bundle {bundle.id} of the rule that had it before"
        owners = [each for each in self._context.siblings.values() if each.id == bundle.rule]
        if any(each.rule.enabled for each in owners):
            raise WaitsWithoutTimer(cause)
        state = "disabled" if owners else "no longer in the rules file"
        step = "enable that rule" if owners else "put that rule back"
        remedy = f"{step} until the bundle has gone, or: filemover skip {bundle.id}"
        raise NeedsOperator(f"{cause}, which is {state}", remedy)

    def reach(self, comparison: RuleComparison) -> Reach:
        parent, ours = self._parent, self._context.records.keys()
        is_accepted = parent and parent.accepted and self._theirs.outcome != "skipped"
        is_delivered = (parent or self._theirs).outcome == "delivered"
        if not (self._member.md5 or is_accepted):
            return "nowhere"
        reached = self.reached(comparison)
        # No record shows where a group has gone if it is forgotten, or was delivered by hand.
        if ours and parent and not (reached or is_accepted):
            return "nowhere"
        # The other rule would not have sent it to a destination that it got later, either.
        if is_delivered and ours <= reached | comparison.alike:
            return "everywhere"
        return "partly" if ours or is_accepted else "nowhere"

    def reached(self, comparison: RuleComparison) -> set[str]:
        """Return the ids of our destinations at which the journal shows the group."""
        equivalents = comparison.equivalents
        return {equivalents[each].id for each in self._targets() & equivalents.keys()}

    def _targets(self) -> set[str]:
        """Return the ids of the other rule's targets that may have had the file."""
        journal, parent = self._context.journal, self._parent
        if self.share or not parent:
            return {each.target for each in self.share.deliveries} if self.share else set()
        sendings = [parent.id, *(each.id for each in journal.transfers.resends_of(parent.id))]
        return {each.target for each in journal.deliveries.of(sendings) if each.may_have_arrived}

    def is_lead_in_source(self) -> bool:
        """Return True if our transfer of the lead can inherit the deliveries of the whole pair."""
        lead = self.lead
        if not lead or lead.origin != "file":
            return False
        entry = self._context.pool(lead.connection).stat(lead.source, lead.key)
        return entry is not None and not lead.differs(entry)
