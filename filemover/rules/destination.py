"""Where a rule's outputs go, and where its originals are kept."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, model_validator

from filemover.backends.base import Traits
from filemover.options import (
    FilePatterns,
    FileTemplate,
    Options,
    PositiveDuration,
    Scope,
    from_text,
)
from filemover.rules.location import ArchiveLocation, DestinationLocation, Location
from filemover.rules.manifest import Manifest
from filemover.rules.staging import Staging, parse_staging
from filemover.rules.steps import Steps
from filemover.text.templates import Template


def _sidecar_name(text: str, scope: Scope) -> Template:
    advice = 'write it like "{name}.done" or "{name}.md5"'
    template = scope.template(text)
    if re.fullmatch(template.pattern(re.escape), ""):
        raise ValueError(f"'{text}' has no fixed text to tell it from the files; {advice}")
    if "*" in text:
        raise ValueError(f"'{text}' must be one name, not a pattern; {advice}")
    return template


SidecarName = Annotated[Template, from_text(_sidecar_name)]


def _mode(text: str, _: Scope) -> int:
    if not re.fullmatch(r"(0o?)?[4-7][0-7]{2}", text):
        raise ValueError(f"'{text}' is not a mode that lets the owner read; write it like 0640")
    return int(text, 8)


class Retention(Options):
    keep_for: PositiveDuration | None = None
    """Remove a file this long after its delivery."""
    keep_last: int | None = Field(default=None, ge=1)
    """Keep this many of the newest files from each source subfolder, both by their date and by
    their arrival. With `keep_for`, a file stays while either key keeps it."""

    @property
    def prunes(self) -> bool:
        return self.keep_for is not None or self.keep_last is not None


class Destination(Retention):
    """A destination, given as a location or as a map with these keys."""

    path: DestinationLocation
    """The folder, which is local or `connection:folder`. It is created if it is missing."""
    match: FilePatterns | None = None
    """Deliver only the outputs that match these patterns here."""
    exclude: FilePatterns | None = None
    """Do not deliver the outputs that match these patterns here."""
    steps: Steps = ()
    """Further steps, for this destination alone."""
    if_exists: Literal["wait", "replace", "rename", "leave"] = "wait"
    """What to do when the name is taken by other content."""
    if_in_doubt: Literal["hold", "resend"] = "hold"
    """What to do when a file may have arrived. `resend` is for where a duplicate does no harm."""
    verify: Literal["md5", "size", "none"] = "md5"
    """How the copy is checked before it is published."""
    atomic: bool = True
    """`false` writes to the final name, for servers that refuse renames."""
    staging: Annotated[Staging | None, PlainValidator(parse_staging)] = None
    """A folder on the same store for the temporary copy, or a path that holds `{token}`, such as
    `"{token}.tmp"`. By default the copy has a hidden name beside the final one."""
    preserve_mtime: bool = False
    """Give the copy its source's modification time."""
    mode: Annotated[int, from_text(_mode)] | None = None
    """The delivered file's permissions, such as 0640."""
    publish_last: bool = False
    """Publish here only when all other outputs of the same source file are in place."""
    marker: SidecarName | None = None
    """An empty file written beside each delivery, after it."""
    checksum: SidecarName | None = None
    """A file in `md5sum`'s format written beside each delivery, before the marker. The suffix
    `.sha1`, `.sha256` or `.sha512` picks that hash."""
    manifest: Manifest | None = None
    """A name, or a map: a list of what a run has delivered here, which is written last."""
    clear: bool = False
    """Empty this folder when a run's first copy is ready. For cron and manual rules."""

    def unworkable_keys(self, traits: Traits) -> Iterator[tuple[str, str]]:
        """Yield each key that cannot work on this store or with the others, and 'cause; remedy'."""
        store = self.path.connection
        if self.staging and not traits.renames:
            yield "staging", f"a copy on '{store}' has no temporary name to choose; remove this"
        elif self.staging and not self.atomic:
            yield "staging", "with atomic: false there is no temporary copy; remove one of the two"
        is_blind = not self.atomic and self.verify == "none" and self.if_exists == "replace"
        if self.preserve_mtime and not traits.sets_mtime:
            yield "preserve_mtime", f"a file's time cannot be set on '{store}'; remove this"
        elif self.preserve_mtime and is_blind:
            # Only the time shows that such an upload has landed on its own source.
            cause = "with atomic: false, verify: none and if_exists: replace, only content is sent"
            yield "preserve_mtime", f"{cause}; remove this, or verify the copy"

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"path": value}


class Archive(Retention):
    """A copy of the original bytes, which never overwrites."""

    path: ArchiveLocation = Location("", "archive", beneath_source=True)
    """The archive's folder. A relative path is below `from`."""
    name: FileTemplate | None = None
    """A template for the copy's name. By default, the source's name with a timestamp."""
