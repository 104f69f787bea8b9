"""Reads disabled rules and unused connections, whose secrets and keys may be gone."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from filemover.config.problems import Problems
from filemover.config.tree import Map, leaves
from filemover.options import Scope, as_switch

T = TypeVar("T")

_LOCATION_KEYS = ("from", "to", "archive", "quarantine")


def is_disabled(rule: Map) -> bool:
    return as_switch(rule.get("enabled")) is False


def connections_in_use(rules: Iterable[Map]) -> set[str]:
    """Find the connections that enabled rules name, in the text, which is not yet validated."""
    return {
        text.partition(":")[0]
        for rule in rules
        if not is_disabled(rule)
        for _, _, text in leaves(rule.only(_LOCATION_KEYS), rule.position)
        if text and ":" in text
    }


def read_unused(read: Callable[[Scope, Problems], T], scope: Scope, problems: Problems) -> T:
    """Call `read` with secrets, which `retry` and `resend` may need, or else without them."""
    trial = Problems(problems.file)
    whole = read(scope, trial)
    if not trial:
        return whole
    problems.tolerated += trial.error().problems
    return read(replace(scope, needs_secrets=False), problems)
