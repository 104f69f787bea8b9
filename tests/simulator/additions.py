"""Adds rarer features to a drawn history.

Each has a random stream of its own, so a new one leaves the other seeds' histories as they were.
"""

from dataclasses import replace
from random import Random
from typing import NamedTuple

_HABITS_OF_SHARES = {"session_limit", "one_session", "one_address", "fixed_times"}


class Step(NamedTuple):
    action: str
    seed: int
    """The seed for the step's own choices, so that removing another step changes little."""


def _steps(actions, random):
    return tuple(Step(action, random.getrandbits(32)) for action in actions)


def _with_steps(history, feature, actions, random):
    """Turn the feature on, and put the actions among the steps, in this order."""
    steps = list(history.steps)
    places = sorted(random.randint(1, len(steps)) for _ in actions)
    for place, action in reversed(list(zip(places, actions, strict=True))):
        steps.insert(place, Step(action, random.getrandbits(32)))
    return replace(history, features=history.features | {feature}, steps=tuple(steps))


def _with_run_of_steps(history, feature, actions, random):
    """Turn the feature on, and put the actions among the steps, one right after another."""
    steps = list(history.steps)
    place = random.randint(3, len(steps))
    steps[place:place] = _steps(actions, random)
    return replace(history, features=history.features | {feature}, steps=tuple(steps))


def _with_habits(history, server, habits):
    return replace(history, habits=history.habits | {server: sorted(habits)})


def deleted_rules(history, random):
    if history.features & {"split", "rename_rule"}:
        return history  # A new name with a deleted rule's `from` counts as that rule, renamed.
    actions = ["delete_rule", "restore_rule", "delete_rule", "restore_rule"]
    return _with_steps(history, "delete_rule", actions[: random.choice((1, 2, 2, 4))], random)


def misplaced_sources(history, random):
    if "shared_source" not in history.features:
        return history
    return _with_steps(history, "misplace_source", ["misplace_source"] * 2, random)


def takeovers(history, random):
    """Split a rule that has bundles, pairs or held duplicates, right beside another change."""
    features = history.features
    if "split" not in features or not features & {"bundle", "with", "duplicates"}:
        return history
    changes = ["new_version", "edit_destinations", *sorted(features & {"drop_with"})]
    actions = random.sample(["split", random.choice(changes)], 2)
    return _with_run_of_steps(history, "takeover", actions, random)


def divided_fragments(history, random):
    """Divide a destination while an upload in place may be in doubt there."""
    if not {"atomic", "divide_destination"} <= history.features:
        return history
    actions = ["new_file", "kill", "work", "divide_destination", "resolve"]
    return _with_run_of_steps(history, "divided_fragment", actions, random)


def letter_case(history, random):
    for server in ("near", "far"):
        habits = {*history.habits[server]}
        if "no_rename" not in habits and random.random() < 0.8:
            habits = (habits & _HABITS_OF_SHARES) | {"ignores_case", "shown_writers"}
            history = _with_habits(history, server, habits)
    actions = random.choices(("other_case", "other_case", "change_case"), k=3)
    return _with_steps(history, "other_case", actions, random)


def refused_recipients(history, random):
    is_mailed = any(it["path"].startswith("far:") for it in history.rules["first"]["to"])
    if not is_mailed or "chain" in history.features:
        return history
    habits = {"no_rename", "posts", "mails"} | (history.features & {"one_address"})
    actions = ["refuse_recipient", *random.choices(("refuse_recipient", "cut", "heal"), k=3)]
    return _with_steps(_with_habits(history, "far", habits), "mails", actions, random)


def clock_set_back(history, random):
    if history.features & {"window", "pause"}:
        return history  # The oracle for those compares the job log's times with the true time.
    history = _with_steps(history, "set_clock_back", ["set_clock_back"], random)
    # Later steps would let the lost hours pass, or restart the service.
    last = ("new_file", "set_clock_back") * (random.random() < 0.5)
    return replace(history, steps=history.steps + _steps(last, random))


def outdated_runs(history, random):
    """Let a run go on under the old rules, beside one whose rule now has another purpose."""
    if "two_workers" not in history.features or history.features & {"service", "split"}:
        return history  # The oracle takes the halves of a split rule never to share a file.
    actions = ["new_file", "interrupt", "repurpose", "burst", "interrupt", "work"]
    return _with_run_of_steps(history, "outdated_run", actions, random)


def abandoned_uploads(history, random):
    """Delete an upload halfway and begin it again, perhaps beside an earlier version's marker."""
    if not {"slow_writer", "new_version"} <= history.features:
        return history
    actions = ["work", "slow_writer", "work", "abandon_upload", "work", "upload_again", "work"]
    return _with_run_of_steps(history, "abandoned_upload", actions, random)


_CHANCES = {
    deleted_rules: 0.1,
    misplaced_sources: 0.3,
    takeovers: 0.3,
    divided_fragments: 0.5,
    letter_case: 0.08,
    refused_recipients: 0.2,
    clock_set_back: 0.1,
    outdated_runs: 0.15,
    abandoned_uploads: 0.15,
}


def with_additions(history):
    for addition, chance in _CHANCES.items():
        random = Random(f"{addition.__name__} {history.seed}")
        if random.random() < chance:
            history = addition(history, random)
    return history
