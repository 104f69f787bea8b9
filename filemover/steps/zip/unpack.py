"""The step `unzip`: which members may come out of an archive, and under what names."""

import re
import stat
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from typing import ClassVar

from pydantic import PositiveInt

from filemover.errors import BadContent, NeedsOperator, from_os_error
from filemover.model import Chunks, Item
from filemover.options import Encoding, SecretText, Size
from filemover.steps.base import MAX_UNPACKED_SIZE, Context, Step
from filemover.steps.zip import records
from filemover.steps.zip.ciphers import WrongPassword
from filemover.steps.zip.directory import Archive, Damaged, Member
from filemover.steps.zip.methods import Unsupported, content
from filemover.system.streams import drain
from filemover.text import names
from filemover.text.units import format_size

_LEADS_OUTSIDE = re.compile(r"\A(/|[A-Za-z]:/)|(\A|/)\.\.(/|\Z)|\0")
# `max_files` counts neither folders, __MACOSX entries nor name lengths, so these bound them.
_DIRECTORY_ALLOWANCE, _DIRECTORY_PER_FILE = 1024 * 1024, 1024
_SEND_AGAIN = "have it sent again"


class Unzip(Step):
    """Replaces a `.zip` file with the files in it, in their folders. Others pass through."""

    merges_names: ClassVar[bool] = True

    password: SecretText | None = None
    """For archives protected with AES or ZipCrypto."""

    encoding: Encoding | None = None
    """Of the password, and of names not marked as UTF-8. Else UTF-8, or cp437 from Windows."""

    max_size: Size = MAX_UNPACKED_SIZE
    """Refuse an archive whose files add up to more: by default, 100GiB."""

    max_files: PositiveInt = 100_000
    """Refuse an archive with more files."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        if not records.has_zip_suffix(item.path):
            return [item]
        try:
            archive = Archive(context.hold(context.spool(item).open("rb", buffering=0)), item.path)
            files = self._files(archive)
        except OSError as error:
            raise from_os_error(error, f"unpack {item.path}") from None
        except Damaged as error:
            raise BadContent(f"{item.path} is damaged: {error}", _SEND_AGAIN) from None
        _refuse_clashes(item.path, [path for path, _ in files])
        protected = any(member.is_encrypted for _, member in files)
        password = self._password(item.path) if protected else b""
        # A destination may show a file as soon as it gets it, so all are read once beforehand.
        for _, member in files:
            drain(_read(archive, member, password))
        folder = names.split(item.path)[0]
        return (
            Item(
                path=names.join(folder, path),
                open=partial(_read, archive, member, password),
                size=member.size,
                member=names.join(item.member, path),
                private=item.private or protected,
            )
            for path, member in files
        )

    def _files(self, archive: Archive) -> list[tuple[str, Member]]:
        """Return each file with its path. Only the directory is read, so a refusal is quick."""
        too_many = BadContent(
            f"{archive.path} lists more than max_files ({self.max_files}) allows",
            "if that is expected, raise max_files",
        )
        if archive.directory.size > _DIRECTORY_ALLOWANCE + _DIRECTORY_PER_FILE * self.max_files:
            raise too_many
        files = []
        for member in archive.members(self.encoding):
            if member.is_folder:
                continue
            path = _safe_path(archive.path, member)
            if "/__MACOSX/" not in f"/{path}":
                files.append((path, member))
            if len(files) > self.max_files:
                raise too_many
        if (size := sum(member.size for _, member in files)) > self.max_size:
            raise BadContent(
                f"{archive.path} would unpack to {format_size(size)}, "
                f"more than max_size ({format_size(self.max_size)})",
                "if that is expected, raise max_size",
            )
        return files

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


def _safe_path(archive_path: str, member: Member) -> str:
    if _LEADS_OUTSIDE.search(member.name):
        fault = "would lead outside its folder"
    elif stat.S_IFMT(member.attributes >> 16) == stat.S_IFLNK:
        fault = "is a link"
    elif names.split(member.name)[1] in ("", "."):
        fault = "has no file name"
    else:
        return names.confined(member.name)
    raise BadContent(f"{member.name!r} in {archive_path} {fault}", "have it packed without that")


def _refuse_clashes(archive_path: str, paths: list[str]) -> None:
    """Raise if a path is also that of another file, or of another file's folder."""
    for first, second in pairwise(sorted(path + "/" for path in paths)):
        if second.startswith(first):
            raise BadContent(
                f"{archive_path} uses the name {first[:-1]!r} twice",
                "have it packed with a different name for each file",
            )


def _read(archive: Archive, member: Member, password: bytes) -> Chunks:
    where = f"{member.name!r} in {archive.path}"
    try:
        yield from content(archive, member, password)
    except WrongPassword:
        raise NeedsOperator(f"wrong password for {where}", "correct unzip's password") from None
    except Unsupported as error:
        raise BadContent(
            f"{where} {error}, which is not supported", "have it packed with Deflate"
        ) from None
    except Damaged as error:
        # One wrong password in 256 passes ZipCrypto's check, and then looks just like damage.
        if member.is_encrypted and member.method != records.AES:
            raise NeedsOperator(
                f"wrong password for {where}, or it is damaged",
                f"check unzip's password; if it is right, {_SEND_AGAIN}",
            ) from None
        raise BadContent(f"{where} is damaged: {error}", _SEND_AGAIN) from None
