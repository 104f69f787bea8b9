"""Fills in `${…}` at load, except in secrets, which are read each time they are used."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from filemover.config.field_types import holds_secret, type_at
from filemover.config.problems import Keys, Position, Problems
from filemover.config.tree import Items, Map
from filemover.errors import MoverError
from filemover.system.secrets import (
    Vault,
    has_reference,
    hide_if_path_is_filled_in,
    is_shell_variable,
)


@dataclass
class Expansion:
    """Fills in the references in the map for one model."""

    model: type[BaseModel]
    vault: Vault
    problems: Problems
    may_read_files: bool = True
    """If False, a reference that needs a file or cannot be resolved is left unreported."""
    references: dict[str, str] = field(default_factory=dict)
    """Each value that was filled in, with what was written for it."""
    unresolved: set[str] = field(default_factory=set)
    """The keys below which a reference is left."""

    def apply(self, written: Map, *keys: str) -> Map:
        """Return `written`, with the references below `keys` filled in."""
        filled: Map = self._fill(written.only(keys), written.position, ())
        return filled.over(written)

    def _fill(self, value: object, position: Position, keys: Keys) -> Any:
        if isinstance(value, Map):
            entries = Map(value.position)
            for key, position in value.positions.items():
                entries.put(key, self._fill(value[key], position, (*keys, key)), position)
            return entries
        if isinstance(value, Items):
            items = Items()
            for index, position in enumerate(value.positions):
                items.put(self._fill(value[index], position, (*keys, index)), position)
            return items
        if isinstance(value, str) and (has_reference(value) or is_shell_variable(value)):
            annotation = type_at(self.model, keys)
            if annotation and not holds_secret(annotation):
                return self._expand(value, position, str(keys[0]))
        return value

    def _expand(self, text: str, position: Position, key: str) -> str:
        try:
            if self.may_read_files or not ("${file:" in text or "${secret:" in text):
                value = self.vault.expand(text)
                if key == "url":
                    hide_if_path_is_filled_in(value, text)
                if value:
                    self.references[value] = text
                    return value
                if self.may_read_files:
                    self.problems.explain(position, f"{text} is empty", "give it a value")
        except MoverError as error:
            if self.may_read_files:
                self.problems.explain(position, error.cause, error.remedy)
        self.unresolved.add(key)
        return text
