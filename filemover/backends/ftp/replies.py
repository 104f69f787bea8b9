"""What a server's refusals mean."""

import re

from filemover.errors import MoverError, NeedsOperator, TryLater
from filemover.system.secrets import mask

# 550 stands for "absent" and "denied" alike, and only the wording differs. These are the wordings
# of common servers. Any other leads to a look at the listing, which is slower but as sure.
_ABSENT = re.compile(r"no such file|not found|cannot find|not exist")
# vsftpd and Pure-FTPd say this of an absent name, and of any name in a folder that is closed.
_UNSEEN = re.compile(r"could not get file size|can't check for file existence")
_CUT = re.compile(r"^226[ -][^\"\n/]*\btruncated\b.*", re.IGNORECASE | re.MULTILINE)
_DENIED = re.compile(r"denied|permi|privilege|access|not allowed")
_CROWDED = re.compile(r"(maximum|too many).*(connections|clients|users|sessions)")


class CutListing(NeedsOperator):
    """The server has listed only a part of a folder, so a name that it left out may be in use."""


def require_whole(reply: str, folder: str) -> None:
    """Raise CutListing if the reply that ends a listing says that names were left out."""
    if cut := _CUT.search(reply):
        raise CutListing(
            f"the server lists only a part of {folder}: it says '{mask(cut[0].strip())[:200]}'",
            "move files out of that folder, or have the server's limit raised "
            "(on Pure-FTPd, LimitRecursion or -L)",
        )


class Refused(Exception):
    """The server said no, and the session is still in step."""

    def __init__(self, reply: str, argument: str = "") -> None:
        super().__init__(mask(" ".join(reply.split()))[:300])
        self.code = int(reply[:3])
        # A reply may repeat the file's name, and a file may be called "not found".
        self._wording = reply.replace(argument, "").lower()

    @property
    def is_passing(self) -> bool:
        return self.code < 500 or self.code == 552  # 552: over the quota.

    @property
    def is_broken_link(self) -> bool:
        return self.code in (425, 426)

    @property
    def is_unknown_command(self) -> bool:
        return self.code in (500, 502)

    @property
    def says_absent(self) -> bool:
        absent = _ABSENT.search(self._wording) and not _DENIED.search(self._wording)
        return self.code == 550 and bool(absent)

    @property
    def says_unseen(self) -> bool:
        return self.code == 550 and _UNSEEN.search(self._wording) is not None

    @property
    def says_empty(self) -> bool:
        return self.code in (450, 550) and "no files" in self._wording

    @property
    def says_crowded(self) -> bool:
        return _CROWDED.search(self._wording) is not None

    def error(self, action: str, remedy: str = "check this account's permissions") -> MoverError:
        """`action` completes "cannot …". `remedy` is for a refusal that will not pass."""
        cause = f"cannot {action}: the server says '{self}'"
        if self.code in (451, 452, 552):
            return TryLater(cause, "check the free space and the quota on the server")
        return TryLater(cause) if self.is_passing else NeedsOperator(cause, remedy)
