"""Learns what a destination's server allows, on temporary files that are removed again."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from filemover.backends.base import Store, Upload, Vanished
from filemover.backends.renaming import VISIBLE_PREFIX, RenamingStore, if_hidden, staging_path
from filemover.engine.connection_pool import unless_denied
from filemover.engine.hashing import md5_at
from filemover.engine.targets import Target
from filemover.errors import (
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    TryLater,
    with_remedy,
)
from filemover.model import Entry, Finding
from filemover.rules.staging import VISIBLE, Staging
from filemover.system.streams import md5_of
from filemover.text import names

_CONTENT = b"filemover check --connect\n"
_OLD_TIME = 1_000_000_000.0
_BLIND = {"atomic": "false", "verify": "none", "if_exists": "replace"}


class NotTried(Exception):
    """Nothing was written, for the reason given."""


def try_upload(store: Store, target: Target, *, renames: bool) -> list[Finding]:
    """Return what is wrong with a target, and the keys that put it right. Raises NotTried."""
    if not target.options.atomic:
        raise NotTried("with atomic: false any write would be a delivery")
    folder = _nearest_folder(store, target.options.path.root)
    with TemporaryDirectory() as scratch:
        trial = _Trial(store, target, folder, Path(scratch))
        try:
            if renames:
                _RenamingTrial(trial).run()
            else:
                trial.stage_and_discard()
        except MoverError as error:
            trial.findings.append(Finding(with_remedy(error.cause, error.remedy)))
    return trial.advice() + trial.findings


def _nearest_folder(store: Store, folder: str) -> str:
    """Return the folder, or its nearest ancestor that exists."""
    while True:
        # A drop folder need not be readable. If it matters, the upload will tell.
        with unless_denied():
            try:
                next(iter(store.list(folder, False)), None)
            except NotFound:
                if (parent := names.split(folder)[0]) != folder:
                    folder = parent
                    continue
        return folder


class _Trial:
    """Collects what one target's server refuses."""

    def __init__(self, store: Store, target: Target, folder: str, scratch: Path) -> None:
        self.store = store
        self.target = target
        self.folder = folder
        self.findings: list[Finding] = []
        self._scratch = scratch
        self._causes: list[str] = []
        self._keys: dict[str, str] = {}

    def new_upload(self, staging: Staging | None = None) -> Upload:
        token = secrets.token_hex(6)
        path = names.join(self.folder, f"filemover-check-{token}")
        upload = Upload(path, token, lambda: self._scratch / secrets.token_hex(6))
        upload.staging = staging.path_for(path, token) if staging else ""
        upload.blind, upload.size = self.target.is_write_only, len(_CONTENT)
        upload.mtime = _OLD_TIME if self.target.options.preserve_mtime else None
        return upload

    def need(self, cause: str, **keys: str) -> None:
        self._causes.append(cause)
        self._keys |= keys

    @contextmanager
    def if_denied(self, **keys: str) -> Iterator[None]:
        """Leave the block if the server denies a request, and note the keys that avoid it."""
        try:
            yield
        except LoginRefused:
            raise
        except NeedsOperator as error:
            self.need(error.cause, **keys)

    def advice(self) -> list[Finding]:
        keys, options = dict(self._keys), self.target.options
        if not keys:
            return []
        remedy = "add to this destination"
        if "atomic" in keys:
            keys.pop("staging", None)
            remedy = f"remove staging, and {remedy}" if options.staging else remedy
        remedy += ": " + ", ".join(f"{key}: {value}" for key, value in keys.items())
        if self.target.role != "output":
            remedy = f"choose another place for the {self.target.role}"
        return [Finding("; ".join([*self._causes, remedy]))]

    def verify(self, upload: Upload, staged: Entry) -> None:
        if self.target.options.verify == "md5" and not upload.proof:
            with self.if_denied(verify="none" if staged.size is None else "size"):
                if md5_at(self.store, staged) != md5_of([_CONTENT]):
                    raise TryLater("a test file was read back changed", "check the server's disk")

    def stage_and_discard(self) -> None:
        upload = self.new_upload()
        if not self.target.is_write_only:
            try:
                self.store.stat(upload.path)
            except NeedsOperator as error:
                # Such a store names the right that is lacking, which is the better remedy.
                if not isinstance(error, LoginRefused) and self.target.role == "output":
                    keys = "or else add to this destination: verify: none, if_exists: replace"
                    error.remedy = with_remedy(error.remedy, keys)
                raise
        try:
            self.store.stage(upload, iter([_CONTENT]))
            if upload.deferred:
                raise NotTried("any write would be a delivery")
            if staged := self.store.staged(upload):
                self.verify(upload, staged)
        finally:
            self.store.discard(upload)


class _RenamingTrial:
    """Tries each step of a delivery. No file ever gets a name that is not temporary."""

    def __init__(self, trial: _Trial) -> None:
        self._trial = trial
        self._store = cast("RenamingStore", trial.store)
        self._options = trial.target.options
        self._staging = self._options.staging
        self._files: list[str] = []
        """The paths at which a test file may be."""

    def run(self) -> None:
        if not self._may_look():
            return
        stand_in = self._replace_missing_staging_folder()
        try:
            if upload := self._write_first():
                self._try_renames(upload)
                self._try_move()
        finally:
            self._remove_files()
            if stand_in:
                self._remove_folder(stand_in)

    def _may_look(self) -> bool:
        """Return False if the target needs to see which names are taken, and cannot."""
        with self._trial.if_denied(**_BLIND):
            if not self._trial.target.is_write_only:
                self._store.stat(self._trial.new_upload().path)
            return True
        return False

    def _replace_missing_staging_folder(self) -> str | None:
        """Make a test folder in its place, since the nearest folder may be the destination."""
        if not (self._staging and (folder := self._staging.folder)):
            return None
        if (nearest := _nearest_folder(self._store, folder)) == folder:
            return None
        stand_in = names.join(nearest, VISIBLE_PREFIX + secrets.token_hex(6))
        self._store.make_folder(stand_in)
        self._staging = replace(self._staging, folder=stand_in)
        return stand_in

    def _write_first(self) -> Upload | None:
        """Return a test file that the server has taken and shows, under a name that it allows."""
        try:
            return self._write_and_verify()
        except LoginRefused:
            raise
        except NeedsOperator as refusal:
            if self._staging:
                raise
            self._staging = VISIBLE
            try:
                upload = self._write_and_verify()
            except NeedsOperator:
                raise refusal from None
        # An archive's copies take such a name unasked.
        if upload and self._trial.target.role == "output":
            cause = "the server refuses or hides names with a leading dot"
            self._trial.need(cause, staging=f'"{VISIBLE.name}"')
        return upload

    def _write_and_verify(self) -> Upload | None:
        trial, upload = self._trial, self._trial.new_upload(self._staging)
        with suppress(Vanished):
            self._write(upload)
            if upload.blind:
                return upload
            is_seen = False
            with trial.if_denied(**_BLIND):
                staged, is_seen = self._store.staged(upload), True
            if not is_seen:
                return None
            if staged:
                trial.verify(upload, staged)
                return upload
        path, is_hidden = staging_path(upload), self._store.discard_hidden(upload)
        if is_hidden and names.split(path)[1].startswith("."):
            raise NeedsOperator(f"the server hides {path}", if_hidden(upload))
        habit = "hides what it receives" if is_hidden else "takes each upload away at once"
        trial.need(f"the server {habit}", atomic="false", verify="none")
        return None

    def _write(self, upload: Upload) -> None:
        self._files.append(staging_path(upload))
        self._store.stage(upload, iter([_CONTENT]))

    def _try_renames(self, upload: Upload) -> None:
        trial, second = self._trial, self._trial.new_upload(self._staging)
        old, new = staging_path(upload), staging_path(second)
        with trial.if_denied(atomic="false"):
            self._files.append(new)
            self._store.rename(old, new, replace=upload.blind)
            if upload.mtime and not self._has_kept_time(upload, new):
                cause = "the server does not keep a file's time; remove preserve_mtime"
                trial.findings.append(Finding(cause, is_error=False))
            if self._options.if_exists == "replace":
                self._write(upload)
                self._store.rename(old, new, replace=True)

    def _has_kept_time(self, upload: Upload, path: str) -> bool:
        found = None if upload.blind else self._store.stat(path)
        # An FTP listing may give the time in another zone, or only the date.
        return upload.has_mtime and (found is None or abs(found.mtime - _OLD_TIME) < 2 * 86400)

    def _try_move(self) -> None:
        """Move an empty folder out of the staging folder, since a file would be a delivery."""
        store, staging, folder = self._store, self._staging, self._trial.folder
        if not staging or staging.folder is None or staging.folder == folder:
            return
        name = VISIBLE_PREFIX + secrets.token_hex(6)
        paths = [names.join(staging.folder, name), names.join(staging.folder, f"{name}-2")]
        paths.append(names.join(folder, name))
        done = 0
        # If the session has broken, the removal that follows says so.
        with suppress(MoverError):
            store.make_folder(paths[0])
            done += 1
            # The first rename shows that the server renames folders at all.
            for old, new in pairwise(paths):
                store.rename(old, new, replace=False)
                done += 1
        if done:
            self._remove_folder(paths[done - 1])
        if done == 2:
            raise NeedsOperator(
                f"nothing can be moved from {staging.folder or '.'} to {folder or '.'}",
                "staging must be on the destination's file system, and both must be writable",
            )
        if done < 2:
            cause = "the move out of the staging folder was not tried, as no test folder is allowed"
            self._trial.findings.append(Finding(cause, is_error=False))

    def _remove_files(self) -> None:
        for path in dict.fromkeys(self._files):
            try:
                self._store.unlink(path)
            except NotFound:
                continue
            except MoverError as error:
                if self._may_be_there(path):
                    needs_removal = self._options.prunes or self._options.clear
                    message = f"a test file is left, as {error.cause}; ask the owner to delete it"
                    self._trial.findings.append(Finding(message, is_error=needs_removal))

    def _remove_folder(self, path: str) -> None:
        try:
            self._store.delete_folder(path)
        except MoverError as error:
            message = f"a test folder is left, as {error.cause}; ask the owner to delete it"
            self._trial.findings.append(Finding(message, is_error=False))

    def _may_be_there(self, path: str) -> bool:
        with suppress(MoverError):
            return self._store.stat(path) is not None
        return True
