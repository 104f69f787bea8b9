"""Finds folders that are spelled differently, but are one folder to a store that ignores case.

Rules are compared by their folders' names. A rule that did not see another in its folder could
remove a file before the other has it.
"""

from collections.abc import Iterator

from filemover.config.folders import Layout
from filemover.config.problems import Keys
from filemover.rules.rulebook import Rulebook


def mixed_spellings(rulebook: Rulebook, layout: Layout) -> Iterator[tuple[str, Keys, str]]:
    """Yield the rule, keys and message for each folder that differs from an earlier one in case."""
    spellings: dict[tuple[str, str], str] = {}
    for name, rule in rulebook.rules.items():
        targets = ((each.keys, each.location, each.folder) for each in layout.targets[name])
        for keys, location, folder in ((("from",), rule.source, layout.sources[name]), *targets):
            if not rulebook.connections[location.connection].traits.ignores_case:
                continue
            parts = folder.root.split("/")
            for path in ("/".join(parts[: n + 1]) for n in range(len(parts))):
                earlier = spellings.setdefault((folder.address, path.lower()), path)
                if earlier != path:
                    cause = f"'{path}' and '{earlier}' are one folder on '{location.connection}'"
                    yield name, keys, f"{cause}; write it the same way everywhere"
                    break
