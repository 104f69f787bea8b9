"""A destination's `manifest`: a list of what a run has delivered there."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

from pydantic import model_validator

from filemover.options import Options, Scope, from_text
from filemover.steps.bundle import GroupName
from filemover.text.templates import Template

_OF_FILE = ("name", "size", "md5", "sha256", "lines")
_OF_ALL = ("files", "size", "lines")


def _text_with(fields: tuple[str, ...]) -> Callable[[str, Scope], Template]:
    return lambda text, scope: Template.parse(text, {"now", "seq", *fields}, scope.constants)


class Manifest(Options):
    """A file that lists what a run has delivered to a destination. It is written last."""

    name: GroupName
    """The manifest's name. It may hold `{now}` and `{seq}`."""
    header: Annotated[Template, from_text(_text_with(_OF_ALL))] | None = None
    """The first line, which may hold the totals `{files}`, `{size}` and `{lines}`."""
    line: Annotated[Template, from_text(_text_with(_OF_FILE))] | None = None
    """Each file's line, with `{name}`, `{size}`, `{md5}`, `{sha256}` and `{lines}`. Without it,
    the manifest is a CSV table of name, size and MD5."""
    footer: Annotated[Template, from_text(_text_with(_OF_ALL))] | None = None
    """The last line, with the same fields as `header`."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"name": value}

    def uses(self, field: str) -> bool:
        texts = (self.name, self.header, self.line, self.footer)
        return any(each and each.uses(field) for each in texts)

    @cached_property
    def measures(self) -> frozenset[str]:
        """What must be measured of each file, beyond its size and MD5."""
        return frozenset(filter(self.uses, ("sha256", "lines")))
