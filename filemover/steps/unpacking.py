"""The limits and refusals of `unzip` and `untar`: which files may come out of an archive."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import ClassVar, NamedTuple

from pydantic import PositiveInt

from filemover.errors import BadContent
from filemover.model import Chunks, Item
from filemover.options import Size
from filemover.steps.base import MAX_UNPACKED_SIZE, Step
from filemover.text import names
from filemover.text.units import format_size

# A backslash separates folders once the file is on Windows.
_LEADS_OUTSIDE = re.compile(r"\A/*[A-Za-z]:[/\\]|(\A|[/\\])\.\.([/\\]|\Z)|\0")


class PackedFile(NamedTuple):
    path: str
    size: int
    open: Callable[[], Chunks]
    is_encrypted: bool = False


class Unpack(Step):
    """A step that replaces an archive with the files in it."""

    merges_names: ClassVar[bool] = True

    max_size: Size = MAX_UNPACKED_SIZE
    """Refuse an archive whose files add up to more: by default, 100GiB."""

    max_files: PositiveInt = 100_000
    """Refuse an archive with more files."""

    def accepted(self, archive: str, found: Iterable[PackedFile]) -> list[PackedFile]:
        """Return an archive's files, or raise if they are past a limit or share a name."""
        wanted = (each for each in found if "/__MACOSX/" not in f"/{each.path}")
        files = list(islice(wanted, self.max_files + 1))
        if len(files) > self.max_files:
            raise self.too_many(archive)
        if (size := sum(each.size for each in files)) > self.max_size:
            raise BadContent(
                f"{archive} would unpack to {format_size(size)}, "
                f"more than max_size ({format_size(self.max_size)})",
                "if that is expected, raise max_size",
            )
        _refuse_clashes(archive, files)
        return files

    def too_many(self, archive: str) -> BadContent:
        return BadContent(
            f"{archive} lists more than max_files ({self.max_files}) allows",
            "if that is expected, raise max_files",
        )


def safe_path(archive: str, name: str) -> str:
    """Return a member's name as a clean relative path. A leading slash is dropped."""
    if _LEADS_OUTSIDE.search(name):
        raise refusal(archive, name, "would lead outside its folder")
    if names.split(name)[1] in ("", "."):
        raise refusal(archive, name, "has no file name")
    return names.confined(name)


def refusal(archive: str, name: str, fault: str) -> BadContent:
    return BadContent(f"{name!r} in {archive} {fault}", "have it packed without that")


def as_items(archive: Item, files: Iterable[PackedFile], *, private: bool) -> Iterator[Item]:
    """Yield the files as items, below the archive's own subfolder."""
    folder = names.split(archive.path)[0]
    for path, size, open_file, _ in files:
        member = names.join(archive.member, path)
        yield Item(names.join(folder, path), open_file, size, member, archive.private or private)


def _refuse_clashes(archive: str, files: list[PackedFile]) -> None:
    """Raise if a path is also that of another file, or of another file's folder."""
    for first, second in pairwise(sorted(each.path + "/" for each in files)):
        if second.startswith(first):
            raise BadContent(
                f"{archive} uses the name {first[:-1]!r} twice",
                "have it packed with a different name for each file",
            )
