"""Tells which failures have the same cause, although each names its own file."""

import re
from collections.abc import Callable

from filemover.errors import AmbiguousReply, LoginRefused, MoverError, Unreachable
from filemover.text.names import printable

_DOWN = "down "
_LONGEST = 120
# Paths, names with an extension, locations, sizes and checksums.
_DIFFERS = re.compile(r"[/\d…]|\w[.:]\w")
# A name may itself hold a colon, so only what follows the last one is sure to be free of it.
# The colon before a quoted URL, with which botocore ends a reason, does not count.
_ACTION = re.compile(r'\Acannot (?!connect to ).*(: (?!"https?://))', re.DOTALL)
_PATH_OF_URL = re.compile(r'(\w+://[^/\s]+)/\S*?(?=[:"]?(\s|$))')
_SHARED = re.compile(r"(cannot use ([^\s/:]+)): .*", re.DOTALL)


def for_any_file(error: MoverError, connection: str) -> MoverError:
    """Return a request's failure as the connection's, without the file that the request was for.

    Other files get this error too, and whoever sees them may not be allowed to see that one.
    """
    reason = _PATH_OF_URL.sub(r"\1", _ACTION.sub("", error.cause))
    kind = LoginRefused if isinstance(error, LoginRefused) else Unreachable
    return kind(f"cannot use {connection}: {reason}", error.remedy)


def without_shared_reason(message: str, is_shared: Callable[[str], bool] = lambda _: True) -> str:
    """Cut off the reason of a `for_any_file`, in which a server may still have named the file.

    `is_shared` says of a connection's name whether that is needed.
    """
    return _SHARED.sub(lambda found: found[1] if is_shared(found[2]) else found[0], message)


def error_kind(error: MoverError, cause: str, path: str = "") -> str:
    """Return a text that is equal for the same failure of any file under any rule.

    `cause` is the error's cause without secrets, and `path` is that of the file.
    """
    is_down = isinstance(error, Unreachable | LoginRefused) and not isinstance(
        error, AmbiguousReply
    )
    if is_down and error.connection:
        return _DOWN + error.connection
    own = set(re.split(r"[\s/]", printable(path).lower()))
    words = (word.strip(":,;'\"") for word in printable(cause).lower().split())
    common = " ".join(word for word in words if word not in own and not _DIFFERS.search(word))
    return f"{error.connection or ''}:{common}"[:_LONGEST]


def connection_that_is_down(kind: str) -> str | None:
    return kind.removeprefix(_DOWN) if kind.startswith(_DOWN) else None
