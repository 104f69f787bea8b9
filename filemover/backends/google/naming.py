"""Drive's names as path segments. What a path cannot hold becomes a character that looks alike."""

_SLASH = "\N{FULLWIDTH SOLIDUS}"
_DOT = "\N{FULLWIDTH FULL STOP}"
_NOTHING = "\N{SYMBOL FOR NULL}"


def segment(name: str) -> str:
    if name in (".", ".."):
        return _DOT * len(name)
    return name.replace("/", _SLASH).replace("\0", _NOTHING) or _NOTHING


def has_substitutes(name: str) -> bool:
    """Whether this segment may be known to Drive by another name."""
    return any(character in name for character in (_SLASH, _DOT, _NOTHING))
