"""Cuts a failing history down to the steps, rules, keys and habits that the failure needs."""

from copy import deepcopy
from dataclasses import replace

_NEEDED_KEYS = ("description", "from", "to", "path")
# The producer and the chain depend on these keys.
_PAIRED_KEYS = ("wait_for", "verify_against", "marker", "checksum", "steps")


def shrink(history, run):
    """Return a smaller history whose first violation is of the same kind."""
    kind = run(history).kind
    while True:
        before = history
        for simplifications in (_fewer_steps, _simpler_rules, _plainer_world):
            position = 0
            while position < len(candidates := list(simplifications(history))):
                if run(candidates[position]).kind == kind:
                    history = candidates[position]
                else:
                    position += 1
        if history == before:
            return history


def _fewer_steps(history):
    steps = history.steps
    for length in (8, 3, 1):
        for start in range(0, len(steps), length):
            yield replace(history, steps=steps[:start] + steps[start + length :])


def _simpler_rules(history):
    is_chain = "next" in history.rules
    for name, rule in history.rules.items():
        if name != "first":
            yield _without(history, name)
        for key in rule:
            if key not in _NEEDED_KEYS + _PAIRED_KEYS * is_chain:
                yield _without(history, name, key)
        for position, destination in enumerate(rule["to"]):
            if len(rule["to"]) > 1 and "mid" not in destination["path"]:
                yield _without(history, name, "to", position)
            for key in destination:
                if key not in _NEEDED_KEYS + _PAIRED_KEYS * is_chain:
                    yield _without(history, name, "to", position, key)


def _without(history, *keys):
    holder = rules = deepcopy(history.rules)
    for key in keys[:-1]:
        holder = holder[key]
    del holder[keys[-1]]
    return replace(history, rules=rules)


def _plainer_world(history):
    for server in ("near", "far"):
        for habit in history.habits[server]:
            fewer = [each for each in history.habits[server] if each != habit]
            yield replace(history, habits=history.habits | {server: fewer})
    for feature in ("service", "two_workers", "eager_consumer", "late_sidecar"):
        if feature in history.features:
            yield replace(history, features=history.features - {feature})
    if history.sessions > 1:
        yield replace(history, sessions=1)
