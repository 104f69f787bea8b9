"""The pause that a web server asks for in `Retry-After`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

# A mistaken header must not stop a rule for days.
_LONGEST = 3600.0


def header_time(headers: Mapping[str, str], name: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(headers.get(name)):
            return mktime_tz(parts)
    return None


def seconds_to_wait(headers: Mapping[str, str]) -> float:
    """Return the pause, or 0. A date is compared with the server's own clock."""
    text = headers.get("Retry-After", "").strip()
    if text.isdecimal():
        return min(float(text), _LONGEST)
    until = header_time(headers, "Retry-After") or 0
    return min(max(until - (header_time(headers, "Date") or time.time()), 0), _LONGEST)
