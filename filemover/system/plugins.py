"""The lookup of backends and steps by name. Each is imported only when a rule uses it."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

from filemover.errors import suggest

T = TypeVar("T")


@cache
def available(kind: str) -> dict[str, EntryPoint]:
    """Return the entry points of the "backends" or the "steps", by name."""
    return {point.name: point for point in entry_points(group=f"filemover.{kind}")}


def load(kind: str, name: str, base: type[T]) -> type[T]:
    """Import the named subclass of `base`. Raises ValueError."""
    points = available(kind)
    if name not in points:
        raise ValueError(f"'{name}' is not one of the {kind}; {suggest(name, points)}")
    try:
        plugin = points[name].load()
    except ImportError as error:
        raise ValueError(f"'{name}' cannot be loaded ({error}); install what it needs") from None
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise ValueError(f"'{name}' ({points[name].value}) is not a {base.__name__}")
    return plugin
