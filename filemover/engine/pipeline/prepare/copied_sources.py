"""Holds a rescued file or a resend whose name, after an edit, no longer fits its rule.

Such a file is read from a copy outside `from`, so the rule is asked about its original.
"""

from filemover.core.transfer import Transfer
from filemover.engine import redirection
from filemover.engine.originals import is_for_other_places, present_source
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.prepare.deselected import NoLongerTaken
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.registration import command_hashes
from filemover.engine.rule_context import RuleContext
from filemover.rules.rule import templates_in

_REMEDY = "correct the rule's match or exclude, or skip the file"


def require_fitting_name(attempt: Attempt) -> None:
    context, transfer = attempt.context, attempt.transfer
    if transfer.origin == "file":
        return
    if transfer.origin == "rescued" and not _is_still_wanted(context, transfer):
        raise NoLongerTaken(
            "the rule no longer takes it",
            f"correct the rule's from, match or exclude, or deliver {transfer.source} by hand",
        )
    if transfer.resend_of and not transfer.resend_to and is_for_other_places(context, transfer):
        raise NoLongerTaken(
            "the rule no longer takes it, and has new destinations",
            "correct the rule's from, match or exclude, or skip the resend",
        )
    if not context.rule.groups(transfer.path) and _needs_groups(attempt):
        raise NoLongerTaken("its name no longer gives the fields of the rule's match", _REMEDY)


def _is_still_wanted(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if the rule takes the original, or another that would do the same with it."""
    if not transfer.rescued_from:
        return True
    ours = list(context.records.values()), command_hashes(context.rule)
    return present_source(context, transfer) is not None or any(
        present_source(other, transfer) and RuleComparison(other, *ours).covers
        for other in context.siblings.values()
    )


def _needs_groups(attempt: Attempt) -> bool:
    """Return True if a `{match.GROUP}` helps to decide where the file goes."""
    context = attempt.context
    if attempt.is_companion:
        return False
    targets = redirection.targets_of(context, attempt.transfer.resend_to)
    templates = templates_in((context.rule.steps, [each.options for each in targets]))
    return any(field.name.startswith("match.") for each in templates for field in each.fields)
