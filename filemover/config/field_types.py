"""Reads from the models' annotations which keys a map may have, and their types."""

from functools import cache
from typing import get_args

from pydantic import BaseModel

from filemover.config.problems import Keys
from filemover.steps.base import Step
from filemover.system import plugins
from filemover.system.secrets import Secret


@cache
def keys_of(model: type[BaseModel]) -> dict[str, object]:
    """Return the model's keys as a rules file spells them, with their types."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def model_in(annotation: object) -> type[BaseModel] | None:
    """Return the model in a type such as `tuple[Destination, ...] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


def holds_secret(annotation: object) -> bool:
    if isinstance(annotation, type) and issubclass(annotation, Secret):
        return True
    return any(map(holds_secret, get_args(annotation)))


def type_at(model: type[BaseModel], keys: Keys) -> object:
    """Return the type of the field that `keys` lead to, or None if there is no such field."""
    annotation: object = model
    for key in keys:
        inner = model_in(annotation)
        if inner is None or isinstance(key, int):
            continue
        step = plugins.available("steps").get(key) if inner is Step else None
        annotation = step.load() if step else keys_of(inner).get(key)
    return annotation
