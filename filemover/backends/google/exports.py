"""The formats in which Google's native documents can be read."""

from collections.abc import Sequence
from typing import Literal

NATIVE = "application/vnd.google-apps."
_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument."

Format = Literal[
    "docx", "odt", "rtf", "md", "txt", "xlsx", "ods", "csv", "tsv", "pptx", "odp", "png", "svg",
    "jpg", "pdf", "none",
]  # fmt: skip

MEDIA_TYPES = {
    "docx": _OFFICE + "wordprocessingml.document",
    "xlsx": _OFFICE + "spreadsheetml.sheet",
    "pptx": _OFFICE + "presentationml.presentation",
    "odt": _OPEN_DOCUMENT + "text",
    "ods": _OPEN_DOCUMENT + "spreadsheet",
    "odp": _OPEN_DOCUMENT + "presentation",
    "rtf": "application/rtf",
    "pdf": "application/pdf",
    "md": "text/markdown",
    "txt": "text/plain",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "png": "image/png",
    "svg": "image/svg+xml",
    "jpg": "image/jpeg",
}
# The first of each is its default.
_FORMATS = {
    "document": ("docx", "odt", "rtf", "md", "txt", "pdf"),
    "spreadsheet": ("xlsx", "ods", "csv", "tsv", "pdf"),
    "presentation": ("pptx", "odp", "txt", "pdf"),
    "drawing": ("png", "svg", "jpg", "pdf"),
}


def choose_exports(preferred: Sequence[Format]) -> dict[str, str]:
    """The format for each native MIME type that is exported at all."""
    chosen = {
        NATIVE + kind: next((each for each in preferred if each in (*offered, "none")), offered[0])
        for kind, offered in _FORMATS.items()
    }
    return {kind: suffix for kind, suffix in chosen.items() if suffix != "none"}
