"""Exports of Google's native documents, with the same bytes each time where possible."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO, Literal

from filemover.backends.google.failures import not_google
from filemover.backends.google.session import Session
from filemover.errors import TryLater
from filemover.model import Chunks
from filemover.system.streams import overflow_file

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
# The first format of each kind is its default.
_FORMATS = {
    "document": ("docx", "odt", "rtf", "md", "txt", "pdf"),
    "spreadsheet": ("xlsx", "ods", "csv", "tsv", "pdf"),
    "presentation": ("pptx", "odp", "txt", "pdf"),
    "drawing": ("png", "svg", "jpg", "pdf"),
}


def choose_exports(preferred: Sequence[Format]) -> dict[str, str]:
    """Return the export format for each native MIME type that is exported at all."""
    chosen = {
        NATIVE + kind: next((each for each in preferred if each in (*offered, "none")), offered[0])
        for kind, offered in _FORMATS.items()
    }
    return {kind: suffix for kind, suffix in chosen.items() if suffix != "none"}


def export(session: Session, file_id: str, suffix: str, path: str, chunk_size: int) -> Chunks:
    """Yield the document in the format `suffix`. It has no checksum, so a web page is refused."""
    action = f"export {path}"
    request = session.files.export_media(fileId=file_id, mimeType=MEDIA_TYPES[suffix])
    with overflow_file(path) as received, overflow_file(path) as repacked:
        with session.stream(request, action) as reply:
            received.writelines(reply.iter_bytes(chunk_size))
        media_type = reply.headers.get("content-type", "")
        if "html" in media_type or not (received.tell() or media_type.startswith("text/")):
            raise not_google(reply, action)
        result = received
        if MEDIA_TYPES[suffix].startswith("application/vnd.") and zipfile.is_zipfile(received):
            try:
                _copy_without_dates(received, repacked)
            except (zipfile.BadZipFile, zlib.error) as error:
                raise TryLater(f"cannot {action}: it arrived damaged ({error})") from None
            result = repacked
        result.seek(0)
        yield from iter(lambda: result.read(chunk_size), b"")


def _copy_without_dates(source: IO[bytes], target: IO[bytes]) -> None:
    """Repack an office file, whose dates would make each export look like an edit."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.infolist():
            undated = zipfile.ZipInfo(member.filename)
            undated.compress_type, undated.file_size = member.compress_type, member.file_size
            with old.open(member) as content, new.open(undated, "w") as copy:
                shutil.copyfileobj(content, copy)
