"""Drive's names as path segments, with look-alikes for characters that a path cannot hold."""

_SLASH = "\N{FULLWIDTH SOLIDUS}"
_DOT = "\N{FULLWIDTH FULL STOP}"
_NOTHING = "\N{SYMBOL FOR NULL}"


def segment(name: str) -> str:
    if name in (".", ".."):
        return _DOT * len(name)
    return name.replace("/", _SLASH).replace("\0", _NOTHING) or _NOTHING


def has_substitutes(name: str) -> bool:
    """Return True if a path segment may differ from its name in Drive."""
    return any(character in name for character in (_SLASH, _DOT, _NOTHING))
