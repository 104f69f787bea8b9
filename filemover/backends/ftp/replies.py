"""The meanings of an FTP server's negative replies."""

import re

from filemover.errors import MoverError, NeedsOperator, TryLater
from filemover.system.secrets import mask

# 550 stands for "absent" and "denied" alike, and only the wording differs. These are the wordings
# of common servers. Any other leads to a look at the listing, which is slower but as sure.
_ABSENT = re.compile(r"no such file|not found|cannot find|not exist")
# vsftpd and Pure-FTPd say this of an absent name, and of any name in a folder that is closed.
_ABSENT_OR_DENIED = re.compile(r"could not get file size|can't check for file existence")
_TRUNCATED = re.compile(r"^226[ -][^\"\n/]*\btruncated\b.*", re.IGNORECASE | re.MULTILINE)
_DENIED = re.compile(r"denied|permi|privilege|access|not allowed")
_EMPTY = re.compile(r"no (files|data sets|members|entries|matches)|\bempty\b")
_TOO_MANY_SESSIONS = re.compile(
    r"(maximum|too many|more than|only one).*(connect|clients|users|session)"
    r"|users \(the maximum\)|(connection|session|user)s? limit"
)
_FAILED_LOGINS = re.compile(r"fail|attempt")

IF_FULL = "if this lasts, see what else is logged in to that account"


class TruncatedListing(NeedsOperator):
    """Only a part of a folder is known, so a name that was not seen may be in use."""


def require_whole(reply: str, folder: str) -> None:
    """Raise TruncatedListing if the reply that ends a listing says that names were left out."""
    if cut := _TRUNCATED.search(reply):
        raise TruncatedListing(
            f"the server lists only a part of {folder}: it says '{mask(cut[0].strip())[:200]}'",
            "move files out of that folder, or have the server's limit raised "
            "(on Pure-FTPd, LimitRecursion or -L)",
        )


def says_too_many_sessions(reply: str) -> bool:
    text = " ".join(reply.lower().split())
    return bool(_TOO_MANY_SESSIONS.search(text)) and not _FAILED_LOGINS.search(text)


class Refused(Exception):
    """A negative reply, after which the session is still usable."""

    def __init__(self, reply: str, argument: str = "") -> None:
        super().__init__(mask(" ".join(reply.split()))[:300])
        self.code = code = int(reply[:3])
        self.is_transient = code < 500 or code == 552  # 552 means that the quota is used up.
        self.is_broken_link = code in (425, 426)
        self.is_unknown_command = code in (500, 502)
        # A reply may repeat the file's name, and a file may be called "not found".
        text = reply.replace(argument, "").lower()
        self.says_absent = code == 550 and bool(_ABSENT.search(text)) and not _DENIED.search(text)
        self.says_absent_or_denied = code == 550 and bool(_ABSENT_OR_DENIED.search(text))
        is_empty = (_EMPTY.search(text) or _ABSENT.search(text)) and not _DENIED.search(text)
        self.says_empty = code in (450, 550) and bool(is_empty)
        """True if, as the answer to a listing of the working folder, it means "no files"."""

    def error(self, action: str, remedy: str = "check this account's permissions") -> MoverError:
        """Return the error for "cannot `action`". `remedy` is for a permanent refusal."""
        cause = f"cannot {action}: the server says '{self}'"
        if self.code in (451, 452, 552):
            return TryLater(cause, "check the free space and the quota on the server")
        return TryLater(cause) if self.is_transient else NeedsOperator(cause, remedy)
