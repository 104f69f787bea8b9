"""Recognises text that Linux would take for a local folder, though its writer meant another place.

No message quotes text that may hold a password.
"""

import os
import re

_CONNECT = "add a connection of type smb, and write NAME:folder"
_IF_LOCAL = "for a local folder of that name, put ./ before it"
_SHARE = re.compile(r"[\\/]{2,}[^\\/]")
_SHARE_IN_FULL = re.compile(
    r"(?:smb:)?[\\/]{2,}(?:\?\\UNC\\)?([\w.-]+)[\\/]+([\w$][\w$. -]*)((?:[\\/][^@\a-\r]*)?)"
)
_DRIVE = re.compile(r"[A-Za-z]:[\\/\t\n]")
_ACCOUNT_AND_FOLDER = re.compile(r"[^/]+@(\[[^/]*\]|[\w.-]+)[:/]")
_ADDRESS = re.compile(r"mailto:|[^/]+@(?=[A-Za-z]|[\w-]+\.)[^/]*\Z", re.IGNORECASE)
_WINDOWS_VARIABLE = re.compile(r"%\w+%(/|\Z)")
_MEANT_AS_WRITTEN = re.compile(r"(\A|/)\./")


def mistake_in_local_folder(text: str) -> str | None:
    """Return "cause; remedy" if `text` names a share, a drive, an account or a mailbox."""
    if _SHARE.match(text) or text.startswith("smb://"):
        start = f"; a local folder starts with a single / ({_IF_LOCAL})"
        return f"this is a Windows share, not a folder of this machine; {_to_share(text)}{start}"
    if _DRIVE.match(text):
        return f"this is a folder on a Windows drive; share it, {_CONNECT} ({_IF_LOCAL})"
    if _ACCOUNT_AND_FOLDER.match(text) and "://" not in text:
        return (
            "this is an account on a server; describe the server under connections, "
            f"and write NAME:folder ({_IF_LOCAL})"
        )
    if _ADDRESS.match(text):
        return (
            "this is an email address or a login, not a folder; describe the server, "
            "or a connection of type mail, under connections "
            f"({_IF_LOCAL})"
        )
    if _WINDOWS_VARIABLE.match(text):
        return f"%NAME% does not work in a location; use {{var.NAME}} ({_IF_LOCAL})"
    if text.startswith("~") and os.path.expanduser(text) == text:
        return f"no user has the name after ~; write the whole path ({_IF_LOCAL})"
    return mistake_in_separators(text)


def _to_share(text: str) -> str:
    """Return the connection and the location to write for a share's path."""
    if not (found := _SHARE_IN_FULL.fullmatch(text)):
        return _CONNECT
    host, share, rest = found.groups()
    name = re.sub(r"\W+", "_", share.rstrip("$").lower()) or "share"
    folder = re.sub(r"[\\/]+", "/", rest).strip("/")
    keys = f"type: smb, host: {host}, share: {share}, user: USER, password: PASSWORD"
    return f'add "{name}: {{{keys}}}" under connections, and write "{name}:{folder}" here'


def mistake_in_separators(folder: str) -> str | None:
    """Return "cause; remedy" if a folder, here or on a server, is written with backslashes."""
    # In YAML's double quotes, the backslash of "out\new" has become a control character.
    if re.search(r"[\\\a-\r]", folder) and not _MEANT_AS_WRITTEN.search(folder):
        return (
            f"a backslash does not separate folders; write /, and for a Windows share {_CONNECT} "
            "(for a name that really holds a backslash, put ./ before it)"
        )
    return None
