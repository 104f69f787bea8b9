"""The option types and login folders that SFTP and FTP connections share."""

import re
from typing import Annotated

from pydantic import AfterValidator

from filemover.options import Encoding

_NAME_OR_ADDRESS = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|(?:[0-9a-fA-F]*:){2,}[\w.%]*")


def _bare(host: str) -> str:
    if not _NAME_OR_ADDRESS.fullmatch(host):
        raise ValueError(
            "this is not a host; "
            "give only the server's name or address, without user, port or folder"
        )
    return host


def _extends_ascii(encoding: str) -> str:
    if "/a.".encode(encoding) != b"/a.":
        raise ValueError(f"paths cannot be in {encoding}; try utf-8, latin-1 or cp1252")
    return encoding


Host = Annotated[str, AfterValidator(_bare)]
PathEncoding = Annotated[Encoding, AfterValidator(_extends_ascii)]

login_folders: dict[str, str] = {}
"""The login folder of each address, as a login in this process has shown it."""
