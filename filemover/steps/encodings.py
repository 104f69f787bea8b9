"""Byte-order marks, for the steps that read text."""

import codecs

MARK = "\ufeff"
# UTF-32's little-endian mark starts like UTF-16's, so it comes first.
UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# These encodings would add a mark of their own to all that they encode.
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


def without_mark(encoding: str) -> str:
    """Return the standard name of the encoding, in the form that adds no mark."""
    name = codecs.lookup(encoding).name
    return _WITHOUT_MARK.get(name, name)


def implies_mark(encoding: str) -> bool:
    return codecs.lookup(encoding).name in _WITHOUT_MARK


def detect(start: bytes, encoding: str) -> tuple[bytes, str]:
    """Return the mark that text starts with, if any, and its encoding. A mark overrules."""
    for each in UNICODE:
        if start.startswith(mark := MARK.encode(each)):
            return mark, each
    return b"", without_mark(encoding)
