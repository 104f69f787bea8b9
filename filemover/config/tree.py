"""Maps and lists of text that remember where each entry was written."""

from collections.abc import Iterable, Iterator
from typing import Any

from filemover.config.problems import Keys, Place


class Map(dict[str, Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: object, place: Place) -> None:
        self[key] = value
        self.places[key] = place

    def over(self, base: "Map") -> "Map":
        """This map, with the entries of `base` that it lacks."""
        merged = Map(self.place)
        for each in (base, self):
            merged.update(each)
            merged.places.update(each.places)
        return merged

    def at(self, place: Place) -> "Map":
        """A copy whose own problems are reported at `place`."""
        return Map(place).over(self)

    def only(self, keys: Iterable[str]) -> "Map":
        chosen = Map(self.place)
        for key in filter(self.__contains__, keys):
            chosen.put(key, self[key], self.places[key])
        return chosen

    def without(self, *keys: str) -> "Map":
        return self.only(key for key in self if key not in keys)

    def locate(self, keys: Keys) -> Place:
        """Where the value at `keys` is written, or else the nearest one that holds it.

        A key that leads nowhere is passed over, as short forms leave out keys and lists.
        """
        value: Any = self
        place = self.place
        for key in keys:
            in_map = isinstance(value, Map) and key in value
            if in_map or (isinstance(value, Items) and key in range(len(value))):
                value, place = value[key], value.places[key]
        return place


class Items(list[Any]):
    def __init__(self) -> None:
        self.places: list[Place] = []

    def put(self, value: object, place: Place) -> None:
        self.append(value)
        self.places.append(place)


def leaves(value: object, place: Place, keys: Keys = ()) -> Iterator[tuple[Keys, Place, Any]]:
    """Each piece of text in `value`, and each None that stands for a missing one."""
    if isinstance(value, Map):
        for key, entry in value.items():
            yield from leaves(entry, value.places[key], (*keys, key))
    elif isinstance(value, Items):
        for index, entry in enumerate(value):
            yield from leaves(entry, value.places[index], (*keys, index))
    else:
        yield keys, place, value
