"""The step `unzip`."""

import stat
from collections.abc import Iterable, Iterator
from functools import cache, partial

from filemover.errors import BadContent, NeedsOperator, from_os_error
from filemover.model import Item
from filemover.options import Encoding, SecretText
from filemover.steps.base import Context
from filemover.steps.unpacking import PackedFile, Unpack, as_items, refusal, safe_path
from filemover.steps.zip import records
from filemover.steps.zip.directory import Archive, Damaged
from filemover.steps.zip.reader import SEND_AGAIN, Content, Reader
from filemover.system.streams import drain

# `max_files` counts neither folders, __MACOSX entries nor name lengths, so these bound them.
_DIRECTORY_ALLOWANCE, _DIRECTORY_PER_FILE = 1024 * 1024, 1024


class Unzip(Unpack):
    """Replaces a `.zip` file with the files in it, in their folders. Others pass through."""

    password: SecretText | None = None
    """For archives protected with AES or ZipCrypto."""

    encoding: Encoding | None = None
    """The encoding of the password, and of names that are not marked as UTF-8. By default it is
    UTF-8, or cp437 for an archive from Windows."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        if not records.has_zip_suffix(item.path):
            return [item]
        try:
            spooled = context.hold(context.spool(item).open("rb", buffering=0))
            archive = Archive(spooled, item.path, self.encoding)
            reader = Reader(archive, cache(partial(self._password, item.path)))
            files = self.accepted(item.path, self._files(reader))
            if is_encrypted := any(file.is_encrypted for file in files):
                reader.decrypt_ahead(context)
        except OSError as error:
            raise from_os_error(error, f"unpack {item.path}") from None
        except Damaged as error:
            raise BadContent(f"{item.path} is damaged: {error}", SEND_AGAIN) from None
        # A destination may show a file as soon as it gets it, so all are read once beforehand.
        for file in files:
            drain(file.open())
        return as_items(item, files, private=is_encrypted)

    def _files(self, reader: Reader) -> Iterator[PackedFile]:
        """Yield each file. Only the directory is read, so a refusal is quick."""
        archive = reader.archive
        if archive.directory.size > _DIRECTORY_ALLOWANCE + _DIRECTORY_PER_FILE * self.max_files:
            raise self.too_many(archive.path)
        for member in archive.members():
            if member.is_folder:
                continue
            if stat.S_IFMT(member.attributes >> 16) == stat.S_IFLNK:
                raise refusal(archive.path, member.name, "is a link")
            path = safe_path(archive.path, member.name)
            read = Content(reader, member.listed_at)
            yield PackedFile(path, member.size, read, member.is_encrypted)

    def _password(self, path: str) -> bytes:
        if not self.password:
            raise NeedsOperator(f"{path} is protected by a password", "give unzip its password")
        try:
            return self.password.reveal().encode(self.encoding or "utf-8", "surrogateescape")
        except UnicodeError:
            raise NeedsOperator(
                f"the password for {path} cannot be written in {self.encoding}",
                "correct unzip's password or encoding",
            ) from None
