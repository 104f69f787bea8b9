"""The meanings and remedies of an SMB server's status codes."""

from enum import IntEnum

from filemover.errors import (
    LoginRefused,
    MoverError,
    NameTaken,
    NeedsOperator,
    NotFound,
    TooManySessions,
    TryLater,
    Unreachable,
)


class Status(IntEnum):
    """The NTSTATUS codes that filemover tells apart. smbprotocol names only some of them."""

    SUCCESS = 0
    NOTIFY_ENUM_DIR = 0x0000010C
    NO_MORE_FILES = 0x80000006
    STOPPED_ON_SYMLINK = 0x8000002D
    NO_SUCH_FILE = 0xC000000F
    END_OF_FILE = 0xC0000011
    ACCESS_DENIED = 0xC0000022
    OBJECT_NAME_INVALID = 0xC0000033
    OBJECT_NAME_NOT_FOUND = 0xC0000034
    OBJECT_NAME_COLLISION = 0xC0000035
    OBJECT_PATH_NOT_FOUND = 0xC000003A
    SHARING_VIOLATION = 0xC0000043
    QUOTA_EXCEEDED = 0xC0000044
    FILE_LOCK_CONFLICT = 0xC0000054
    DELETE_PENDING = 0xC0000056
    NO_SUCH_USER = 0xC0000064
    WRONG_PASSWORD = 0xC000006A
    LOGON_FAILURE = 0xC000006D
    ACCOUNT_RESTRICTION = 0xC000006E
    INVALID_LOGON_HOURS = 0xC000006F
    INVALID_WORKSTATION = 0xC0000070
    PASSWORD_EXPIRED = 0xC0000071
    ACCOUNT_DISABLED = 0xC0000072
    DISK_FULL = 0xC000007F
    INSUFFICIENT_RESOURCES = 0xC000009A
    MEDIA_WRITE_PROTECTED = 0xC00000A2
    FILE_IS_A_DIRECTORY = 0xC00000BA
    NETWORK_NAME_DELETED = 0xC00000C9
    BAD_NETWORK_NAME = 0xC00000CC
    REQUEST_NOT_ACCEPTED = 0xC00000D0
    UNEXPECTED_IO_ERROR = 0xC00000E9
    DIRECTORY_NOT_EMPTY = 0xC0000101
    NOT_A_DIRECTORY = 0xC0000103
    CANNOT_DELETE = 0xC0000121
    LOGON_TYPE_NOT_GRANTED = 0xC000015B
    IO_DEVICE_ERROR = 0xC0000185
    ACCOUNT_EXPIRED = 0xC0000193
    USER_SESSION_DELETED = 0xC0000203
    PASSWORD_MUST_CHANGE = 0xC0000224
    ACCOUNT_LOCKED_OUT = 0xC0000234
    PATH_NOT_COVERED = 0xC0000257
    NETWORK_SESSION_EXPIRED = 0xC000035C
    NTLM_BLOCKED = 0xC0000418


class Refusal(Exception):
    """A reply with a status other than success."""

    def __init__(self, status: int) -> None:
        super().__init__(_WORDS.get(status) or f"status 0x{status:08X}")
        self.status = status


class InUse(TryLater):
    """Another program has the file open."""


MISSING = (Status.OBJECT_NAME_NOT_FOUND, Status.OBJECT_PATH_NOT_FOUND, Status.NO_SUCH_FILE)
SESSION_ENDED = (
    Status.NETWORK_NAME_DELETED,
    Status.USER_SESSION_DELETED,
    Status.NETWORK_SESSION_EXPIRED,
)
ALLOW = "allow it for this account, both in the share's permissions and in the folder's"

_WORDS: dict[int, str] = {
    **{each: each.name.lower().replace("_", " ") for each in Status},
    **dict.fromkeys((*MISSING, Status.DELETE_PENDING), "no such file or folder"),
    Status.SHARING_VIOLATION: "another program has it open",
    Status.FILE_LOCK_CONFLICT: "another program has locked a part of it",
    Status.LOGON_FAILURE: "the user or password is wrong",
    Status.BAD_NETWORK_NAME: "the server has no such share",
    Status.CANNOT_DELETE: "it is read-only",
    Status.PATH_NOT_COVERED: "it lies behind a DFS link",
    Status.NOT_A_DIRECTORY: "a file stands where a folder should be",
}
_MEANINGS: dict[int, tuple[type[MoverError], str]] = {
    status: (kind, remedy)
    for statuses, kind, remedy in (
        ((*MISSING, Status.DELETE_PENDING), NotFound, ""),
        ((Status.ACCESS_DENIED, Status.MEDIA_WRITE_PROTECTED), NeedsOperator, ALLOW),
        ((Status.SHARING_VIOLATION, Status.FILE_LOCK_CONFLICT), InUse, ""),
        ((Status.DISK_FULL, Status.QUOTA_EXCEEDED), TryLater, "free some space or raise the quota"),
        ((Status.OBJECT_NAME_COLLISION,), NameTaken, ""),
        ((Status.FILE_IS_A_DIRECTORY, Status.STOPPED_ON_SYMLINK), NameTaken, "move it away"),
        ((Status.NOT_A_DIRECTORY,), NeedsOperator, "move it away"),
        ((Status.OBJECT_NAME_INVALID,), NeedsOperator, "give it a shorter or plainer name"),
        ((Status.CANNOT_DELETE,), NeedsOperator, "clear its read-only attribute"),
        ((Status.PATH_NOT_COVERED,), NeedsOperator, "set host and share to the link's target"),
    )
    for status in statuses
}
_LOGIN_MEANINGS: dict[int, tuple[type[MoverError], str]] = {
    status: (kind, remedy)
    for statuses, kind, remedy in (
        (
            (Status.LOGON_FAILURE, Status.WRONG_PASSWORD, Status.NO_SUCH_USER),
            LoginRefused,
            "check user, password and domain",
        ),
        (
            (Status.PASSWORD_EXPIRED, Status.PASSWORD_MUST_CHANGE),
            LoginRefused,
            "give the account a new password",
        ),
        (
            (
                *(Status.ACCOUNT_DISABLED, Status.ACCOUNT_EXPIRED, Status.ACCOUNT_LOCKED_OUT),
                *(Status.ACCOUNT_RESTRICTION, Status.LOGON_TYPE_NOT_GRANTED, Status.NTLM_BLOCKED),
                *(Status.INVALID_LOGON_HOURS, Status.INVALID_WORKSTATION),
            ),
            LoginRefused,
            "ask the server's owner about the account",
        ),
        ((Status.ACCESS_DENIED,), LoginRefused, "ask the server's owner to let the account use it"),
        ((Status.BAD_NETWORK_NAME,), NeedsOperator, "correct share"),
        # Windows says the first when it has all the sessions that it allows, and Samba the second.
        (
            (Status.REQUEST_NOT_ACCEPTED, Status.INSUFFICIENT_RESOURCES),
            TooManySessions,
            "the server allows no more sessions now; lower max_connections",
        ),
    )
    for status in statuses
}


def explain(refusal: Refusal, action: str) -> MoverError:
    """Translate a refusal. `action` completes "cannot …"."""
    kind, remedy = _MEANINGS.get(refusal.status, (TryLater, "the server's log may say why"))
    return kind(f"cannot {action}: {refusal}", remedy)


def explain_login(refusal: Refusal, action: str) -> MoverError:
    default = Unreachable, "the server's log may say why"
    kind, remedy = _LOGIN_MEANINGS.get(refusal.status, default)
    return kind(f"cannot {action}: {refusal}", remedy)
