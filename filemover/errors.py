"""The few ways in which moving a file can fail, each named for what to do about it."""

import errno
import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class ExplainedError(Exception):
    """A failure with a cause that an operator can read and, where one is known, a remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy


class MoverError(ExplainedError):
    """A failure that one file or one rule can absorb, while the others go on."""

    # A stream carries an error through other steps and stores, so the first to see it signs.
    step: str | None = None
    connection: str | None = None


class TryLater(MoverError):
    """It may pass by itself: a busy server, a full disk."""


class Unreachable(TryLater):
    """The connection is down or broken. Its client is dropped and its other work waits."""


class ReplyLost(Unreachable):
    """A request that changes something was sent, and may or may not have taken effect."""


class AmbiguousReply(ReplyLost):
    """The server has answered such a request, but with an error that leaves open what it did."""


class NeedsOperator(MoverError):
    """It will go on failing until someone changes a permission, a key or the rules."""


class LoginRefused(NeedsOperator):
    """One side does not trust the other. The connection pauses, or the account might be locked."""


class NotFound(NeedsOperator):
    """No such file or folder."""


class NameTaken(NeedsOperator):
    """The final name is in use, and replacing it was not asked for."""


class BadContent(MoverError):
    """This version of the file can never succeed, so it may be quarantined."""


class NotReady(MoverError):
    """Not a failure: the file is still being written, or waits for another."""


class SourceChanged(NotReady):
    """The file is no longer the version that was listed."""


class InDoubt(MoverError):
    """Something may have happened, and doing it again might double it."""


class Stopping(MoverError):
    """filemover was told to stop."""


_REMEDIES = {
    errno.EACCES: "give filemover's user access to it",
    errno.EPERM: "give filemover's user access to it",
    errno.EROFS: "make it writable; under systemd, add it to ReadWritePaths",
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space or raise the quota",
    errno.ENAMETOOLONG: "shorten the name, for example with a rename step",
    errno.ENOTDIR: "move away the file that stands where a folder should be",
}
_PASSING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE}


def from_os_error(error: OSError, action: str) -> MoverError:
    """Classify a local failure. `action` completes "cannot …", such as "read /srv/in/a.csv"."""
    code = error.errno or 0
    kind = NotFound if code == errno.ENOENT else TryLater if code in _PASSING else NeedsOperator
    return kind(f"cannot {action}: {error.strerror or error}", _REMEDIES.get(code, ""))


def as_mover_error(error: Exception) -> MoverError:
    """`error`, or else an account of this bug, in filemover or a plug-in, that fits on a line."""
    if isinstance(error, MoverError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return NeedsOperator(
        f"unexpected {type(error).__name__} at {place.filename}:{place.lineno}: {error}",
        "please report this",
    )


def explained(error: Exception) -> ExplainedError:
    """As `as_mover_error`, for those who report the journal's failures too."""
    return error if isinstance(error, ExplainedError) else as_mover_error(error)


def with_remedy(cause: str, remedy: str) -> str:
    return "; ".join(filter(None, (cause, remedy)))


def suggest(word: str, known: Iterable[str]) -> str:
    """Advice for a word that is not one of `known`: the nearest spelling, else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"use one of: {', '.join(choices)}" if choices else "none is defined"
