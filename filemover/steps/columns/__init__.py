"""The step `edit_columns`: its options, and the editing itself."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.options import Encoding, from_text
from filemover.steps.base import Context, Step, judging
from filemover.steps.columns.layout import Layout, is_number
from filemover.steps.columns.rows import rewritten, split_rows
from filemover.steps.columns.text import Text
from filemover.text.templates import Template

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
# No template or file name can hold it, so it can mark where `{value}` goes.
_OLD_VALUE = "\0"


def _delimiter(text: str) -> str:
    delimiter = _NAMED_DELIMITERS.get(text.lower(), text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"{text!r} cannot be a delimiter; write tab, or one character in quotes")
    return delimiter


def _column(text: str) -> str:
    if not text.strip() or (is_number(text) and int(text) == 0):
        raise ValueError("a column is a number from 1, or a name in the header")
    return text


Column = Annotated[str, AfterValidator(_column)]
CellTemplate = Annotated[Template, from_text(lambda text, scope: scope.template(text, "value"))]


class EditColumns(Step):
    """Sets cells in a delimited text file. All else stays byte for byte."""

    set: Annotated[dict[Column, CellTemplate], Field(min_length=1)]
    """A new value for each column, by number from 1 or by name. `{value}` is the old value."""

    delimiter: Annotated[str, AfterValidator(_delimiter)] = ","
    """One character, or `tab`."""

    header: bool | None = None
    """Whether there is a header row, which is left alone. By default, true if `set` uses a name."""

    encoding: Encoding = "utf-8"
    """The encoding of a file that has no byte-order mark."""

    @model_validator(mode="after")
    def _names_need_header(self) -> Self:
        if self.header is False and self._uses_names:
            raise ValueError("without a header, columns have no names; give their numbers")
        return self

    @property
    def _uses_names(self) -> bool:
        return not all(map(is_number, self.set))

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        values = context.values(item)
        values = values._replace(extra={**values.extra, "value": _OLD_VALUE})
        edits = [template.render(values).split(_OLD_VALUE) for template in self.set.values()]

        def edit(chunks: Chunks) -> Chunks:
            with judging(chunks):
                yield from self._edit(chunks, item.path, edits)

        return [item.filtered(item.path, edit)]

    def _edit(self, chunks: Chunks, path: str, edits: list[list[str]]) -> Chunks:
        # Adding ASCII is right in any of the usual encodings. Adding more needs the true one.
        adds_ascii = all(part.isascii() for around in edits for part in around)
        text = Text(chunks, path, self.encoding, strict=not adds_ascii)
        stated = "delimiter" in self.model_fields_set
        layout = Layout(path, self.delimiter, stated, self.header or self._uses_names, self.set)
        output = bytearray(text.mark)
        for row, places in layout.read(split_rows(text.lines(), self.delimiter, path)):
            for place, around in zip(places, edits, strict=False):
                row.cells[place] = rewritten(row.cells[place], around, self.delimiter)
            output += text.encode(self.delimiter.join(row.cells) + row.end)
            if len(output) >= CHUNK_SIZE:
                yield bytes(output)
                output.clear()
        yield bytes(output)
