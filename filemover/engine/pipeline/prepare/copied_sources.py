"""Holds a rescued file or a resend whose name, after an edit, no longer fits its rule.

Such a file is read from a copy outside `from`, so only its name can be compared with the rule.
"""

from filemover.engine import redirection
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.prepare.deselected import NoLongerTaken
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.registration import command_hashes
from filemover.engine.rule_context import RuleContext
from filemover.rules.rule import templates_in
from filemover.text import names

_REMEDY = "correct the rule's match or exclude, or skip the file"


def require_fitting_name(attempt: Attempt) -> None:
    context, transfer = attempt.context, attempt.transfer
    if transfer.origin == "file":
        return
    if transfer.origin == "rescued" and not _is_still_wanted(context, transfer.path):
        raise NoLongerTaken("the rule no longer takes it", _REMEDY)
    if not context.rule.groups(transfer.path) and _needs_groups(attempt):
        raise NoLongerTaken("its name no longer gives the fields of the rule's match", _REMEDY)


def _is_still_wanted(context: RuleContext, path: str) -> bool:
    """Return True if the rule takes the name, or another that would do the same with the file."""
    ours = list(context.records.values()), command_hashes(context.rule)
    return _takes(context, path) or any(
        other.selection.root == context.selection.root
        and _takes(other, path)
        and RuleComparison(other, *ours).covers
        for other in context.siblings.values()
    )


def _takes(context: RuleContext, path: str) -> bool:
    rule = context.rule
    match = rule.match.any_date if rule.match else None
    return context.selection.takes(names.join(rule.source.root, path), path, match, None)


def _needs_groups(attempt: Attempt) -> bool:
    """Return True if a `{match.GROUP}` helps to decide where the file goes."""
    context = attempt.context
    if attempt.is_companion:
        return False
    targets = redirection.targets_of(context, attempt.transfer.resend_to)
    templates = templates_in((context.rule.steps, [each.options for each in targets]))
    return any(field.name.startswith("match.") for each in templates for field in each.fields)
