"""One rule's route, next runs and text. Nothing in them is secret."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import yaml
from pydantic.alias_generators import to_snake

from filemover.app.arguments import without_host
from filemover.app.view import View
from filemover.config.field_types import holds_secret, model_in, type_at
from filemover.config.problems import Keys
from filemover.rules.rule import Rule
from filemover.steps.base import Step
from filemover.steps.command import Command
from filemover.system.secrets import mask

_HIDDEN = "***"
_REFERENCE = re.compile(r"\$\{(env|file|secret):[^{}]*\}")
# A URL may start with a reference, and go on with its token.
_REST_OF_URL = re.compile(r"(://|(?<=\})(?!@)).+", re.DOTALL)
_NEXT_RUNS = 5


@dataclass
class Route:
    to: str
    steps: list[str]


@dataclass
class RuleDetails:
    rule: str
    text: str
    """The rule as YAML, with the defaults that it takes, and without comments."""
    source: str
    match: str | None
    steps: list[str]
    destinations: list[Route]
    archive: str | None
    quarantine: str | None
    removes_source: bool
    window: str | None
    next_runs: list[str]


def describe_rule(view: View, name: str) -> RuleDetails:
    rule, timing = view.rule(name), view.timing(name)
    assert view.rulebook
    written = _without_secrets(view.rulebook.written[without_host(name)], ())
    text = yaml.safe_dump({without_host(name): written}, sort_keys=False, allow_unicode=True)
    runs = islice(timing.runs(time.time()), _NEXT_RUNS if rule.enabled else 0)
    return RuleDetails(
        rule=name,
        text=mask(text),
        source=str(rule.source),
        match=_text(rule.match),
        steps=_names(rule.steps),
        destinations=[Route(str(each.path), _names(each.steps)) for each in rule.to],
        archive=_text(rule.archive_location),
        quarantine=_text(rule.quarantine),
        removes_source=rule.removes_source,
        window=_text(timing.window),
        next_runs=list(filter(None, map(view.iso_time, runs))),
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _names(steps: Iterable[Step]) -> list[str]:
    return [to_snake(type(step).__name__) for step in steps]


def _without_secrets(value: object, keys: Keys) -> object:
    if isinstance(value, dict):
        return {key: _without_secrets(each, (*keys, key)) for key, each in value.items()}
    if _is_command(keys):
        # Nothing says which of a command's arguments is a password.
        program, *arguments = value if isinstance(value, list) else str(value).split()
        return f"{program} {_HIDDEN}" if arguments else program
    if isinstance(value, list):
        return [_without_secrets(each, (*keys, index)) for index, each in enumerate(value)]
    if not isinstance(value, str) or _REFERENCE.fullmatch(value):
        return value
    if keys[0] == "notify":
        return _REST_OF_URL.sub(rf"\1{_HIDDEN}", value)
    # A variable may be one of a command's arguments.
    return _HIDDEN if keys[0] == "vars" or _is_secret(keys) else value


def _is_command(keys: Keys) -> bool:
    model = model_in(type_at(Rule, keys[:-1] if keys[-1] == "run" else keys))
    return model is not None and issubclass(model, Command)


def _is_secret(keys: Keys) -> bool:
    annotation = type_at(Rule, keys)
    if shorthand := getattr(model_in(annotation), "shorthand", None):
        annotation = type_at(Rule, (*keys, shorthand))
    return holds_secret(annotation)
