"""Decides who may read a copy."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from filemover.backends.base import Upload
from filemover.backends.renaming import upwards
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.targets import Target
from filemover.errors import MoverError
from filemover.model import Access, Item
from filemover.text import names

_DECRYPTED_MODE = 0o640
_NOT_FOR_THE_WORLD = 0o660
_READ, _ENTER = 0o4, 0o1
_CLOSED = Access(0o700)


class Readers(NamedTuple):
    """The users who are sure to have access, apart from the owner."""

    everyone: bool
    group: int | None = None

    @classmethod
    def of(cls, access: Access | None, right: int) -> "Readers":
        """Return the users who have `right`. If the store shows no modes, that is nobody."""
        if not access or (access.mode >> 3) & right != right:
            return cls(False)
        return cls(True) if access.mode & right == right else cls(False, access.group)

    def shared_with(self, other: "Readers") -> "Readers":
        if self.everyone or other.everyone:
            return other if self.everyone else self
        return self if self == other else Readers(False)


class Permissions:
    """Chooses the modes of one batch's uploads to one target, and examines each folder once."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._folders: dict[tuple[ConnectionPool, str], Access | None] = {}
        self._real_paths: dict[tuple[ConnectionPool, str], str] = {}

    def apply(self, upload: Upload, attempt: Attempt, item: Item) -> None:
        """Set the upload's modes. A file or folder that cannot be examined counts as private."""
        context, mode = attempt.context, attempt.transfer.mode
        upload.mode = self._target.options.mode
        if item.private:
            upload.default_mode = _DECRYPTED_MODE
        elif mode is not None and context.source.is_local:
            upload.default_mode = mode
        elif self._target.role == "output" and self._is_private_download(attempt, item):
            upload.default_mode = _NOT_FOR_THE_WORLD
        if self._target.role != "output" and context.pool_of(self._target).traits.file_system:
            self._limit_to_source(upload, attempt, item)

    def _is_private_download(self, attempt: Attempt, item: Item) -> bool:
        """Return True if a remote source, or a folder between it and `from`, is private."""
        context, transfer = attempt.context, attempt.transfer
        is_download = context.pool_of(self._target).is_local and context.source.traits.file_system
        if not is_download or self._target.options.mode is not None:
            return False
        # Some FTP servers show a mode in their listings, but not when asked about one file.
        file = self._file_access(attempt, item) if transfer.mode is None else Access(transfer.mode)
        if file and not file.mode & _READ:
            return True
        if "/" not in transfer.path:
            return False
        top = context.rule.source.folder(attempt.values(item))
        subfolders = [*upwards(names.split(transfer.path)[0])][:-1]
        found = (self._folder_access(context.source, names.join(top, each)) for each in subfolders)
        return any(access and not access.mode & _ENTER for access in found)

    def _limit_to_source(self, upload: Upload, attempt: Attempt, item: Item) -> None:
        """Let nobody read an archive or quarantine copy who cannot read the source."""
        here, there = attempt.content.pool, attempt.context.pool_of(self._target)
        source_folder, folder = names.split(attempt.transfer.source)[0], names.split(upload.path)[0]
        parents = [*upwards(self._real_path(here, source_folder))]
        if here is there:
            # A folder above both files protects the copy as much as the source.
            above_copy = set(upwards(self._real_path(there, folder)))
            parents = [each for each in parents if each not in above_copy]

        def readers(access: Access | None, right: int, above: Iterable[str]) -> Readers:
            found = Readers.of(access, right)
            for each in above:
                found = found.shared_with(Readers.of(self._folder_access(here, each), _ENTER))
            # Another machine's groups have other members.
            return found if here is there else Readers(found.everyone)

        file = self._file_access(attempt, item)
        of_file = readers(file, _READ, parents)
        if not of_file.everyone:
            upload.mode, upload.group = 0o600 if of_file.group is None else 0o640, of_file.group
            # A mode that is only a precaution must not fail a file on a store without modes.
            is_known = file is not None and (here is there or not file.mode & _READ)
            upload.must_be_closed = is_known
        restricted = {}
        for depth, made in self._folders_with_depth(folder, attempt.transfer.path):
            if above := parents[depth:]:
                of_folder = readers(self._folder_access(here, above[0]), _READ | _ENTER, above)
                if not of_folder.everyone:
                    group = of_folder.group
                    restricted[made] = _CLOSED if group is None else Access(0o750, group)
        upload.folder_access = restricted

    def _folders_with_depth(self, folder: str, path: str) -> Iterator[tuple[int, str]]:
        """Yield the copy's folders up to the target's root, each after a number of levels.

        Each folder gets the access of the source's folder that many levels above the file, or at
        most of its `from`.
        """
        root = self._target.options.path.root
        for depth, each in enumerate(upwards(folder)):
            yield (path.count("/") if each == root else min(depth, path.count("/"))), each
            if each == root:
                return

    def _file_access(self, attempt: Attempt, item: Item) -> Access | None:
        """Ask for the file's mode again, since no server's stamp shows a change of mode."""
        path, listed_mode = attempt.transfer.source, attempt.transfer.mode
        for sidecar in attempt.sidecars:
            if item.member == names.split(sidecar.path)[1]:
                path, listed_mode = sidecar.path, sidecar.mode
        listed = None if listed_mode is None else Access(listed_mode)
        return _access_of(attempt.content.pool, path) or listed

    def _folder_access(self, pool: ConnectionPool, path: str) -> Access | None:
        if (pool, path) not in self._folders:
            self._folders[pool, path] = _access_of(pool, path)
        return self._folders[pool, path]

    def _real_path(self, pool: ConnectionPool, folder: str) -> str:
        if (pool, folder) not in self._real_paths:
            self._real_paths[pool, folder] = folder
            with suppress(MoverError), pool.source() as source:
                self._real_paths[pool, folder] = source.real_path(folder)
        return self._real_paths[pool, folder]


def _access_of(pool: ConnectionPool, path: str) -> Access | None:
    try:
        with pool.source() as source:
            return source.access(path)
    except MoverError:
        return _CLOSED
