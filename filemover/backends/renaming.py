"""What the stores that can rename have in common: hidden siblings, and safe removal."""

from abc import abstractmethod
from contextlib import suppress
from itertools import count

from filemover import names
from filemover.backends.base import Store, Upload
from filemover.errors import NameTaken, NeedsOperator, NotFound, SourceChanged
from filemover.model import Entry

TEMPORARY_PREFIX = ".filemover-"


def staging_path(upload: Upload) -> str:
    """Where `stage` writes. The real name is left out, since it may be as long as names can be."""
    return upload.path if upload.in_place else _sibling(upload.path, upload.token, ".part")


def _sibling(path: str, token: str, suffix: str) -> str:
    return f"{path[: path.rfind('/') + 1]}{TEMPORARY_PREFIX}{token}{suffix}"


class RenamingStore(Store):
    @abstractmethod
    def rename(self, old: str, new: str, *, replace: bool) -> None:
        """Raises NameTaken, NotFound, or ReplyLost if it may have happened."""

    @abstractmethod
    def unlink(self, path: str) -> None:
        """Raises NotFound."""

    def is_untouched(self, aside: str, entry: Entry) -> bool:
        """Whether the file renamed to `aside` is still `entry`. Raises NotFound."""
        found = self.stat(aside)
        if found is None:
            raise NotFound(f"{entry.path} is gone")
        return found.stamp == entry.stamp

    def staged(self, upload: Upload) -> Entry | None:
        return self.stat(staging_path(upload))

    def resume_point(self, upload: Upload, limit: int) -> int:
        staged = self.stat(staging_path(upload))
        return min(staged.size or 0, limit) if staged else 0

    def publish(self, upload: Upload) -> None:
        self.rename(staging_path(upload), upload.path, replace=upload.replace)

    def discard(self, upload: Upload) -> None:
        if not upload.in_place:
            with suppress(NotFound):
                self.unlink(staging_path(upload))

    def delete(self, entry: Entry) -> None:
        self._require(entry)
        self.unlink(entry.path)

    def remove_source(self, entry: Entry, token: str) -> None:
        # Between a check and a delete, a producer could put new data under the name. So the file
        # first gets a name that no producer uses, and is checked there.
        aside = _sibling(entry.path, token, ".gone")
        try:
            self._require(entry)
            self.rename(entry.path, aside, replace=False)
        except (NotFound, SourceChanged):
            if self.stat(aside) is None:
                raise
        except NameTaken:
            # A rename made of link and unlink was cut short, and left both names.
            self.unlink(aside)
            self.rename(entry.path, aside, replace=False)
        except NeedsOperator:
            # Some servers allow deleting but not renaming.
            self.delete(entry)
            return
        self._unlink_or_restore(aside, entry)

    def is_set_aside(self, entry: Entry, token: str) -> bool:
        return self.stat(_sibling(entry.path, token, ".gone")) is not None

    def _require(self, entry: Entry) -> None:
        found = self.stat(entry.path)
        if found is None:
            raise NotFound(f"{entry.path} is gone")
        if found.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")

    def _unlink_or_restore(self, aside: str, entry: Entry) -> None:
        try:
            if not self.is_untouched(aside, entry):
                raise SourceChanged(f"{entry.path} has changed")
            self.unlink(aside)
        except NotFound:
            raise
        except (SourceChanged, NeedsOperator):
            self._restore(aside, entry.path)
            raise

    def _restore(self, aside: str, path: str) -> None:
        for number in count():
            with suppress(NameTaken):
                self.rename(aside, names.numbered(path, number) if number else path, replace=False)
                return
