"""Validates a map against a model, and puts pydantic's errors into plain words."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from filemover.config.field_types import keys_of, model_in, type_at
from filemover.config.problems import Problems
from filemover.config.tree import Items, Map
from filemover.errors import suggest
from filemover.options import Scope
from filemover.rules.destination import Destination, Retention
from filemover.rules.rule import Rule
from filemover.system import plugins

M = TypeVar("M", bound=BaseModel)

EXPECTED_MAP = "expected a map; write 'key: value' lines, indented below it"
_WORDING = {
    "bool": "this is neither true nor false; write one of them",
    "int": "this is not a whole number; write one in digits",
    "float": "this is not a number; write one like 1.5",
    "string_type": "expected one value; if it is text with braces or brackets, put this in quotes",
    "string_too_short": "this is empty or too short; give a value",
    "string_pattern_mismatch": "this does not have the right form; it must fit {pattern}",
    "too_short": "this has too few entries; give at least {min_length}",
    "too_long": "this has too many entries; give at most {max_length}",
    "greater_than_equal": "this is too small; write {ge} or more",
    "greater_than": "this is too small; write more than {gt}",
    "less_than_equal": "this is too large; write {le} or less",
    "less_than": "this is too large; write less than {lt}",
    "dict": EXPECTED_MAP,
    "model": EXPECTED_MAP,
    "value_error": "{error}",
}
_OTHER_WORDS = {
    "from": ("source", "src", "input"),
    "to": ("destination", "destinations", "dest", "dst", "target", "output"),
    "match": ("pattern", "include", "filter", "glob"),
    "schedule": ("cron", "interval", "every"),
}


def validate(
    model: type[M],
    written: Map,
    scope: Scope,
    problems: Problems,
    *,
    rule: str = "",
    references: Mapping[str, str] = {},
) -> M | None:
    """Return the model, or None after an error. Messages hide the values in `references`."""
    try:
        return model.model_validate(written, context=scope)
    except ValidationError as error:
        failures = error.errors(include_url=False)
    # A misspelt key is one mistake, not also a missing key.
    unknown = [_describe(model, each) for each in failures if each["type"] == "extra_forbidden"]
    for failure in failures:
        keys = failure["loc"]
        if failure["type"] == "missing" and any(f"mean '{keys[-1]}'" in each for each in unknown):
            continue
        if isinstance(failure["input"], Items) and None in failure["input"]:
            # The entry without a value is reported at its own line.
            continue
        if failure["type"] == "too_short" and any(keys == each["loc"][:-1] for each in failures):
            # Entries that failed are not counted, and each has its own message.
            continue
        message = _describe(model, failure)
        if failure["type"] == "extra_forbidden" and keys[-1] in scope.connections:
            message = f"'{keys[-1]}:' is read as a key; leave out the space, or put this in quotes"
        for value, reference in references.items():
            message = reference.join(re.split(rf"(?<!\w){re.escape(value)}(?!\w)", message))
        problems.add(written.locate(keys), message, rule=rule)
    return None


def _describe(model: type[BaseModel], failure: Mapping[str, Any]) -> str:
    kind, keys, details = failure["type"], failure["loc"], failure.get("ctx", {})
    if kind == "missing":
        return f"'{keys[-1]}' is missing; add it"
    if kind == "extra_forbidden":
        if model is Rule and len(keys) == 1 and (advice := _advice_for_rule_key(keys[0])):
            return f"unknown key '{keys[0]}'; {advice}"
        parent = model_in(type_at(model, keys[:-1]))
        return unknown_key(keys[-1], list(keys_of(parent)) if parent else [])
    if model is Rule and keys == ("from",) and isinstance(failure["input"], Items):
        return "a rule has one source; write a rule for each, and share the rest in defaults"
    if kind == "model_type" and (inner := model_in(type_at(model, keys))):
        return f"{EXPECTED_MAP}, with keys from: {', '.join(keys_of(inner))}"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", details["expected"])
        if not isinstance(failure["input"], str):
            return f"expected one value; use one of: {', '.join(choices)}"
        return f"'{failure['input']}' is not a choice here; {suggest(failure['input'], choices)}"
    wording = _WORDING.get(kind) or _WORDING.get(kind.partition("_")[0])
    return wording.format_map(details) if wording else str(failure["msg"])


def unknown_key(key: str, known: list[str]) -> str:
    return f"unknown key '{key}'; {suggest(key, known)}"


def _advice_for_rule_key(key: str) -> str | None:
    """Return advice for another tool's word, or for a key that is at the wrong level."""
    for ours, others in _OTHER_WORDS.items():
        if key.lower() in others:
            return f"did you mean '{ours}'?"
    if key.lower() in ("delete", "move", "remove"):
        return "to delete each source file after its delivery, write remove_source: true"
    if key in plugins.available("steps"):
        return "it is a step, so list it under steps"
    if key in keys_of(Retention):
        return "it belongs under archive, or beside a destination's path"
    if key in keys_of(Destination) and key != "path":
        return f"it belongs to a destination, as in to: {{path: FOLDER, {key}: …}}"
    return None
