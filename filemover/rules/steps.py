"""The `steps` list: each entry is a bare name or a one-key map."""

from typing import Annotated

from pydantic import PlainValidator, ValidationError, ValidationInfo

from filemover.options import OneOrMore
from filemover.steps.base import Step
from filemover.system import plugins


def _step(value: object, info: ValidationInfo) -> Step:
    written = {value: None} if isinstance(value, str) else value
    if not isinstance(written, dict) or len(written) != 1:
        raise ValueError(
            "this is not one step; write a name, or a name with its options indented below it"
        )
    ((name, options),) = written.items()
    kind = plugins.load("steps", name, Step)  # type: ignore[type-abstract]
    if options is not None and not isinstance(options, dict):
        if not kind.shorthand:
            keys = (field.alias or key for key, field in kind.model_fields.items())
            raise ValueError(f"'{name}' takes a map of options; use: {', '.join(keys)}")
        options = {kind.shorthand: options}
    try:
        return kind.model_validate(options or {}, context=info.context)
    except ValidationError as error:
        # The step's name is part of the path to the wrong value.
        located = [{**each, "loc": (name, *each["loc"])} for each in error.errors()]
        raise ValidationError.from_exception_data(error.title, located) from None  # type: ignore[arg-type]


Steps = OneOrMore[Annotated[Step, PlainValidator(_step)]]
