"""Which files a row takes: its `from`, `match` and `exclude`."""

import re

from filemover import names
from filemover.config.table import literals
from filemover.config.table.places import LOCAL, Place
from filemover.config.table.rows import Gap
from filemover.config.table.writing import Written, one_or_more

_ALL = "#ALL#"
_IGNORE_EXCLUDE = ("drive", "sheet", "http")


def selection(source: Place, connection: str, neighbours: list[Place]) -> Written:
    """`neighbours` are the sources of all rows that read the same folder."""
    row = source.row
    if source.kind in _IGNORE_EXCLUDE:
        row.drop("Exclude_String", f"it has no effect on a {source.kind} row")
    if source.kind == "sheet":
        row.drop("Source_Dir", "a book has no folders")
    if source.kind == "http":
        return {"from": _web_file(source, connection)}

    written: Written = {"from": folder(source, connection)}
    excluded: list[object] = [f"*{literals.in_glob(_unwanted(source))}*"] * bool(_unwanted(source))
    if source.cell("File").upper() == _ALL:
        for other in neighbours:
            # A catch-all leaves only what another rule takes, and under the same account.
            is_apart = source.kind == "sftp" and other.cell("Userid") != source.cell("Userid")
            if _is_named(other) and (_unwanted(other) or is_apart):
                excluded += [each for each in _patterns(other, neighbours) if each not in excluded]
    elif _is_named(source):
        written["match"] = one_or_more(_patterns(source, neighbours))
    else:
        reason = "no name has a period or a slash before its first period, so it fitted no file"
        missing = "the files to take, such as sales.csv; without match, all are taken"
        written["match"] = row.gap("Source_File", reason, missing)
    return written | ({"exclude": one_or_more(excluded)} if excluded else {})


def folder(place: Place, connection: str) -> str:
    if place.kind == LOCAL and not place.folder:
        return Gap("a local folder")
    return literals.location(connection, place.folder)


def _unwanted(source: Place) -> str:
    return "" if source.kind in _IGNORE_EXCLUDE else source.row["Exclude_String"]


def _is_named(source: Place) -> bool:
    return source.cell("File").upper() != _ALL and bool(re.fullmatch("[^./]+", source.cell("File")))


def _patterns(source: Place, neighbours: list[Place]) -> list[object]:
    name = source.cell("File")
    others = {other.cell("File") for other in neighbours} - {name}
    if name.lower() in map(str.lower, others):
        # Globs ignore letter case, so each of these rows would take the other's files.
        return [{"regex": rf"^{re.escape(name)}(\.|$)"}]
    return [literals.in_glob(name), f"{literals.in_glob(name)}.*"]


def _web_file(source: Place, connection: str) -> str:
    name = source.cell("File")
    for column in ("Source_Dir", "Source_File"):
        if "?" in source.row[column]:
            missing = f"{connection}:PATH of the file, with its query in the connection's url"
            return source.row.gap(column, "a path cannot hold a query", missing)
    if "." in name:
        return literals.location(connection, names.join(source.folder, name))
    if name.upper() == _ALL:
        source.row.drop("Source_File", "a web site's files cannot be listed; give each a rule")
    path = names.join(source.folder, f"{name if _is_named(source) else 'NAME'}.EXT")
    return Gap(f"the file's full name, as in {literals.location(connection, path)}")
