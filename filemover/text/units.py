"""Durations and sizes, as operators write and read them."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_LONGEST = 100 * 365 * 86400
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("b", 1000), ("ib", 1024))
}
_AMOUNT = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*([a-z]*)\s*", re.ASCII)


def parse_duration(text: str) -> float:
    """Return a duration such as `5m` in seconds. Raises ValueError."""
    if text.strip() == "0":
        return 0.0
    found = _AMOUNT.fullmatch(text.lower())
    # `6M` could as well mean months, and a retention that guessed minutes would delete files.
    if not found or found.group(2) not in _SECONDS or text.rstrip().endswith("M"):
        raise ValueError(f"'{text}' is not a duration; write it like 500ms, 30s, 5m, 2h or 90d")
    seconds = float(found.group(1)) * _SECONDS[found.group(2)]
    if seconds > _LONGEST:
        raise ValueError(f"'{text}' is more than 100 years; write a shorter duration")
    return seconds


def parse_size(text: str) -> int:
    """Return a size such as `10MB` in bytes. Raises ValueError."""
    found = _AMOUNT.fullmatch(text.lower())
    if not found or found.group(2) not in _BYTES:
        raise ValueError(f"'{text}' is not a size; write it like 500kB, 10MB or 1GiB")
    return int(float(found.group(1)) * _BYTES[found.group(2)])


def format_exact_duration(seconds: float) -> str:
    """Format a duration without rounding, as a rules file would have it."""
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0 < seconds), "s")
    return f"{seconds / _SECONDS[unit]:g}{unit}"


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    unit = next(unit for unit in "dhms" if seconds >= 2 * _SECONDS[unit])
    return f"{seconds / _SECONDS[unit]:.0f}{unit}"


def format_size(size: int) -> str:
    if size < 1000:
        return f"{size}B"
    amount = size / 1000
    for unit in ("kB", "MB", "GB"):
        if amount < 999.95:
            return f"{amount:.1f}{unit}"
        amount /= 1000
    return f"{amount:.1f}TB"
