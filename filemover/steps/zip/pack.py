"""The step `zip`: one file in an archive of its own."""

from collections.abc import Iterable
from typing import ClassVar

from filemover.model import Chunks, Item
from filemover.options import SecretText
from filemover.steps.base import Context, Step
from filemover.steps.deflate import Level
from filemover.steps.zip import records
from filemover.steps.zip.writer import write_zip
from filemover.text import names


class Zip(Step):
    """Packs the file in an archive of its own and adds `.zip`.

    A `.zip` file passes through, unless there is a `password`.
    """

    shorthand: ClassVar[str] = "level"

    level: Level = 6
    """From 1, the fastest, to 9, the smallest."""

    password: SecretText | None = None
    """Encrypt the content with AES-256. The file's name stays readable."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        if records.has_zip_suffix(item.path) and not self.password:
            return [item]
        values = context.values(item)
        members = [(item._replace(path=names.split(item.path)[1]), values.mtime)]

        def pack() -> Chunks:
            password = self.password.reveal() if self.password else None
            yield from write_zip(members, values.now.tzinfo, level=self.level, password=password)

        return [item._replace(path=item.path + ".zip", open=pack, size=None)]
