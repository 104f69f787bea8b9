"""Decides who may read a copy."""

from filemover.backends.base import Upload
from filemover.engine.journey.attempt import Attempt
from filemover.engine.targets import Target
from filemover.model import Item

_PRIVATE_MODE = 0o640


class Permissions:
    """For the uploads of one batch to one target."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def apply(self, upload: Upload, attempt: Attempt, item: Item) -> None:
        upload.mode = self._target.options.mode
        if item.private:
            upload.default_mode = _PRIVATE_MODE
        elif attempt.transfer.mode is not None and attempt.content.pool.is_local:
            upload.default_mode = attempt.transfer.mode
