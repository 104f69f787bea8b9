"""The media type that a file's name suggests."""

import mimetypes
import posixpath

_OFFICE = "application/vnd.openxmlformats-officedocument."
# Python's table lacks these. A packed file is of its outer type, so that no client unpacks it.
_MORE = {
    ".gz": "application/gzip",
    ".tgz": "application/gzip",
    ".bz2": "application/x-bzip2",
    ".xz": "application/x-xz",
    ".zst": "application/zstd",
    ".docx": _OFFICE + "wordprocessingml.document",
    ".xlsx": _OFFICE + "spreadsheetml.sheet",
    ".pptx": _OFFICE + "presentationml.presentation",
}


def media_type(path: str) -> str:
    suffix = posixpath.splitext(path)[1].lower()
    return _MORE.get(suffix) or mimetypes.types_map.get(suffix, "application/octet-stream")
