"""The step `text`, which changes a file's encoding, line ends or byte-order mark."""

import codecs
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, model_validator

from filemover.errors import BadContent
from filemover.model import Chunks, Item
from filemover.options import Encoding
from filemover.steps import encodings
from filemover.steps.base import Context, Step, judging
from filemover.steps.text.reader import TextReader


class Text(Step):
    """Converts text. A file that cannot be converted counts as damaged."""

    source: Encoding | None = Field(None, alias="from")
    """The file's encoding, by default UTF-8. A byte-order mark overrules it."""

    to: Encoding | None = None
    """The new encoding. By default it is UTF-8 if `from` is given, and otherwise stays."""

    newline: Literal["crlf", "lf"] | None = None
    """What every line end becomes. By default they stay."""

    bom: bool | None = None
    """Start with a byte-order mark. By default `utf-16` and `utf-32` do, and others do not."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.model_fields_set - {"match"}:
            raise ValueError("this would change nothing; give from, to, newline or bom")
        if self.bom and self.to and encodings.without_mark(self.to) not in encodings.UNICODE:
            raise ValueError(f"{self.to} has no byte-order mark; remove bom")
        return self

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        def convert(chunks: Chunks) -> Chunks:
            with judging(chunks):
                yield from filter(None, self._convert(chunks, item.path))

        return [item.filtered(item.path, convert)]

    def _convert(self, chunks: Chunks, path: str) -> Chunks:
        to = self.to or (self.source and "utf-8")
        # Line ends can be changed in any encoding that extends ASCII, with no need to name it.
        errors = "strict" if to or self.bom else "surrogateescape"
        reader = TextReader(chunks, path, self.source or "utf-8", errors, bool(self.newline))
        encoding = encodings.without_mark(to) if to else reader.encoding
        encoder = codecs.getincrementalencoder(encoding)(errors)
        usual_mark = encodings.implies_mark(to) if to else reader.has_mark
        start = encodings.MARK if (usual_mark if self.bom is None else self.bom) else ""
        for text in reader:
            converted = text.replace("\n", "\r\n") if self.newline == "crlf" else text
            try:
                yield encoder.encode(start + converted)
            except UnicodeEncodeError as error:
                character = error.object[error.start]
                raise BadContent(
                    f"line {reader.line_after(error.object[: error.start])} of {path} has "
                    f"{character!r} (U+{ord(character):04X}), which {to or encoding} lacks",
                    "have it sent without that, or choose another encoding for to",
                ) from None
            start = ""
        yield encoder.encode("", final=True)
