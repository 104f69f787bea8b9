"""Joins files end to end. Text stays whole lines, with one byte-order mark and one header."""

import codecs
import re
from collections.abc import Iterable
from contextlib import closing
from itertools import chain

from filemover.errors import BadContent
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.system.streams import Cut

_TEXT_SUFFIXES = (".csv", ".tsv", ".psv", ".txt", ".log", ".jsonl", ".ndjson")
_LINE_END = re.compile(rb"\r\n|\n|\r")
# Empty rows may stand above the header, and a quoted heading may hold a line end.
_HEADER = re.compile(rb'(?:[,;|\t ]*+(?:\r\n|\n|\r))*+((?:"[^"]*+"|[^\r\n])*+)(?:\r\n|\n|\r|\Z)')


def join(name: str, items: Iterable[Item], *, has_header: bool) -> Chunks:
    if has_header or name.lower().endswith(_TEXT_SUFFIXES):
        yield from _join_text(items, has_header)
    else:
        for item in items:
            yield from item.open()


def _join_text(items: Iterable[Item], has_header: bool) -> Chunks:
    line_end, last_byte = b"", b""
    for item in items:
        with closing(item.open()) as chunks:
            start = b"".join(cut := Cut(chunks, CHUNK_SIZE))
            if not line_end and (found := _LINE_END.search(start)):
                line_end = found.group()
            text = start.removeprefix(codecs.BOM_UTF8)
            header = _HEADER.match(text)
            assert header
            if has_header and not header[1]:
                continue
            if last_byte:
                start = text[header.end() :] if has_header else text
            elif has_header:
                start = start.removesuffix(text) + text[header.start(1) :]
            if start and last_byte not in b"\r\n":
                yield line_end or b"\n"
            for chunk in filter(None, chain([start], cut.rest())):
                yield chunk
                last_byte = chunk[-1:]


def heading_of(name: str, item: Item, *, has_header: bool) -> bytes | None:
    """Return a file's header in a form that compares equal however it is quoted or spaced.

    Return None if it has none. Raise BadContent if the file cannot be joined to others as text.
    """
    if not (has_header or name.lower().endswith(_TEXT_SUFFIXES)):
        return None
    with closing(item.open()) as chunks:
        start = b"".join(Cut(chunks, CHUNK_SIZE)).removeprefix(codecs.BOM_UTF8)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadContent(
            f"{item.path} is UTF-16, which cannot be joined to other text",
            "put the step text, with to: utf-8, before bundle",
        )
    header = _HEADER.match(start) if has_header else None
    if header and header.end() >= CHUNK_SIZE - len(codecs.BOM_UTF8):
        raise BadContent(f"{item.path} has no header line in its first MiB", "check the file")
    return header and (re.sub(rb'[" ]', b"", header[1]).lower() or None)
