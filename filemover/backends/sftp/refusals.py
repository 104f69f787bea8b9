"""The meanings and remedies of an SFTP server's refusals. Most say only "Failure"."""

from contextlib import suppress

from filemover.backends.sftp.packets import STATVFS, Refusal, Request, Status
from filemover.backends.sftp.protocol import Session
from filemover.errors import MoverError, NameTaken, NeedsOperator, NotFound, TryLater
from filemover.model import Entry

ALLOW = "ask the server's owner to allow it"
IF_NO_RENAME = "if the server does not allow renames, set `atomic: false` on the destination"
IF_NO_READING = (
    f"{ALLOW}; for a destination that hides what it receives, set `verify: size` or `verify: none`"
)
IF_NO_LOOKING = (
    f"{ALLOW}; for a destination that only takes uploads, "
    "set `atomic: false`, `verify: none` and `if_exists: replace`"
)
IF_TAKEN_AWAY = (
    "if the server takes each upload away at once, "
    "set `atomic: false` and `verify: none` on the destination"
)
IF_NO_HIDDEN_NAMES = (
    f'{ALLOW}; if it refuses only names with a leading dot, set `staging: "{{token}}.tmp"`, '
    "or if all temporary names, `atomic: false`"
)

_FREE_SPACE = "free some space on the server, or raise the account's quota"
_NEARLY_NOTHING = 1024 * 1024


def explain(refusal: Refusal, action: str, if_forbidden: str = ALLOW) -> MoverError:
    """Translate a refusal. `action` completes "cannot …"."""
    cause = f"cannot {action}: {refusal}"
    if refusal.missing:
        return NotFound(cause)
    if refusal.forbidden:
        return NeedsOperator(cause, if_forbidden)
    if refusal.status == Status.EXISTS:
        return NameTaken(cause)
    if refusal.status == Status.BAD_MESSAGE:
        return NeedsOperator(cause, "the name may be too long for the server, or not allowed there")
    if refusal.status in (Status.NO_SPACE, Status.OVER_QUOTA):
        return TryLater(cause, _FREE_SPACE)
    return TryLater(cause, "the server's log may say why")


def explain_write(
    session: Session, refusal: Refusal, action: str, folder: str, if_forbidden: str = ALLOW
) -> MoverError:
    """Translate the refusal of a request that needs space in `folder`."""
    if refusal.status != Status.FAILURE:
        return explain(refusal, action, if_forbidden)
    if is_full(session, folder):
        return TryLater(f"cannot {action}: the server's disk is full", _FREE_SPACE)
    return TryLater(
        f"cannot {action}: {refusal}",
        "check the free space and the account's quota on the server; its log may say more",
    )


def wrong_size(entry: Entry, truth: str) -> NeedsOperator:
    return NeedsOperator(
        f"{entry.path} is listed with {entry.size} bytes, but {truth}",
        "if the server misstates sizes, set `trust_size: false` on the connection",
    )


def is_full(session: Session, folder: str) -> bool:
    if STATVFS in session.extensions:
        with suppress(Refusal, ValueError):
            figures = session.numbers(session.ask(Request.EXTENDED, STATVFS, folder))
            _, block_size, _, _, free_blocks, inodes, _, free_inodes, *_ = figures
            return block_size * free_blocks < _NEARLY_NOTHING or (inodes > 0 and not free_inodes)
    return False
