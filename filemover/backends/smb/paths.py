"""Paths as SMB spells them, and the names that Windows refuses."""

import re

from filemover.errors import NeedsOperator
from filemover.text import names

# A server would take a backslash for a separator, and a colon for the start of a stream's name.
_REFUSED = re.compile(r'[\\:*?"<>|\x00-\x1f]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³]) *(\.|\Z)", re.IGNORECASE)
_LONGEST_NAME = 255


class BadName(NeedsOperator):
    def __init__(self, path: str, problem: str) -> None:
        self.problem = f"{problem}, which Windows does not allow"
        super().__init__(
            f"the name '{path}' {self.problem}", "rename it; a rename step does that for a copy"
        )


def encode(path: str) -> bytes:
    """Return a path as requests hold it. Raises BadName."""
    if found := _REFUSED.search(path):
        raise BadName(path, f"holds '{found[0]}'")
    try:
        text = names.to_bytes(path).decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise BadName(path, "is not UTF-8") from None
    if any(len(_utf16(name)) > 2 * _LONGEST_NAME for name in text.split("/")):
        raise BadName(path, f"is over {_LONGEST_NAME} characters long")
    return _utf16(text.replace("/", "\\"))


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def decode(raw: bytes | memoryview) -> str:
    """Return a path from a reply. Windows allows half a surrogate pair, which `encode` restores."""
    text = str(raw, "utf-16-le", "surrogatepass").replace("\\", "/")
    return names.from_bytes(text.encode(errors="surrogatepass"))


def require_usable(path: str) -> None:
    """Refuse also the new names that a server may accept, but that Windows programs cannot open."""
    encode(path)
    for name in path.split("/"):
        if name.endswith((".", " ")):
            raise BadName(path, "ends with a dot or a space")
        if device := _DEVICE.match(name):
            raise BadName(path, f"stands for the device {device[1].upper()}")
