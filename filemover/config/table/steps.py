"""A row's `steps`: decrypting and unpacking, then naming, then packing and encrypting."""

import re

from filemover.config.table.literals import in_template
from filemover.config.table.rows import NO, Gap, Row

_DECRYPT = {"decrypt": {"pgp": Gap("the file with your secret key")}}
_ENCRYPT = {"encrypt": {"pgp": Gap("the file with the recipient's public key")}}


def steps(row: Row) -> list[object]:
    chosen = {_choice(row, column) for column in ("Gzip_Gunzip", "Zip_Unzip", "Encrypt_Decrypt")}
    name = _new_name(row)
    in_order = [
        (_DECRYPT, "decrypt" in chosen),
        ("unzip", "unzip" in chosen),
        ("gunzip", "gunzip" in chosen),
        ({"rename": name}, bool(name)),
        ("lowercase", row.flag("Lower_Case_Flag")),
        ("timestamp", row.flag("Add_Datetime_Flag")),
        ("gzip", "gzip" in chosen),
        ("zip", "zip" in chosen),
        (_ENCRYPT, "encrypt" in chosen),
    ]
    return [step for step, is_wanted in in_order if is_wanted]


def _choice(row: Row, column: str) -> str:
    """Return the cell's word. The column's name lists its two choices."""
    word, choices = row[column].lower(), column.lower().split("_")
    if word not in NO and word not in choices:
        row.error(column, f"this is neither {' nor '.join(choices)}; write one of them, or nothing")
    return word


def _new_name(row: Row) -> str:
    """Return the template for the new name, or "" if the name stays."""
    parts = re.split("#FILE#", in_template(row["Dest_File"]), flags=re.IGNORECASE)
    if len(parts) > 2:
        row.error("Dest_File", "#FILE# is there more than once; leave one")
    if "/" in row["Dest_File"] or row["Dest_File"] in (".", ".."):
        row.error("Dest_File", "this is not a file's name; put folders in Dest_Dir")
    if len(parts) == 1 or not any(parts):
        return parts[0]
    prefix, suffix = parts[0], parts[-1]
    return f"{prefix}{{stem}}{suffix}{{ext}}" if suffix else f"{prefix}{{name}}"
