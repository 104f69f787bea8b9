"""Declares the records whose fields only `core` may assign."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


class IllegalTransition(RuntimeError):
    """A change that the record's state does not allow. It always means a bug."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen_for_mypy(cls: type[T]) -> type[T]:
    """Make a dataclass that mypy treats as frozen.

    A frozen dataclass would be copied at each change, which costs more than moving a small file.
    The modules that define the records turn mypy's check off.
    """
    return dataclass(slots=True)(cls)
