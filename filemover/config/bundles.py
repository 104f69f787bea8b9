"""Finds the mistakes in a rule's `bundle`, `with` and `{seq}` that no single key shows."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from itertools import pairwise

from filemover.config.problems import Keys
from filemover.engine.companion_names import CompanionPattern
from filemover.rules.cron import Cron
from filemover.rules.destination import Destination
from filemover.rules.rule import Rule, templates_in, uses_seq
from filemover.rules.schedule import Interval
from filemover.steps.bundle import Bundle
from filemover.steps.naming import Timestamp
from filemover.text.templates import time_step

_SLOTS_COMPARED = 60


def bundle_mistakes(rule: Rule, zone: tzinfo) -> Iterator[tuple[Keys, str]]:
    yield from _misplaced_keys(rule)
    if rule.bundle:
        yield from _mistakes_of_bundle(rule, rule.bundle, zone)


def _misplaced_keys(rule: Rule) -> Iterator[tuple[Keys, str]]:
    for key in ("wait_for", "verify_against", "quarantine"):
        if uses_seq(getattr(rule, key)):
            yield (key,), "a file has no {seq} yet at that point; take it out"
    for index, destination in enumerate(rule.to):
        if any(isinstance(step, Bundle) for step in destination.steps):
            yield (
                ("to", index, "steps"),
                "bundle serves all destinations; put it in the rule's steps",
            )
        if destination.manifest and (field := _match_field(destination.path)):
            yield (
                ("to", index, "manifest"),
                f"one manifest would list the files of every {field}; write a rule for each",
            )
        if rule.companions and not rule.bundle and destination.if_exists == "rename":
            yield (
                ("to", index, "if_exists"),
                "a file and its companions could get different numbers; remove this, and use {seq}",
            )
    if _are_all_companions(rule):
        yield ("with",), "this names the very files that match takes; name the others here"
    if rule.only_deletes and (rule.steps or rule.companions):
        yield (), "this rule has steps or 'with', but would only delete its files; give it 'to'"


def _mistakes_of_bundle(rule: Rule, bundle: Bundle, zone: tzinfo) -> Iterator[tuple[Keys, str]]:
    keys = ("steps", rule.steps.index(bundle))
    if any(isinstance(step, Bundle) for step in rule.bundle_steps):
        yield keys, "a rule makes one kind of bundle; remove the second bundle step"
    if not (rule.to or rule.after):
        yield keys, "the bundle would go nowhere; give the rule 'to'"
    if uses_seq(rule.before):
        yield (
            ("before",),
            "this runs before a file is in a bundle, which has the {seq}; take it out",
        )
    if field := _match_field(rule.bundle_steps, rule.to, rule.after):
        yield keys, f"one bundle would hold the files of every {field}; write a rule for each"
    causes = (_why_names_repeat(rule, bundle, each, zone) for each in rule.to)
    if cause := next(filter(None, causes), None):
        yield keys, f"{cause}, and they would have one name; put {{seq}} in it"


def _match_field(*values: object) -> str:
    """Return the first `{match.GROUP}` in these options, which differs from file to file."""
    names = (field.name for each in templates_in(values) for field in each.fields)
    return next((f"{{{name}}}" for name in names if name.startswith("match.")), "")


def _are_all_companions(rule: Rule) -> bool:
    patterns = [CompanionPattern(each, rule.match) for each in rule.companions]
    globs = [str(each) for each in rule.match.items] if rule.match else [""]
    return all(any(pattern.matches(glob) for pattern in patterns) for glob in globs)


def _why_names_repeat(rule: Rule, bundle: Bundle, destination: Destination, zone: tzinfo) -> str:
    steps = (*rule.output_steps, *destination.steps)
    if uses_seq(steps, destination.path):
        return ""
    fields = (field for each in templates_in((steps, destination.path)) for field in each.fields)
    formats = [field.format for field in fields if field.name == "now"]
    formats += [step.format for step in steps if isinstance(step, Timestamp)]
    if bundle.has_limits:
        return "max_files or max_size can make several bundles in a run"
    if isinstance(rule.schedule, Interval) and 1 not in map(time_step, formats):
        return "a rule without a cron or manual schedule can make several bundles in a day"
    if isinstance(rule.schedule, Cron):
        slots = [datetime.now(zone)]
        while len(slots) <= _SLOTS_COMPARED:
            slots.append(rule.schedule.next_after(slots[-1]))
        names = [(it.date(), [it.strftime(each) for each in formats]) for it in slots[1:]]
        if any(one == other for one, other in pairwise(names)):
            return "the schedule makes several bundles in a day"
    return ""
