"""The few ways in which moving a file can fail, each named for what to do about it."""

import errno
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os.path import commonprefix


class ExplainedError(Exception):
    """A failure with a cause that an operator can read and, where one is known, a remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy


class MoverError(ExplainedError):
    """A failure that one file or one rule can absorb, while the others go on."""

    # A stream carries an error through other steps and stores, so only the first sets these.
    step: str | None = None
    connection: str | None = None
    retry_after = 0.0
    """The least number of seconds before a retry."""


class TryLater(MoverError):
    """A transient failure, such as a busy server or a full disk."""


class Unreachable(TryLater):
    """The connection is down or broken. Its client is dropped and its other work waits.

    Other rules are shown the cause, as they are that of a LoginRefused. So it may name a file only
    as the action in "cannot ACTION: REASON", which `for_any_file` removes.
    """


class TooManySessions(Unreachable):
    """The server has said at the login that it allows no more sessions now."""


class ReplyLost(Unreachable):
    """A request that changes something was sent, and may or may not have taken effect."""


class AmbiguousReply(ReplyLost):
    """The server has answered a change with an error that leaves open whether it took effect."""


class NeedsOperator(MoverError):
    """A failure that lasts until someone changes a permission, a key or the rules."""


class LoginRefused(NeedsOperator):
    """The login or the server's identity was refused. Retries pause, lest the account lock."""

    jump_host: str | None = None
    """The address of the jump host that refused it, if the server itself did not."""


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
    """An action may have taken effect, and repeating it might make a duplicate."""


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
_TRANSIENT = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE}


def from_os_error(error: OSError, action: str) -> MoverError:
    """Classify a local failure. `action` completes "cannot …", such as "read /srv/in/a.csv"."""
    code = error.errno or 0
    kind = NotFound if code == errno.ENOENT else TryLater if code in _TRANSIENT else NeedsOperator
    return kind(f"cannot {action}: {error.strerror or error}", _REMEDIES.get(code, ""))


@contextmanager
def os_errors(action: str) -> Iterator[None]:
    """Apply `from_os_error` to a block. Code that runs for every small file uses `try`."""
    try:
        yield
    except OSError as error:
        raise from_os_error(error, action) from None


def from_bind_error(error: Exception, action: str, key: str) -> NeedsOperator:
    """Explain why the address in the setting `key` cannot be listened on."""
    remedy = f"give {key} a free port and an address of this machine"
    if isinstance(error, PermissionError):
        remedy = f"give {key} a port from 1024 up, or give the service CAP_NET_BIND_SERVICE"
    return NeedsOperator(f"cannot {action}: {getattr(error, 'strerror', error)}", remedy)


def as_mover_error(error: Exception) -> MoverError:
    """Return `error`, or a one-line report of it if it is a bug in filemover or a plug-in."""
    if isinstance(error, MoverError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return NeedsOperator(
        f"unexpected {type(error).__name__} at {place.filename}:{place.lineno}: {error}",
        "please report this",
    )


def explained(error: Exception) -> ExplainedError:
    """Return `error` if it has a cause and a remedy, as the journal's do, or else a bug report."""
    return error if isinstance(error, ExplainedError) else as_mover_error(error)


def with_remedy(cause: str, remedy: str) -> str:
    return "; ".join(filter(None, (cause, remedy)))


# A wrong guess at one of these would delete or overwrite files, or choose another format.
_ONLY_FOR_TYPOS = {
    *("keeplast", "keepfor", "clear", "removesource", "replace", "resend"),
    *("zip", "unzip", "untar", "gzip", "gunzip", "encrypt", "decrypt"),
}


def suggest(word: str, known: Iterable[str], *, likeness: float = 0.8) -> str:
    """Return advice for a word that is not one of `known`: a near spelling, else all of them."""
    choices = sorted(known)
    if guess := _guess(_bare(word), {_bare(each): each for each in choices}, likeness):
        return f"did you mean '{guess}'?"
    return f"use one of: {', '.join(choices)}" if choices else "none is defined"


def _bare(word: str) -> str:
    return re.sub(r"[-_ ]", "", word.lower())


def _guess(word: str, known: dict[str, str], likeness: float) -> str | None:
    if word in known:
        return known[word]
    if typos := [each for each in known if _is_typo(word, each)]:
        return known[get_close_matches(word, typos, 1, 0)[0]]
    # A word with another start is another word, as "unflatten" or "min_size" is.
    alike = [each for each in known if each[:2] == word[:2] and each not in _ONLY_FOR_TYPOS]
    nearest = get_close_matches(word, alike, 1, likeness)
    return known[nearest[0]] if nearest else None


def _is_typo(word: str, right: str) -> bool:
    """Return True if one letter is swapped with the next, left out, added or wrong."""
    start = len(commonprefix([word, right]))  # noqa: RUF071, words are not paths
    end = len(commonprefix([word[start:][::-1], right[start:][::-1]]))  # noqa: RUF071
    typed, meant = word[start : len(word) - end], right[start : len(right) - end]
    if len(meant) == 2 and typed == meant[::-1]:
        return True
    if len(typed) > 1 or len(meant) > 1 or not word:
        return False
    is_doubled = not meant and typed == word[start - 1 : start]
    # One other letter makes another word of a short one, such as "bzip", "ungzip" or "clean".
    return not typed or is_doubled or right not in _ONLY_FOR_TYPOS or len(right) > 6
