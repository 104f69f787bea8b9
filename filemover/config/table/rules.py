"""The `rules` section: one rule for each row."""

import re
import unicodedata
from itertools import chain, count
from pathlib import Path

from pydantic import ValidationError

from filemover.config.loader import NAME
from filemover.config.table import literals
from filemover.config.table.connections import Connections
from filemover.config.table.rows import NO, PASSWORDS, Row
from filemover.config.table.selection import folder, named_by_folder, selection
from filemover.config.table.sides import READ_ONLY, RowSide, read_side
from filemover.config.table.steps import steps
from filemover.config.table.writing import ImportedRule, Written, one_or_more
from filemover.options import Scope
from filemover.steps.command import Command
from filemover.system.secrets import Vault

# A shorter password, such as "test", turns up in other text by chance.
_MIN_PASSWORD_LENGTH = 6
_ADDRESS = r"[\w.+'%=&-]+@[\w.-]*\w"
_RECIPIENT = re.compile(rf"""(?:"[^"]*"\s*|[^<>@;,]*)<({_ADDRESS})>|({_ADDRESS})""")


def translate(rows: list[Row], connections: Connections) -> list[ImportedRule]:
    rule_names = _rule_names(rows)
    groups = _group_names(rows, set(rule_names))
    sources = [read_side(row, "Source") for row in rows]
    named = named_by_folder(sources)

    rules = []
    for name, group, row, source in zip(rule_names, groups, rows, sources, strict=True):
        written = {
            "description": _description(row),
            "group": group,
            **_schedule(row),
            **selection(source, connections.name_for(source), named[source.identity]),
            "before": _command(row, "Pre_Exit_Call"),
            "steps": steps(row),
            "to": _destination(source, connections),
            "after": _command(row, "Post_Exit_Call"),
            **_source_handling(source),
            "notify": _notify(row),
        }
        if any(literals.DOLLAR in str(written[key]) for key in ("from", "to")):
            written["vars"] = {"dollar": "$"}
        filled = {key: value for key, value in written.items() if value or value is False}
        rules.append(ImportedRule(name, row.number, filled))
    return rules


def _as_name(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    return text if NAME.fullmatch(text) else re.sub(r"[^\w.-]+", "_", text).strip("_.-")[:90]


def _rule_names(rows: list[Row]) -> list[str]:
    first_rows: dict[str, int] = {}
    names = [_as_name(row["Rule_Name"]) for row in rows]
    for row, name in zip(rows, names, strict=True):
        if not name:
            row.error("Rule_Name", "this rule has no name; give it one, or remove the row")
        elif first_rows.setdefault(name, row.number) != row.number:
            row.error("Rule_Name", f"row {first_rows[name]} has this name too; rename one of them")
        elif name != unicodedata.normalize("NFC", row["Rule_Name"]):
            row.note("Rule_Name", f"now {name}, as a name has only letters, digits, _, - and .")
    return names


def _group_names(rows: list[Row], rule_names: set[str]) -> list[str]:
    """Return each row's group name. Groups stay distinct, and never get a rule's name."""
    given = [unicodedata.normalize("NFC", row["Grouping_Name"]) for row in rows]
    groups = {each: each for each in given if NAME.fullmatch(each) and each not in rule_names}
    for row, group in zip(rows, given, strict=True):
        if group and group not in groups:
            name = _as_name(group) or "group"
            choices = chain([name, f"{name}_group"], (f"{name}_{each}" for each in count(2)))
            taken = rule_names.union(groups.values())
            groups[group] = next(each for each in choices if each not in taken)
        if group and groups[group] != group:
            is_taken = group in rule_names
            reason = "a rule has its name" if is_taken else "a name cannot hold that text"
            row.note("Grouping_Name", f"now {groups[group]}, as {reason}")
    return [groups.get(group, "") for group in given]


def _passwords_in(row: Row, column: str) -> list[str]:
    passwords = (row[each] for each in PASSWORDS if len(row[each]) >= _MIN_PASSWORD_LENGTH)
    return sorted((each for each in passwords if each in row[column]), key=len, reverse=True)


def _description(row: Row) -> str:
    text = row["Description"]
    if passwords := _passwords_in(row, "Description"):
        row.note("Description", "the password in it was replaced by ***")
    for password in passwords:
        text = text.replace(password, "***")
    return re.sub(r"\r\n?", "\n", text).replace("\0", "")


def _schedule(row: Row) -> Written:
    in_service, on_demand = row.flag("Service_Flag"), row.flag("Batch_Flag")
    if in_service:
        return {} if on_demand else {"on_demand": False}
    return {"schedule": "manual"} if on_demand else {"enabled": False}


def _destination(source: RowSide, connections: Connections) -> str:
    destination = read_side(source.row, "Dest")
    connection = connections.name_for(destination)
    if destination.identity == source.identity:
        reason = "the rule would find its own files again"
        return source.row.gap("Dest_Dir", reason, "a folder other than the source")
    return folder(destination, connection)


def _command(row: Row, column: str) -> str:
    if not row[column]:
        return ""
    if _passwords_in(row, column):
        reason = "it holds a password, which a process list would show"
        return row.gap(column, reason, "the command, with its password under env")
    command = literals.in_template(row[column])
    try:
        Command.model_validate(command, context=Scope(Vault(Path(), Path())))
    except ValidationError as error:
        reason = str(error.errors()[0]["ctx"]["error"])
        return row.gap(column, reason, f"a script that does this: {row[column]}")
    return command


def _source_handling(source: RowSide) -> Written:
    row = source.row
    asked = [column for column in ("Archive_Flag", "Remove_Source_Flag") if row.flag(column)]
    if source.kind in READ_ONLY:
        for column in asked:
            row.drop(column, "this source can only be read; it stays, and is delivered once")
        return {}
    if "Archive_Flag" in asked:
        return {"archive": True}
    return {"remove_source": True} if asked else {}


def _notify(row: Row) -> Written:
    text = row["Email_Job_Log"]
    if text.lower() in NO:
        return {}
    addresses: list[object] = [named or bare for named, bare in _RECIPIENT.findall(text)]
    if re.search(r"[^\s,;]", _RECIPIENT.sub("", text)) or not addresses:
        reason = "a part of it is not an email address"
        addresses.append(row.gap("Email_Job_Log", reason, "an email address"))
    return {"success": one_or_more(list(dict.fromkeys(addresses)))}
