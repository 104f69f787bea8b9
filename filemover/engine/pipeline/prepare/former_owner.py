"""Holds a file whose rule has got a new name and wholly new destinations in one edit.

That may be one rule that has moved, or a new rule in the place of one that still owed the file.
The same holds for a rule that an edit has turned into one that only deletes.
"""

from filemover.core.transfer import Transfer
from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator

_CAUSE = "an edit has replaced the rule that had yet to deliver it"


def require_none(context: RuleContext, transfer: Transfer) -> None:
    if not (context.engine.has_former_owners and context.rule.removes_source) or transfer.accepted:
        return
    owners = context.journal.former_owners.of(transfer.id)
    if owners and context.rule.only_deletes:
        raise NeedsOperator(
            f"{_CAUSE}, {min(owners)}, by one that only deletes",
            "undo the edit, or retry it to have it deleted",
        )
    if name := min(owners - {context.name}, default=None):
        raise NeedsOperator(
            f"{_CAUSE}, {name}, by one with other destinations",
            f"undo the edit, or if {context.name} is to deliver and remove it instead, retry it",
        )


def release(context: RuleContext, transfer: Transfer) -> None:
    """Let the file go, if the operator who retries it has been told why it is held."""
    if transfer.error_cause.startswith(_CAUSE):
        context.journal.former_owners.release(transfer.id)
