"""Reads `include`: finds the files that it names, and adds their connections and rules."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from filemover.config.document import read_document
from filemover.config.problems import Position, Problems, RulesError
from filemover.config.rules import written_rules
from filemover.config.sections import INCLUDED_SECTIONS, read_sections
from filemover.config.tree import Items, Map
from filemover.errors import from_os_error
from filemover.rules.include import Include

MAX_FILES = 5000
"""The most files that one glob may match."""

_EXAMPLE = 'write it like include: "partners/*.yaml"'


def read_includes(document: object, folder: Path, problems: Problems) -> dict[Include, Position]:
    """Return the entries under the main file's `include`, with where each is written."""
    if not isinstance(document, Map) or "include" not in document:
        return {}
    value = document["include"]
    entries = [(value, document.positions["include"])]
    if isinstance(value, Items):
        entries = list(zip(value, value.positions, strict=True))
    includes = {}
    for text, position in entries:
        if isinstance(text, str) and text.strip():
            includes[Include.parse(text, folder)] = position
        else:
            problems.add(position, "expected a file's name or a glob", _EXAMPLE)
    return includes


def includes_of(path: Path) -> list[Include]:
    """Return what a main file includes, whatever errors it has further on."""
    problems = Problems(path)
    with suppress(RulesError):
        return list(read_includes(read_document(path, problems), path.parent, problems))
    return []


def find_files(includes: dict[Include, Position], main: Path, problems: Problems) -> list[Path]:
    """Return each included file once. The main file is not among them, even if a glob fits it."""
    files = {os.path.realpath(main): main}
    for include, position in includes.items():
        for path in _checked_files(include, position, problems):
            files.setdefault(os.path.realpath(path), path)
    return list(files.values())[1:]


def _checked_files(include: Include, position: Position, problems: Problems) -> Iterator[Path]:
    path = include.folder / include.pattern
    try:
        # A glob finds nothing in a folder that is missing or closed, and so would drop its rules.
        os.scandir(include.folder).close() if include.is_glob else path.stat()
    except OSError as error:
        failure = from_os_error(error, f"read {error.filename}")
        remedy = failure.remedy or "relative paths start at the main rules file's folder"
        problems.add(position, failure.cause, remedy)
        return
    files = sorted(islice(include.files(), MAX_FILES + 1))
    if path.is_dir():
        problems.add(position, f"{path} is a folder", _EXAMPLE)
    elif len(files) > MAX_FILES:
        problems.add(position, f"this matches over {MAX_FILES:,} files", "make it narrower")
    elif not files:
        problems.warn(position, f"no file matches {path}", "correct it, unless they are to come")
    else:
        yield from files


def add_files(files: Iterable[Path], sections: dict[str, Map], problems: Problems) -> None:
    """Add the files' connections and rules to the main file's `sections`."""
    for path in files:
        document = read_document(path, problems, included=True)
        own = read_sections(document, Position(1, file=path), INCLUDED_SECTIONS, problems)
        # A file's own defaults hold for its rules alone, and go before the main file's.
        own["rules"].update(written_rules(own["rules"], own["defaults"], problems))
        for kind in ("connection", "rule"):
            _add_entries(kind, own[f"{kind}s"], sections[f"{kind}s"], problems)


def _add_entries(kind: str, entries: Map, section: Map, problems: Problems) -> None:
    for name, position in entries.positions.items():
        if first := section.positions.get(name):
            cause = f"a {kind} of this name is also in {first.file or problems.file}:{first.line}"
            problems.add(position, cause, "rename or remove one of them")
        else:
            section.put(name, entries[name], position)
