"""The JSON Schema of a rules file, for completion in editors.

An editor sees the types that YAML guesses, so this is as lenient as the loader is about them.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, PlainValidator, WithJsonSchema
from pydantic.fields import FieldInfo

from filemover.backends.base import Connection
from filemover.config.field_types import model_in
from filemover.rules.calendars import CalendarOptions
from filemover.rules.location import Location
from filemover.rules.rule import Rule
from filemover.rules.schedule import Interval
from filemover.rules.settings import Settings
from filemover.steps.base import Step
from filemover.system import plugins
from filemover.text.units import format_exact_duration

Schema = dict[str, Any]
T = TypeVar("T")

_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_REFERENCE: Schema = {"type": "string", "pattern": r"\$\{\w+:.*\}"}
_DIGITS: Schema = {"type": "string", "pattern": r"^[0-9.]+$"}
_SWITCH: Schema = {
    "type": "string",
    "pattern": "^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|[YyNn])$",
}
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


def json_schema() -> Schema:
    rule = _model(Rule)
    # Any key of a rule may come from `defaults`.
    del rule["required"]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "filemover rules",
        "type": "object",
        "properties": {
            "include": _any_of(_TEXT, {"type": "array", "items": _TEXT}),
            "settings": _or_empty(_model(Settings)),
            "connections": _or_empty({"type": "object", "additionalProperties": _connection()}),
            "calendars": _or_empty({"type": "object", "additionalProperties": _ref("calendar")}),
            "defaults": _or_empty(_ref("rule")),
            "rules": {"type": "object", "minProperties": 1, "additionalProperties": _ref("rule")},
        },
        "patternProperties": {"^x-": {"description": "A place for anchors."}},
        "additionalProperties": False,
        "definitions": {"rule": rule, "step": _step(), "calendar": _model(CalendarOptions)},
    }


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _or_empty(schema: Schema) -> Schema:
    return _any_of(schema, {"type": "null"})


def _any_of(*choices: Schema) -> Schema:
    flat = [each for choice in choices for each in choice.get("anyOf", [choice])]
    return {"anyOf": flat} if len(flat) > 1 else flat[0]


def _installed(kind: str, base: type[T]) -> Iterator[tuple[str, type[T]]]:
    for name in sorted(plugins.available(kind)):
        # A plug-in that cannot be loaded cannot be used either, and the loader says why.
        with suppress(ValueError):
            yield name, plugins.load(kind, name, base)


def _connection() -> Schema:
    backends = _installed("backends", Connection)  # type: ignore[type-abstract]
    kinds = {name: _model(kind) for name, kind in backends}
    for options in kinds.values():
        options["properties"]["type"] = {}
    return {
        "type": "object",
        "properties": {"type": {"enum": list(kinds), "description": "The kind of store."}},
        "required": ["type"],
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": options}
            for name, options in kinds.items()
        ],
    }


def _step() -> Schema:
    bare, with_options = [], {}
    for name, kind in _installed("steps", Step):  # type: ignore[type-abstract]
        options = _model(kind)
        forms = [options]
        if kind.shorthand:
            forms.append(_field(kind.model_fields[kind.shorthand]))
        if not options["required"]:
            bare.append({"const": name, "description": options["description"]})
            forms.append({"type": "null"})
        with_options[name] = _any_of(*forms) | {"description": options["description"]}
    one_key = {"minProperties": 1, "maxProperties": 1, "additionalProperties": False}
    return _any_of(*bare, {"type": "object", "properties": with_options, **one_key})


def _model(model: type[BaseModel]) -> Schema:
    fields, docstrings = model.model_fields, dict(_docstrings(model))
    return {
        "type": "object",
        "description": _one_line(inspect.getdoc(model)),
        "properties": {
            field.alias or name: _field(field) | _notes(field, docstrings.get(name))
            for name, field in fields.items()
        },
        "required": [field.alias or name for name, field in fields.items() if field.is_required()],
        "additionalProperties": False,
    }


def _docstrings(model: type[BaseModel]) -> Iterator[tuple[str, str]]:
    """Yield each field's name and docstring, inherited fields first.

    pydantic's `use_attribute_docstrings` would parse every model's source at every start.
    """
    for owner in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        with suppress(OSError, SyntaxError):  # A plug-in may come without its source.
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        yield name, text


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _notes(field: FieldInfo, docstring: str | None) -> Schema:
    notes: Schema = {"description": _one_line(field.description or docstring)}
    default = field.default
    if isinstance(default, str | int) and not _is_parsed(field.metadata):
        notes["default"] = default
    elif isinstance(default, float):
        notes["default"] = format_exact_duration(default)
    elif isinstance(default, str | Interval | Location):
        notes["default"] = str(default)
    return notes


def _field(field: FieldInfo) -> Schema:
    return _type(field.annotation, tuple(field.metadata))


def _is_parsed(metadata: Any) -> bool:
    return any(isinstance(each, PlainValidator) for each in metadata)


def _type(annotation: Any, metadata: tuple[Any, ...] = ()) -> Schema:
    origin, arguments = get_origin(annotation), get_args(annotation)
    for each in metadata:
        if isinstance(each, WithJsonSchema) and each.json_schema:
            return dict(_lenient(each.json_schema))
    if annotation is Step:
        return _ref("step")
    if _is_parsed(metadata):
        return _TEXT
    if origin is Annotated:
        return _type(arguments[0], (*metadata, *arguments[1:]))
    if origin in (Union, UnionType):
        return _any_of(*(_type(each, metadata) for each in arguments if each is not NoneType))
    if origin in (tuple, list):
        item = _type(arguments[0])
        return _any_of(item, {"type": "array", "items": item})
    if origin is None and (model := model_in(annotation)):
        return _any_of(_model(model), *_short_forms(model, metadata))
    if len(arguments) == 2 and origin is not Literal:
        return {"type": "object", "additionalProperties": _type(arguments[1])}
    return _scalar(annotation, metadata)


def _scalar(annotation: Any, metadata: tuple[Any, ...]) -> Schema:
    if get_origin(annotation) is Literal:
        return _any_of({"enum": list(get_args(annotation))}, _REFERENCE)
    if annotation is bool:
        return _any_of({"type": "boolean"}, _SWITCH, _REFERENCE)
    if annotation in (int, float):
        number: Schema = {"type": "integer" if annotation is int else "number"}
        for each in metadata:
            number |= {word: getattr(each, op) for op, word in _BOUNDS.items() if hasattr(each, op)}
        return _any_of(number, _DIGITS, _REFERENCE)
    return _TEXT


def _short_forms(model: type[BaseModel], metadata: tuple[Any, ...]) -> list[Schema]:
    """Return the short forms of a map, such as its one required value in place of the map."""
    validators = model.__pydantic_decorators__.model_validators.values()
    rewritten = any(each.info.mode == "before" for each in validators)
    if not rewritten and not any(isinstance(each, BeforeValidator) for each in metadata):
        return []
    return [_field(each) for each in model.model_fields.values() if each.is_required()] or [_TEXT]


def _lenient(schema: Any) -> Any:
    """Return a copy of `schema` that takes numbers and booleans wherever it takes text."""
    if isinstance(schema, list):
        return list(map(_lenient, schema))
    if not isinstance(schema, dict):
        return schema
    lenient = {key: _lenient(value) for key, value in schema.items()}
    return lenient | _TEXT if schema.get("type") == "string" else lenient
