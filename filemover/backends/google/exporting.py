"""Downloads the export of a native document, with the same bytes each time where that can be."""

import shutil
import zipfile
import zlib
from typing import IO

from filemover.backends.google.exports import MEDIA_TYPES
from filemover.backends.google.failures import not_google
from filemover.backends.google.session import Session
from filemover.backends.overflow import overflow_file
from filemover.errors import TryLater
from filemover.model import Chunks


def export(session: Session, file_id: str, suffix: str, path: str, chunk_size: int) -> Chunks:
    """Yield the document in the format `suffix`. No checksum covers it, so a page is refused."""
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
        while chunk := result.read(chunk_size):
            yield chunk


def _copy_without_dates(source: IO[bytes], target: IO[bytes]) -> None:
    """Repack an office file, whose dates would make each export look like an edit."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.infolist():
            undated = zipfile.ZipInfo(member.filename)
            undated.compress_type, undated.file_size = member.compress_type, member.file_size
            with old.open(member) as content, new.open(undated, "w") as copy:
                shutil.copyfileobj(content, copy)
