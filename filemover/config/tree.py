"""Maps and lists of text that remember where each entry was written."""

from collections.abc import Iterable, Iterator
from typing import Any

from filemover.config.problems import Keys, Position


class Map(dict[str, Any]):
    def __init__(self, position: Position) -> None:
        self.position = position
        self.positions: dict[str, Position] = {}

    def put(self, key: str, value: object, position: Position) -> None:
        self[key] = value
        self.positions[key] = position

    def over(self, base: "Map") -> "Map":
        """Return this map, with the entries of `base` that it lacks."""
        merged = Map(self.position)
        for each in (base, self):
            merged.update(each)
            merged.positions.update(each.positions)
        return merged

    def at(self, position: Position) -> "Map":
        """Return a copy whose own problems are reported at `position`."""
        return Map(position).over(self)

    def only(self, keys: Iterable[str]) -> "Map":
        chosen = Map(self.position)
        for key in filter(self.__contains__, keys):
            chosen.put(key, self[key], self.positions[key])
        return chosen

    def without(self, *keys: str) -> "Map":
        return self.only(key for key in self if key not in keys)

    def locate(self, keys: Keys) -> Position:
        """Return the position of the value at `keys`, or else of its nearest parent.

        A key that leads nowhere is passed over, as short forms leave out keys and lists.
        """
        value: Any = self
        position = self.position
        for key in keys:
            in_map = isinstance(value, Map) and key in value
            if in_map or (isinstance(value, Items) and key in range(len(value))):
                value, position = value[key], value.positions[key]
        return position


class Items(list[Any]):
    def __init__(self) -> None:
        self.positions: list[Position] = []

    def put(self, value: object, position: Position) -> None:
        self.append(value)
        self.positions.append(position)


def leaves(
    value: object, position: Position, keys: Keys = ()
) -> Iterator[tuple[Keys, Position, Any]]:
    """Yield each piece of text in `value`, and None for each missing value."""
    if isinstance(value, Map):
        for key, entry in value.items():
            yield from leaves(entry, value.positions[key], (*keys, key))
    elif isinstance(value, Items):
        for index, entry in enumerate(value):
            yield from leaves(entry, value.positions[index], (*keys, index))
    else:
        yield keys, position, value
