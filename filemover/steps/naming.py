"""Steps that change a file's name and leave its content alone."""

import re
from collections.abc import Iterable
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from filemover.errors import NeedsOperator
from filemover.model import Item
from filemover.options import FileTemplate
from filemover.steps.base import Context, Step
from filemover.text import names
from filemover.text.templates import check_time_format

_DATE_AND_TIME = re.compile(
    r"""(?<!\d) (19|20)\d\d [-_.]? (0[1-9]|1[0-2]) [-_.]? (0[1-9]|[12]\d|3[01])
        [-_.Tt ]? ([01]\d|2[0-3]) [-_.:]? [0-5]\d ([-_.:]? [0-5]\d (\d{3}){0,2})? (?!\d)""",
    re.VERBOSE,
)


def _named(item: Item, name: str) -> list[Item]:
    return [item._replace(path=names.confined(names.join(names.split(item.path)[0], name)))]


class Lowercase(Step):
    """Puts the whole name in lower case. Subfolders keep theirs."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        return _named(item, names.split(item.path)[1].lower())


class Timestamp(Step):
    """Puts the time before the extension, unless the name already has a date and time."""

    shorthand: ClassVar[str] = "format"

    format: Annotated[str, AfterValidator(check_time_format)] = "_%Y%m%d%H%M%S"
    """A `strftime` format, with the separator that goes before it."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        name = names.split(item.path)[1]
        if _DATE_AND_TIME.search(name):
            return [item]
        stem, extension = names.split_extension(name)
        return _named(item, stem + context.values(item).now.strftime(self.format) + extension)


class Rename(Step):
    """Gives the file a new name."""

    shorthand: ClassVar[str] = "name"

    name: FileTemplate
    """The new name, which may hold folders. Without `{dir}`, the file keeps its subfolder."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        name = self.name.render(context.values(item))
        if names.split(name)[1] in ("", "."):
            raise NeedsOperator(f"rename gives {item.path} no name", f"correct '{self.name}'")
        if self.name.uses("dir", "source.dir"):
            return [item._replace(path=names.confined(name))]
        return _named(item, name.lstrip("/"))


class Flatten(Step):
    """Drops the subfolders."""

    merges_names: ClassVar[bool] = True

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        return [item._replace(path=names.split(item.path)[1])]
