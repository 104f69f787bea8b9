"""Which files a row takes: its `from`, `match` and `exclude`."""

import re
from collections import defaultdict
from itertools import chain

from filemover.config.table import literals
from filemover.config.table.rows import Gap
from filemover.config.table.sides import LOCAL, RowSide
from filemover.config.table.writing import Written, one_or_more
from filemover.rules.folder_mistakes import mistake_in_separators
from filemover.text import names

_ALL = "#ALL#"
_IGNORE_EXCLUDE = ("drive", "sheet", "http")


Named = dict[str, list[RowSide]]
"""The sources that name a file in one folder, by that name in lower case."""


def named_by_folder(sources: list[RowSide]) -> dict[tuple[str, ...], Named]:
    folders: dict[tuple[str, ...], Named] = defaultdict(lambda: defaultdict(list))
    for source in filter(_is_named, sources):
        folders[source.identity][source.cell("File").lower()].append(source)
    return folders


def selection(source: RowSide, connection: str, named: Named) -> Written:
    row = source.row
    if source.kind in _IGNORE_EXCLUDE:
        row.drop("Exclude_String", f"it has no effect on a {source.kind} row")
    if source.kind == "sheet":
        row.drop("Source_Dir", "a book has no folders")
    if source.kind == "http":
        return {"from": _web_file(source, connection)}

    _note_wildcards(source)
    written: Written = {"from": _source_folder(source, connection)}
    excluded: list[object] = [f"*{literals.in_glob(_excluded(source))}*"] * bool(_excluded(source))
    if source.cell("File").upper() == _ALL:
        for other in chain.from_iterable(named.values()):
            # A catch-all leaves only what another rule takes, and under the same account.
            user_differs = source.kind == "sftp" and other.cell("Userid") != source.cell("Userid")
            if _excluded(other) or user_differs:
                excluded += [each for each in _patterns(other, named) if each not in excluded]
    elif _is_named(source):
        written["match"] = one_or_more(_patterns(source, named))
    else:
        reason = "no name has a period or a slash before its first period, so it fitted no file"
        missing = "the files to take, such as sales.csv; without match, all are taken"
        written["match"] = row.gap("Source_File", reason, missing)
    return written | ({"exclude": one_or_more(excluded)} if excluded else {})


def folder(side: RowSide, connection: str) -> str:
    if side.kind == LOCAL and not side.folder:
        return Gap("a local folder")
    if mistake := side.folder_mistake:
        return side.row.gap(side.column("Dir"), mistake, "a folder, or connection:folder")
    return literals.location(connection, side.folder)


def _source_folder(source: RowSide, connection: str) -> str:
    if "*" not in source.folder or source.folder_mistake:
        return folder(source, connection)
    reason = "a rule reads one folder, so it cannot hold *"
    top = literals.location(connection, names.split(source.folder.partition("*")[0])[0])
    missing = (
        f"one folder, such as {top or '.'}; choose its files with match, "
        "and for subfolders add recursive: true"
    )
    return source.row.gap("Source_Dir", reason, missing)


def _note_wildcards(source: RowSide) -> None:
    name = source.cell("File") if _is_named(source) else ""
    for column, text in (("Source_File", name), ("Exclude_String", _excluded(source))):
        if re.search(r"[*?]", text):
            remedy = "to make them wildcards, take away the [ ] around them"
            source.row.note(column, f"* and ? are plain text in the table; {remedy}")


def _excluded(source: RowSide) -> str:
    return "" if source.kind in _IGNORE_EXCLUDE else source.row["Exclude_String"]


def _is_named(source: RowSide) -> bool:
    return source.cell("File").upper() != _ALL and bool(re.fullmatch("[^./]+", source.cell("File")))


def _patterns(source: RowSide, named: Named) -> list[object]:
    name = source.cell("File")
    if any(other.cell("File") != name for other in named[name.lower()]):
        # Globs ignore letter case, so each of these rows would take the other's files.
        return [{"regex": rf"^{re.escape(name)}(\.|$)"}]
    return [literals.in_glob(name), f"{literals.in_glob(name)}.*"]


def _web_file(source: RowSide, connection: str) -> str:
    name = source.cell("File")
    for column in ("Source_Dir", "Source_File"):
        if "?" in source.row[column]:
            missing = f"{connection}:PATH of the file, with its query in the connection's url"
            return source.row.gap(column, "a path cannot hold a query", missing)
        if "*" in source.row[column]:
            missing = f"{connection}:PATH of one file; give each file a rule"
            return source.row.gap(column, "a web site's files cannot be listed for a *", missing)
    if mistake := mistake_in_separators(names.join(source.folder, name)):
        return source.row.gap("Source_Dir", mistake, f"{connection}:PATH of the file")
    if "." in name:
        return literals.location(connection, names.join(source.folder, name))
    if name.upper() == _ALL:
        source.row.drop("Source_File", "a web site's files cannot be listed; give each a rule")
    path = names.join(source.folder, f"{name if _is_named(source) else 'NAME'}.EXT")
    return Gap(f"the file's full name, as in {literals.location(connection, path)}")
