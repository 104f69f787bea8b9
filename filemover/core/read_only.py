"""Declares the records whose fields only `core` may assign."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


class IllegalTransition(RuntimeError):
    """A record was asked for a change that its state does not allow. It is always a bug."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def read_only(cls: type[T]) -> type[T]:
    """Make a dataclass that mypy treats as frozen.

    A really frozen one would be copied at each change, which costs more than moving a small file.
    The modules of the records themselves turn that check off.
    """
    return dataclass(slots=True)(cls)
