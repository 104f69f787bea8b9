"""The `bundle` step, which makes one output of a run's files."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from filemover.errors import NeedsOperator
from filemover.model import Chunks, Item
from filemover.options import Duration, Scope, SecretText, Size, from_text
from filemover.steps.base import Context, Step
from filemover.steps.bundle.joining import join
from filemover.text.templates import Template

Form = Literal["zip", "tar", "joined"]

_PACKED_ARCHIVE = re.compile(r"\.(?:(?:tar|zip)\.\w+|t[gbx]z2?|tzst|7z|rar)\Z", re.IGNORECASE)


def _group_name(text: str, scope: Scope) -> Template:
    template = Template.parse(text, {"now", "seq"}, scope.constants)
    if "/" in str(template) or str(template).strip() in ("", ".", ".."):
        raise ValueError(f"'{text}' is not a file's name; put any folder in the destination's path")
    return template


GroupName = Annotated[Template, from_text(_group_name)]
"""The name of a file that stands for many, and so can hold no field of a single file."""


def form_of(name: str) -> Form:
    suffix = name[-4:].lower()
    return "zip" if suffix == ".zip" else "tar" if suffix == ".tar" else "joined"


class Bundle(Step):
    """Combines a run's files into one. Later steps work on the bundle."""

    shorthand: ClassVar[str] = "name"

    name: GroupName
    """The bundle's name. Unless it ends in `.zip` or `.tar`, the files are joined end to end."""
    password: SecretText | None = None
    """Encrypts a zip with AES-256."""
    header: bool = False
    """For joined files: each begins with the same header line, and only the first is kept."""
    max_files: int | None = Field(default=None, ge=1)
    """The most source files in one bundle. The rest start the next."""
    max_size: Size | None = None
    """The most bytes of source files in one bundle. A larger file is bundled alone."""
    quiet: Duration = 60.0
    """On an interval schedule, the bundle closes after this long without a new file."""

    @model_validator(mode="after")
    def _fits_its_form(self) -> Self:
        name = str(self.name)
        if _PACKED_ARCHIVE.search(name):
            raise ValueError(
                f"'{name}' would be the files joined end to end; end the name in .zip or .tar, "
                "and put a step such as gzip or encrypt after bundle"
            )
        if self.password and form_of(name) != "zip":
            raise ValueError("only a zip has a password; end the name in .zip, or use encrypt")
        if self.header and form_of(name) != "joined":
            raise ValueError("header is for files that are joined, as into a .csv; remove it")
        if self.match:
            raise ValueError("a bundle takes all the rule's files; give the others their own rule")
        return self

    @property
    def has_limits(self) -> bool:
        return bool(self.max_files or self.max_size)

    def pack(
        self, name: str, files: Iterable[tuple[Item, float]], zone: tzinfo, context: Context
    ) -> Chunks:
        """Return the content of a bundle of these files, each with its modification time."""
        if self.password and form_of(name) != "zip":
            raise NeedsOperator(
                f"{name} dates from before the rule had a password, and only a zip can have one",
                "skip it, or take the password out until it has gone",
            )
        match form_of(name):
            case "zip":
                from filemover.steps.zip.writer import write_zip

                password = self.password.reveal() if self.password else None
                return write_zip(files, zone, password=password)
            case "tar":
                from filemover.steps.tar.writer import write_tar

                return write_tar(files, context.spool)
            case "joined":
                return join(name, (item for item, _ in files), has_header=self.header)

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        raise NeedsOperator("bundle needs all of a run's files", "list it under the rule's steps")
