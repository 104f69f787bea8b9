"""The base of stores that can rename: hidden temporary names, and safe removal."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from stat import S_IROTH, S_IXOTH

from filemover.backends.base import Store, Upload
from filemover.errors import (
    LoginRefused,
    MoverError,
    NameTaken,
    NeedsOperator,
    NotFound,
    SourceChanged,
    Unreachable,
)
from filemover.model import Entry
from filemover.system.streams import md5_of
from filemover.text import names

TEMPORARY_PREFIX = ".filemover-"
VISIBLE_PREFIX = "filemover-temporary-"
"""What a temporary name holds if it must not start with a dot."""
STAGED_SUFFIX = ".part"

_SECONDS_BETWEEN_TIMES = 1.1
_IF_NO_MOVE = (
    "staging must be on the destination's own file system, and this account must be allowed to "
    'move files from it; choose another folder, or set staging: "{token}.tmp"'
)


class _HasNewTime(SourceChanged):
    """An unread file has its size but not its time after a rename, which may be the cause."""

    def __init__(self, path: str, found: Entry) -> None:
        super().__init__(f"{path} has changed")
        self.found = found


def is_temporary(path: str) -> bool:
    """Return True for a file that some filemover is staging or removing, under any rules."""
    return TEMPORARY_PREFIX in path or VISIBLE_PREFIX in path


def staging_path(upload: Upload) -> str:
    """Return the path that `stage` writes. It omits the real name, which may be of full length."""
    if upload.in_place:
        return upload.path
    return upload.staging or _sibling(upload.path, upload.token, STAGED_SUFFIX)


def if_hidden(upload: Upload) -> str:
    """Return the remedy for a temporary name that the server refuses or hides."""
    if upload.staging:
        return "give staging a name that the server allows and shows"
    return 'set staging: "{token}.tmp" on this destination'


def if_vanished(upload: Upload) -> str:
    """Return the remedy for a staged copy that is not there right after it was written."""
    if_taken = (
        "if the server takes files away as they arrive, set atomic: false and verify: none "
        "on this destination"
    )
    if upload.in_place or upload.staging:
        return if_taken
    return f'if the server hides names with a leading dot, set staging: "{{token}}.tmp"; {if_taken}'


def upwards(folder: str) -> Iterator[str]:
    """Yield `folder` and each folder above it, the top included."""
    while True:
        yield folder
        folder, name = names.split(folder)
        if not name:
            return


def _aside_path(path: str, token: str, prefix: str = TEMPORARY_PREFIX) -> str:
    return _sibling(path, token, ".gone", prefix)


def _sibling(path: str, token: str, suffix: str, prefix: str = TEMPORARY_PREFIX) -> str:
    return f"{path[: path.rfind('/') + 1]}{prefix}{token}{suffix}"


class RenamingStore(Store):
    may_hide_dot_files = True
    """False if `stat` is sure to show a file whose name starts with a dot."""
    _renames_change_times = False

    @abstractmethod
    def rename(self, old: str, new: str, *, replace: bool) -> None:
        """Rename a file. Raises NameTaken, NotFound, or ReplyLost if it may have happened."""

    @abstractmethod
    def unlink(self, path: str) -> None:
        """Delete a file. Raises NotFound."""

    def is_untouched(self, aside: str, entry: Entry) -> bool:
        """Return True if the file renamed to `aside` is still `entry`. Raises NotFound."""
        found = self.stat(aside)
        if found is None:
            raise NotFound(f"{entry.path} is gone")
        if found.stamp == entry.stamp or found.size not in (None, entry.size):
            return found.stamp == entry.stamp
        # Some gateways rename by copying, which gives the file a new time.
        if entry.md5:
            return md5_of(self.read(found)) == entry.md5
        if found.size is not None and not self._renames_change_times:
            raise _HasNewTime(entry.path, found)
        return found.size is not None

    def require_closed(self, upload: Upload) -> None:
        """Refuse to fill a copy that `must_be_closed`, if the store shows it as open to all."""
        if not upload.must_be_closed:
            return
        folder = names.split(upload.path)[0]
        if self._lets_all(staging_path(upload), S_IROTH) and all(
            self._lets_all(each, S_IXOTH) for each in upwards(self.real_path(folder))
        ):
            raise NeedsOperator(
                f"everyone could read {upload.path}, unlike its source, as its mode cannot be set",
                f"close the folder {folder or '.'} to others, or choose one where modes can be set",
            )

    def _lets_all(self, path: str, right: int) -> bool:
        access = self.access(path)
        return bool(access and access.mode & right)

    def staged(self, upload: Upload) -> Entry | None:
        return self.stat(staging_path(upload))

    def resume_point(self, upload: Upload, limit: int) -> int:
        staged = self.stat(staging_path(upload))
        return min(staged.size or 0, limit) if staged else 0

    def publish(self, upload: Upload) -> None:
        try:
            self.rename(staging_path(upload), upload.path, replace=upload.replace)
        except (NameTaken, LoginRefused, Unreachable):
            raise
        except MoverError:
            folder = names.split(upload.path)[0]
            if names.split(staging_path(upload))[0] == folder or not self.staged(upload):
                raise
            self._publish_in_new_folder(upload, folder)

    def _publish_in_new_folder(self, upload: Upload, folder: str) -> None:
        """Publish from a staging folder. Until now, nothing has needed the final name's folder."""
        try:
            self.make_folder(folder)
            self.rename(upload.staging, upload.path, replace=upload.replace)
        except (NameTaken, LoginRefused):
            raise
        except NeedsOperator as error:
            if not self.staged(upload):
                raise
            raise NeedsOperator(error.cause, _IF_NO_MOVE) from None

    def discard_hidden(self, upload: Upload) -> bool:
        if upload.in_place:
            return False
        try:
            self.unlink(staging_path(upload))
        except LoginRefused:
            raise
        except NeedsOperator:
            return False
        return True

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
        aside = _aside_path(entry.path, token)
        try:
            self._require(entry)
            self.rename(entry.path, aside, replace=False)
        except LoginRefused:
            raise
        except (NeedsOperator, SourceChanged) as error:
            is_refusal = not isinstance(error, NotFound | NameTaken | SourceChanged)
            if found := self._left_aside(entry.path, token, may_be_refused=is_refusal):
                self._finish_removal(found.path, entry, token)
            elif isinstance(error, NotFound | SourceChanged):
                raise
            else:
                self.delete(entry)  # Some servers allow deleting but not renaming.
        else:
            try:
                self._unlink_or_restore(aside, entry, token)
            except NotFound:
                if not (found := self.find_aside(entry.path, token)):
                    raise
                self._unlink_or_restore(found.path, entry, token)

    def _left_aside(self, path: str, token: str, *, may_be_refused: bool) -> Entry | None:
        try:
            return self.find_aside(path, token)
        except NeedsOperator as error:
            # A server that forbids hidden names also refuses to stat one.
            if may_be_refused and not isinstance(error, LoginRefused):
                return None
            raise

    def _finish_removal(self, aside: str, entry: Entry, token: str) -> None:
        """Finish an interrupted removal. The file's own name may be in use again."""
        self._unlink_or_restore(aside, entry, token)
        with suppress(NameTaken):
            found = self.stat(entry.path)
            # A rename that was cut between its link and its unlink leaves both names. Only the
            # content tells that from a new file, and the engine compares it.
            if found and found.size in (None, entry.size) and found.mtime == entry.mtime:
                raise SourceChanged(f"{entry.path} is there again")

    def is_set_aside(self, entry: Entry, token: str) -> bool:
        return self.find_aside(entry.path, token) is not None

    def find_aside(self, path: str, token: str) -> Entry | None:
        hidden, visible = _aside_path(path, token), _aside_path(path, token, VISIBLE_PREFIX)
        if (found := self.stat(hidden)) or not self.may_hide_dot_files:
            return found
        # A server that hides dot files still renames them, so only a rename shows one.
        try:
            self.rename(hidden, visible, replace=False)
        except LoginRefused:
            raise
        except NeedsOperator:
            pass
        return self.stat(visible)

    def put_back(self, path: str, token: str) -> None:
        if aside := self.find_aside(path, token):
            self._restore(aside.path, path)

    def _require(self, entry: Entry) -> None:
        found = self.stat(entry.path)
        if found is None:
            raise NotFound(f"{entry.path} is gone")
        if found.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")

    def _require_free(self, path: str) -> None:
        if self.stat(path):
            raise NameTaken(f"{path} exists")

    def _unlink_or_restore(self, aside: str, entry: Entry, token: str) -> None:
        try:
            if not self.is_untouched(aside, entry):
                raise SourceChanged(f"{entry.path} has changed")
            self.unlink(aside)
        except (NotFound, Unreachable, LoginRefused):
            raise
        except _HasNewTime as error:
            # If the rename back changes the time again, that is the server's doing.
            time.sleep(_SECONDS_BETWEEN_TIMES)
            back = self._restore(aside, entry.path) == entry.path and self.stat(entry.path)
            if not back or back.size != entry.size or back.mtime == error.found.mtime:
                raise
            self._renames_change_times = True
            self.remove_source(back, token)
        except MoverError:
            self._restore(aside, entry.path)
            raise

    def _restore(self, aside: str, path: str) -> str:
        """Give the file its name back, or a numbered name if that is taken. Return the name."""
        for number in count():
            name = names.numbered(path, number) if number else path
            try:
                self.rename(aside, name, replace=False)
            except NameTaken:
                continue
            except MoverError as error:
                if not isinstance(error, NotFound):
                    error.cause = (
                        f"cannot put back {path}, still set aside as {aside}: {error.cause}"
                    )
                    error.remedy = "it is tried again; if that keeps failing, rename it by hand"
                raise
            break
        return name
