"""Lists many folders with one query, after one more for each level of their paths.

Every call starts again from the top, so no folder is taken for present on an earlier call's word.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from filemover.backends.drive import recent
from filemover.backends.drive.node import Node
from filemover.backends.drive.tree import Tree, quoted
from filemover.backends.google.naming import has_substitutes
from filemover.errors import TryLater
from filemover.text import names

_MOST_HELD = 10_000

_Folders = Mapping[str, Sequence[Node]]
"""The folders at each path, where there can be several of one name."""


def children(tree: Tree, paths: Sequence[str]) -> dict[str, list[Node]]:
    """Return what each folder holds. One that is missing, or needs special care, is left out."""
    tree.check_top()
    folders = _locate(tree, {it for it in paths if it and not has_substitutes(it)})
    if not folders:
        return {}
    # Drive is reported to answer some queries for several parents with nothing at all. So this
    # one also asks for one of the folders itself, and counts only if that is in the answer.
    witness = next(iter(folders.values()))[0]
    itself = f"({quoted(witness.parent)} in parents and name = {quoted(witness.name)})"
    nodes = _search(tree, f"({_in_any(folders)} or {itself})")
    if not any(node.id == witness.id for node in nodes):
        return {}
    return _by_path(folders, nodes)


def _locate(tree: Tree, paths: set[str]) -> _Folders:
    """Return those of the folders that exist and that a search alone lists in full."""
    located: dict[str, Sequence[Node]] = {}
    level: _Folders = {"": [tree.top]}
    while level := {path: nodes for path, nodes in level.items() if all(map(_is_plain, nodes))}:
        located |= {path: level[path] for path in sorted(paths & level.keys())}
        level = _next_level(tree, level, paths)
    return located


def _is_plain(folder: Node) -> bool:
    return folder.can_be_listed and not recent.unlisted(folder.id, None)


def _next_level(tree: Tree, level: _Folders, paths: set[str]) -> _Folders:
    """Return the subfolders of `level` that lie on the way to `paths`."""
    wanted = {
        names.join(parent, rest.partition("/")[0])
        for parent in level
        for path in paths
        if (rest := names.below(parent, path))
    }
    if not wanted:
        return {}
    parents, own_names = map(set, zip(*map(names.split, wanted), strict=True))
    level = {path: nodes for path, nodes in level.items() if path in parents}
    named = " or ".join(f"name = {quoted(name)}" for name in sorted(own_names))
    found: dict[str, list[Node]] = {}
    for parent, nodes in _by_path(
        level, _search(tree, f"({_in_any(level)}) and ({named})")
    ).items():
        for node in nodes:
            if node.is_folder and (path := names.join(parent, node.name)) in wanted:
                found.setdefault(path, []).append(node)
    return found


def _in_any(folders: _Folders) -> str:
    return " or ".join(f"{quoted(it.id)} in parents" for nodes in folders.values() for it in nodes)


def _search(tree: Tree, query: str) -> list[Node]:
    nodes = list(islice(tree.search(f"{query} and trashed = false", tree.top), _MOST_HELD + 1))
    if len(nodes) > _MOST_HELD:
        raise TryLater("the folders hold too much to be listed together")
    return nodes


def _by_path(folders: _Folders, nodes: Iterable[Node]) -> dict[str, list[Node]]:
    """Sort the nodes by the path of their parent, and drop those that lie elsewhere."""
    paths = {folder.id: path for path, twins in folders.items() for folder in twins}
    found: dict[str, list[Node]] = {path: [] for path in folders}
    for node in nodes:
        if node.parent in paths:
            found[paths[node.parent]].append(node)
    return found
