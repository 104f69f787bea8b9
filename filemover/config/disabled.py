"""Disabled rules, and connections that no enabled rule uses. Their secrets and keys may be gone."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from filemover.config.problems import Problems
from filemover.config.tree import Map, leaves
from filemover.options import Scope, as_switch

T = TypeVar("T")

_HOLD_LOCATIONS = ("from", "to", "archive", "quarantine")


def is_disabled(rule: Map) -> bool:
    return as_switch(rule.get("enabled")) is False


def connections_in_use(rules: Iterable[Map]) -> set[str]:
    """It goes by the text, since the rules cannot be validated before their connections."""
    return {
        text.partition(":")[0]
        for rule in rules
        if not is_disabled(rule)
        for _, _, text in leaves(rule.only(_HOLD_LOCATIONS), rule.place)
        if text and ":" in text
    }


def read_dormant(read: Callable[[Scope, Problems], T], scope: Scope, problems: Problems) -> T:
    """With its secrets if they are there, since `retry` and `resend` may still use it."""
    trial = Problems(problems.file)
    whole = read(scope, trial)
    if not trial:
        return whole
    problems.excused += trial.error().problems
    return read(replace(scope, needs_secrets=False), problems)
