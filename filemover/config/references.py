"""Fills in `${…}` at load, except in secrets, which are read each time they are used."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from filemover.config.problems import Keys, Place, Problems
from filemover.config.shapes import holds_secret, type_at
from filemover.config.tree import Items, Map
from filemover.errors import MoverError
from filemover.system.secrets import Vault, has_reference, is_shell_variable


@dataclass
class Expansion:
    """Fills in the references in the map for one model."""

    model: type[BaseModel]
    vault: Vault
    problems: Problems
    may_read_files: bool = True
    """If not, a reference that needs a file or cannot be resolved is no problem."""
    references: dict[str, str] = field(default_factory=dict)
    """Each value that was filled in, with what was written for it."""
    unresolved: set[str] = field(default_factory=set)
    """The keys below which a reference is left."""

    def apply(self, written: Map, *keys: str) -> Map:
        """`written`, filled in below `keys`."""
        filled: Map = self._fill(written.only(keys), written.place, ())
        return filled.over(written)

    def _fill(self, value: object, place: Place, keys: Keys) -> Any:
        if isinstance(value, Map):
            entries = Map(value.place)
            for key, place in value.places.items():
                entries.put(key, self._fill(value[key], place, (*keys, key)), place)
            return entries
        if isinstance(value, Items):
            items = Items()
            for index, place in enumerate(value.places):
                items.put(self._fill(value[index], place, (*keys, index)), place)
            return items
        if isinstance(value, str) and (has_reference(value) or is_shell_variable(value)):
            annotation = type_at(self.model, keys)
            if annotation and not holds_secret(annotation):
                return self._expand(value, place, str(keys[0]))
        return value

    def _expand(self, text: str, place: Place, key: str) -> str:
        try:
            if self.may_read_files or not ("${file:" in text or "${secret:" in text):
                value = self.vault.expand(text)
                if value:
                    self.references[value] = text
                    return value
                if self.may_read_files:
                    self.problems.explain(place, f"{text} is empty", "give it a value")
        except MoverError as error:
            if self.may_read_files:
                self.problems.explain(place, error.cause, error.remedy)
        self.unresolved.add(key)
        return text
