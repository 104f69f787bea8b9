"""The contract between the engine and a backend.

A client serves one thread at a time, and every wait in it ends within the connection's `timeout`.
It raises only the errors of `filemover.errors`, and never retries a call that changes a final
name. Retry, verification and ordering are the engine's.
"""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from threading import Event
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field

from filemover.backends.throttle import Throttle
from filemover.errors import NeedsOperator, TryLater
from filemover.model import CHUNK_SIZE, Access, Chunks, Entry, Finding, Subfolder
from filemover.options import Options, PositiveDuration, Size, WindowText
from filemover.system.secrets import Secret
from filemover.text.templates import Values

SMALL_FILE = 64 * 1024
"""The size of the largest content that `stage_together` is given."""


class StartOver(TryLater):
    """The partial data of a broken transfer cannot be resumed."""


class Vanished(NeedsOperator):
    """A staged copy was written, and the server does not show it."""


@dataclass(frozen=True)
class Traits:
    """The abilities and limits of a kind of store."""

    writable: bool = True
    """True if `connect` returns a `Store` that can also list and remove."""
    file_system: bool = False
    """True if files grow in place and have modes, and `/in` is not the same folder as `in`."""
    proof: str = "server-md5"
    """The log's name for a verification by the `md5` of an `Entry`."""
    resumes: bool = False
    """True if `read_from` skips bytes on the server, and `stage` accepts an `offset`."""
    coarse_stamps: bool = False
    """True if a stamp is only size and whole seconds. Content is then compared before removal."""
    local_times: bool = False
    """True if the store's times may be in another time zone, and so hours behind."""
    sends_parts: bool = False
    """True if `stage` buffers content, and so must apply `Upload.throttle` itself."""
    renames: bool = False
    """True for a `RenamingStore` that has `make_folder`, so that `staging` can be set."""
    sets_mtime: bool = False
    """True if `stage` applies `Upload.mtime`."""
    sends: bool = False
    """True if `connect` returns a `Sender`, which delivers although it is not `writable`."""
    ignores_case: bool = False
    """True if names that differ only in letter case are one name."""
    notifies: bool = False
    """True if the clients have `changes`."""
    stages_together: bool = False
    """True if the clients have `stage_together`."""


class Change(NamedTuple):
    """A store's word that something has happened in a folder."""

    folder: str
    path: str | None
    """The file that may be new or changed, or None if any may be."""
    renamed: bool = False


class Proof(NamedTuple):
    method: str
    """The log's name for the check."""
    md5: str | None = None
    """The copy's MD5, unless the store has itself compared the copy with the content."""


class Endpoint(NamedTuple):
    """A connection's address, taken apart so that two names for one host can be recognised."""

    host: str
    rest: tuple[object, ...]
    """The other parts of the address, such as the protocol, the port, and the user or bucket."""
    login: object = None
    """The credentials, if the server may keep a separate store for each of its host names.

    Two names for one address then count as one store only if this is equal too.
    """


class Envelope(NamedTuple):
    """What a store that `sends` may say about a file."""

    identity: str
    """A text that is the same for all attempts at one delivery, and for no other delivery."""
    folder: str
    """The destination's own path, without the file's subfolders."""
    values: Values


class Original(NamedTuple):
    """A file that its own store is to copy, and what is known of it from reading it."""

    entry: Entry
    size: int
    md5: str
    content: Callable[[], Chunks] | None = None
    """Return the content from the local disk, if it is there, for a store that hashes parts."""
    check_stop: Callable[[], None] = lambda: None
    """Raise Stopping if filemover is stopping. Call it between the requests of a long copy."""


def _no_scratch() -> Path:
    raise RuntimeError("this upload can be discarded, but not staged")


@dataclass(slots=True)
class UploadRequest:
    """What the engine asks of a store for one upload. The store only reads these fields."""

    path: str
    token: str
    """A short text that is unique to this upload, and safe in a name."""
    scratch: Callable[[], Path] = _no_scratch
    """Return a new local file name that only this user can reach. The engine removes the file."""
    remember: Callable[["Upload"], None] = lambda _: None
    """Commit `handle` to the journal. Call it before making anything that `token` cannot find."""
    _: KW_ONLY
    staging: str = ""
    """The staged copy's whole path, if the destination has `staging`."""
    in_place: bool = False
    """`atomic: false`: `stage` writes the final name, and `publish` is not called."""
    replace: bool = False
    """True if an existing file at the final name may be replaced."""
    replaces_stamp: str = ""
    """If set, only the file with this stamp may be replaced. A store enforces that if it can."""
    blind: bool = False
    """True if the server must be sent no request but the upload itself."""
    size: int | None = None
    """The content's length, if it is known beforehand."""
    wants_md5: bool = False
    """True with `verify: md5`."""
    memory: int = 0
    """The number of bytes that `stage` may hold in memory until `publish`."""
    batch_size: int = 1
    """The number of uploads that are staged together, this one included."""
    resumable: bool = False
    """True if a broken upload may be resumed. Call `remember` before sending each part."""
    may_start_over: bool = False
    """True if the content is at hand, so that a StartOver costs only time."""
    offset: int = 0
    """The number of bytes that are staged already. `stage` is given only the rest."""
    md5: str | None = None
    """The whole content's MD5 in hex, by the time of `publish`."""
    throttle: Throttle | None = None
    """The `bandwidth` limit, for traffic that the engine cannot see in a stream."""
    mtime: float | None = None
    """The modification time to give the copy after its last byte. A refusal is no error."""
    envelope: Envelope | None = None
    mode: int | None = None
    default_mode: int = 0o666
    """The mode before the umask, if `mode` is None. Only the local disk uses it."""
    group: int | None = None
    """If set, the group bits of `mode` apply only if the copy can be given this group."""
    must_be_closed: bool = False
    """True if `stage` must fail rather than fill a copy that everyone can read."""
    folder_access: Mapping[str, Access] | None = None
    """The mode and group of each restricted folder, in case `stage` has to make it."""


@dataclass(slots=True)
class Upload(UploadRequest):
    """The engine's request, and the store's answers. The store assigns only the fields below."""

    handle: str = ""
    """The store's own note. After a crash, only it, the names and `in_place` are known."""
    proof: Proof | None = None
    """The result of a check that `stage` has made, which spares the engine its own."""
    deferred: Any = None
    """The content that `stage` has kept unsent, because `publish` does all in one request."""
    has_mtime: bool = False
    """True if the copy has been given `mtime`, or will get it when it is published."""


class Source(ABC):
    """A client that can read."""

    chunk_size = CHUNK_SIZE
    """The number of bytes to read from the network at a time. A `bandwidth` lowers it."""
    folders_at_once = 1
    """The most folders that `list_together` is given."""

    @abstractmethod
    def list(self, folder: str, recursive: bool) -> Iterator[Entry | Subfolder]:
        """Yield the files and folders in `folder`, hidden ones too, but no links or devices.

        The engine lists each `Subfolder` that it wants, after this listing has ended. If it is
        `recursive`, a store may give the files below in place of their folders.
        Raises NotFound for a missing folder. A listing that fails midway raises.
        """

    @abstractmethod
    def stat(self, path: str, key: str | None = None) -> Entry | None:
        """Return the file's entry, with the stamp that `list` gives, or None if it is absent.

        `key` picks one of several files of that name. Raises NameTaken if it is not a file.
        """

    @abstractmethod
    def read(self, entry: Entry) -> Chunks:
        """Yield this version's content, or raise SourceChanged or NotFound by the end.

        Only `key`, `path`, `size`, `mtime` and `stamp` are sure to be set. If the stream is closed
        early, the client stays usable or raises Unreachable at its next use.
        """

    def read_from(self, entry: Entry, start: int) -> Chunks:
        """Yield what `read` does, without the first `start` bytes. May raise StartOver."""
        with closing(self.read(entry)) as chunks:
            for chunk in chunks:
                if rest := chunk[start:]:
                    yield rest
                start = max(start - len(chunk), 0)

    def list_together(self, folders: Sequence[str]) -> Mapping[str, Iterable[Entry | Subfolder]]:
        """Return whole listings, if that is faster than a `list` of each folder.

        Any folder may be left out, and one that fails must be. The engine then calls `list`.
        """
        return {}

    def access(self, path: str) -> Access | None:
        """Return a path's mode and group, or None if it is gone or the store hides them."""
        return None

    def real_path(self, folder: str) -> str:
        """Return `folder` with the login folder and any links resolved. It need not exist."""
        return folder

    def changes(self, folders: Mapping[str, bool], stop: Event) -> Iterator[Change]:
        """Yield the changes in these folders until `stop`. True includes a folder's subfolders."""
        return iter(())

    def ping(self) -> None:  # noqa: B027
        """Raise Unreachable if the session has broken while it was idle."""

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        """Return the set-up mistakes that a listing and a trial upload would not explain."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Close the session, without raising and without waiting for the server."""


class RangeSource(Source):
    """A client whose server can start in the middle of a file. It writes only `read_from`."""

    @abstractmethod
    def read_from(self, entry: Entry, start: int) -> Chunks: ...

    def read(self, entry: Entry) -> Chunks:
        return self.read_from(entry, 0)


class Store(Source):
    """A client that can also write and delete."""

    @abstractmethod
    def stage(self, upload: Upload, chunks: Iterator[bytes]) -> None:
        """Store the content where no consumer sees it, making folders as needed.

        Errors from `chunks` pass through as they are. After any error the engine calls `discard`,
        or later resumes. With an `offset` that it cannot go on from, it raises StartOver.
        """

    @abstractmethod
    def staged(self, upload: Upload) -> Entry | None:
        """Return the staged copy's entry, or None if the copy is gone or published.

        Right after a `stage` that gave no `proof`, the entry has an `md5` or `read` accepts it.
        """

    @abstractmethod
    def publish(self, upload: Upload) -> None:
        """Give the staged copy its final name in one step, also from another client or process.

        Raises NameTaken, or ReplyLost if it may have happened. Any other error means it did not.
        """

    @abstractmethod
    def discard(self, upload: Upload) -> None:
        """Remove whatever `stage` left, but never the file at the final name."""

    @abstractmethod
    def delete(self, entry: Entry) -> None:
        """Delete this version, checking as late as possible. Raises SourceChanged or NotFound."""

    def stage_together(self, contents: Sequence[tuple[Upload, bytes]]) -> None:
        """Stage small files at once, and give each that worked a `proof` with its MD5.

        The engine calls `stage` for the others, or after an error `discard` for all.
        """

    def stage_copy(self, upload: Upload, original: Original) -> bool:
        """Do what `stage` does, but have the server copy a file. If it cannot, return False.

        False means that nothing was made. The engine verifies the copy. After an error or a
        difference, it calls `discard` and uploads the content instead.
        """
        return False

    def ask_md5(self, staged: Entry) -> str | None:
        """Return the MD5 that the server computes from a stored copy, or None at any failure.

        A hash that the server took of the upload as it arrived does not count. The engine reads
        the copy back with this same client unless it gets the MD5 that it expects.
        """
        return None

    def discard_hidden(self, upload: Upload) -> bool:
        """Remove a copy that `staged` does not show. Return True if it was there all the same."""
        return False

    def resume_point(self, upload: Upload, limit: int) -> int:
        """Return the last offset up to `limit` at which a broken `stage` can resume, or 0."""
        return 0

    def free_names(self, paths: Sequence[str]) -> set[str]:
        """Return the paths that are surely free, if that is faster than a `stat` of each."""
        return set()

    def remove_source(self, entry: Entry, token: str) -> None:
        """Delete a source safely while its producer may write. The same `token` resumes a call."""
        self.delete(entry)

    def is_set_aside(self, entry: Entry, token: str) -> bool:
        """Return True if an interrupted `remove_source` has already taken the file's name."""
        return False

    def find_aside(self, path: str, token: str) -> Entry | None:
        """Return the file that an interrupted `remove_source` left under a hidden name, if any."""
        return None

    def put_back(self, path: str, token: str) -> None:
        """Undo an interrupted `remove_source`, so that the file has a visible name again."""

    def is_published(self, upload: Upload) -> bool:
        """Return True if the file at the final name shows, unread, that this upload made it."""
        return False

    def finish_cut_publish(self, upload: Upload) -> None:
        """Remove the staged copy if an interrupted `publish` may have made it visible.

        A rename that is made of a link and an unlink can be cut between the two.
        """

    def make_folder(self, path: str) -> None:
        """Make a folder and its parents, unless it exists. Only `staging` needs this."""

    def delete_folder(self, path: str) -> None:
        """Delete a folder if it is empty, where folders exist."""

    def sync(self, uploads: Sequence[Upload]) -> None:
        """Make staged content survive a power cut, if `stage` has not."""

    def sync_folders(self, folders: Iterable[str]) -> None:
        """Make the names published in or removed from these folders survive a power cut."""


class Connection(Options, ABC):
    """The options of one entry under `connections`."""

    traits: ClassVar[Traits]

    timeout: PositiveDuration = 60.0
    """An attempt ends after this long without progress."""
    max_connections: int = Field(default=4, ge=1, le=64)
    """How many sessions one filemover process may have open at once."""
    bandwidth: Size | None = None
    """The most content each second, such as 2MB, for all sessions and both directions together."""
    window: WindowText = None
    """When filemover may log in, such as `"Mon-Fri 06:00-17:00"`, or a list."""

    @property
    def is_readable(self) -> bool:
        """False if files can only be sent there, and have no names by which to find them."""
        return True

    @abstractmethod
    def connect(self) -> Source:
        """Return a new client. Secrets and keys are read anew each time.

        While another client works, the engine takes any failure for the server's session limit.
        """

    @abstractmethod
    def address(self) -> str:
        """Return a text without secrets that is the same for all connections to this store."""

    def account_options(self) -> object:
        """Return the options by which the server at `address` may keep deliveries apart.

        They are stored only as a slow hash of their `repr`, so they may hold a `Secret`.
        """
        return None

    def address_without_user(self) -> str | None:
        """Return the server alone, if `address` names a user and users may share folders."""
        return None

    def endpoint(self) -> Endpoint | None:
        """Return `address` in parts, or None if it names no host. The default parses web URLs."""
        address = self.address()
        if not (self.traits.writable and address.startswith(("http://", "https://"))):
            return None
        url = urlsplit(address)
        port = url.port or (443 if url.scheme == "https" else 80)
        secrets = [value.text for _, value in self if isinstance(value, Secret)]
        # If the connection has no keys, another option names the account, such as a profile.
        host = url.hostname or ""
        others = [each for _, each in self if isinstance(each, str) and host not in each.lower()]
        return Endpoint(host, (url.scheme, port, url.path, url.query), secrets or others)

    def login_folder(self) -> str | None:
        """Return the folder where relative paths start, once a login has shown it."""
        return None

    def normalize(self, folder: str) -> str:
        """Return the spelling of a folder that clients are given. The top or login folder is ''."""
        folder = posixpath.normpath(folder).replace("//", "/")
        if folder == ".":
            return ""
        return folder if self.traits.file_system else folder.strip("/")
