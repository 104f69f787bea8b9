"""The backend through which the engine reaches a memory server."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from filemover.backends.base import Connection, Endpoint, Proof, Store, Traits
from filemover.backends.renaming import RenamingStore, staging_path
from filemover.backends.sending import Sender
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    NameTaken,
    NeedsOperator,
    NotFound,
    NotReady,
    ReplyLost,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import CHUNK_SIZE, Entry, Subfolder
from tests.simulator.kernel import kernel
from tests.simulator.mail import RECIPIENTS, MemoryMailSender
from tests.simulator.servers import FILEMOVER, File, folder_of

SERVERS = {}
"""The servers that connections can name."""
_SESSION_LIMITS = {"one_session": (1, Unreachable), "session_limit": (2, LoginRefused)}
_LARGEST_SINGLE_REQUEST = 8 * 2**20


class MemoryConnection(Connection):
    server: str
    host: str = "127.0.0.1"
    """This only tells two names of one server apart. It is never looked up or connected to."""

    @property
    def traits(self):
        return _traits(SERVERS[self.server].habits)

    @property
    def is_readable(self):
        return not self.traits.sends

    @property
    def _site(self):
        return "portal" if "one_address" in SERVERS[self.server].habits else self.server

    def connect(self):
        server = SERVERS[self.server]
        kind = ObjectClient if "no_rename" in server.habits else FileClient
        if self.traits.sends:
            kind = MailClient if "mails" in server.habits else PostClient
        client = kind(server)
        client.request("connect")
        server.sessions = [each for each in server.sessions if each.is_connected]
        for habit, (most, refusal) in _SESSION_LIMITS.items():
            if habit in server.habits and len(server.sessions) >= most:
                raise refusal(f"{server.name} allows no more sessions")
        server.sessions.append(client)
        return client

    def address(self):
        return f"{self._site} at {self.host}"

    def account_options(self):
        return self.server

    def endpoint(self):
        return Endpoint(self.host, (self._site,))


@cache
def _traits(habits):
    if "posts" in habits:
        return Traits(writable=False, sends=True, sends_parts=True)
    abilities = dict.fromkeys(("file_system", "renames", "sets_mtime"), "no_rename" not in habits)
    abilities["stages_together"] = "stages_together" in habits
    abilities["ignores_case"] = "ignores_case" in habits
    return Traits(coarse_stamps="whole_seconds" in habits, **abilities)


class Client(Store):
    """Reads and deletes. Each request is a checkpoint, and may meet one of the server's faults."""

    def __init__(self, server, root=""):
        """Connect to a server, whose paths the engine writes with `root` in front."""
        self.server = server
        self._root = root
        self._habits = server.habits
        self._process = kernel.task and kernel.task.process
        self._is_closed = False
        self.may_hide_dot_files = "local" not in server.habits

    @property
    def is_connected(self):
        return not self._is_closed and self._process and self._process.is_alive

    def close(self):
        self._is_closed = True

    def request(self, label):
        kernel.checkpoint(label)
        if self.server.fault == "down" and "local" in self._habits:
            raise TryLater("the disk gives an input/output error")
        if self.server.fault == "down" or self._is_closed:
            raise Unreachable(f"{self.server.name} does not answer")

    def _change(self, label, apply):
        """Make a request that changes something, and whose reply may be lost."""
        self.request(label)
        cut = self.server.cuts.pop(0) if self.server.cuts else None
        if cut and not cut.takes_effect:
            raise self._failure(cut)
        apply()
        kernel.checkpoint(f"after {label}")
        if cut:
            raise self._failure(cut)

    def _failure(self, cut):
        self.server.lost_replies += 1
        if cut.is_answered and "one_request" in self._habits:
            return AmbiguousReply(f"{self.server.name} answered 500")
        self._is_closed = "no_rename" not in self._habits
        return ReplyLost(f"the session with {self.server.name} was cut")

    def _on_server(self, path):
        return path.removeprefix(self._root)

    def _find(self, path):
        if "hidden_dot_files" in self._habits and "/." in path:
            return None
        return self.server.files.get(self.server.path_for(self._on_server(path)))

    def _is_spelled_otherwise(self, path):
        return self.server.path_for(self._on_server(path)) != self._on_server(path)

    def _entry(self, path, file):
        entry = self._sized_entry(path, file)
        return entry._replace(size=None) if "no_sizes" in self._habits else entry

    def _sized_entry(self, path, file):
        size, mtime = len(file.data), file.mtime
        if "whole_seconds" in self._habits:
            return Entry(path, path, size, int(mtime), f"{size}:{int(mtime)}")
        stamp = f"{file.number}:{size}:{mtime}"
        if "local" in self._habits:
            return Entry(path, path, size, mtime, stamp, None, 0o644, file.changed_at, True)
        return Entry(path, path, size, mtime, stamp, writers_visible=self._shows_writers)

    @property
    def _shows_writers(self):
        is_share = "shown_writers" in self._habits and "whole_seconds" not in self._habits
        return is_share or "local" in self._habits

    def _require(self, entry):
        if not (file := self._find(entry.path)):
            raise NotFound(f"{entry.path} is gone")
        if self._entry(entry.path, file).stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} has changed")
        return file

    def list(self, folder, recursive):
        self.request("list")
        server, root, inner = self.server, self._root, self._on_server(folder)
        if inner not in server.folders and "no_rename" not in self._habits:
            raise NotFound(f"there is no folder {folder}")
        paths = [root + path for path in server.files if folder_of(path) == inner]
        found = [self._entry(path, file) for path in paths if (file := self._find(path))]
        below = sorted(each for each in server.folders if each and folder_of(each) == inner)
        yield from found
        yield from (Subfolder(root + each) for each in below)

    def stat(self, path, key=None):
        self.request("stat")
        file = None if key and self._is_spelled_otherwise(path) else self._find(path)
        if self._on_server(path) in self.server.folders:
            raise NameTaken(f"{path} is a folder")
        return self._entry(path, file) if file else None

    def ping(self):
        self.request("ping")

    def read(self, entry):
        self.request("read")
        file = self._require(entry)
        if file.is_open and file.author != FILEMOVER and self._shows_writers:
            raise NotReady(f"{entry.path} is still open for writing")
        data, file.was_read = file.data, True
        for start in range(0, len(data), CHUNK_SIZE):
            yield data[start : start + CHUNK_SIZE]
        self.request("end of read")
        if file.data is not data:
            raise SourceChanged(f"{entry.path} changed while it was read")
        is_handed_out = "read_once" in self._habits and file.author == "producer"
        if is_handed_out and self._find(entry.path) is file:
            self.server.remove(self._on_server(entry.path), "download")

    def stage_copy(self, upload, original):
        if "server_copy" not in self._habits:
            return False
        self.request("copy")
        data, turn = self._require(original.entry).data, next(self.server.turns)
        self.stage(upload, [data + b"?" if turn == "spoils" else data])
        if turn == "refuses":
            raise NeedsOperator(f"{self.server.name} refuses to copy")
        upload.proof = None
        return True

    def ask_md5(self, staged):
        if "server_hash" not in self._habits:
            return None
        self.request("hash")
        file, turn = self._find(staged.path), next(self.server.turns)
        if not file or turn == "refuses":
            return None
        return hashlib.md5(b"?" if turn == "spoils" else file.data).hexdigest()

    def delete(self, entry):
        def apply():
            self._require(entry)
            self.server.remove(self.server.path_for(self._on_server(entry.path)), FILEMOVER)

        self._change("remove", apply)

    def delete_folder(self, path):
        self.request("remove folder")
        server, inner = self.server, self._on_server(path)
        if not any(folder_of(each) == inner for each in (*server.files, *server.folders)):
            server.folders.discard(inner)

    def _acknowledge(self, upload):
        self.server.observer.acknowledged(self.server, upload.token)

    def _require_room(self):
        if self.server.fault == "full":
            raise TryLater(f"{self.server.name} is full", "free some space")

    def _require_free(self, path, *, replace):
        if self.server.fault == "refusing":
            raise NeedsOperator(f"{self.server.name} denies access to {path}")
        if self._is_spelled_otherwise(path):
            raise NameTaken(f"{path} exists in another letter case")
        if not replace and self._on_server(path) in self.server.files:
            raise NameTaken(f"{path} exists")


class FileClient(Client, RenamingStore):
    """A client of a file system, such as the local disk or an SFTP server."""

    def stage(self, upload, chunks):
        self.server.is_published[upload.token] = False
        self.request("stage")
        path, is_synced = staging_path(upload), "local" not in self._habits
        self._require_allowed(path)
        if upload.in_place:
            self._require_free(path, replace=upload.replace)
        file = File(b"", self.server.now, FILEMOVER, is_open=True, is_synced=is_synced)
        file.token = upload.token
        self.server.put(self._on_server(path), file)
        if upload.size == 0:
            self.server.finish(file, b"")  # An empty file is whole as soon as it exists.
        data = b"".join(chunks)
        file.data = data[: len(data) // 2]
        if data:
            self._require_room()
        label = "publish" if upload.in_place else "write"
        mtime = None if "fixed_times" in self._habits else upload.mtime
        self._change(label, lambda: self.server.finish(file, data, mtime))
        upload.has_mtime = mtime is not None
        if upload.in_place:
            self._acknowledge(upload)
        elif "stages_together" in self._habits and not upload.blind and self._find(path) is file:
            upload.proof = Proof("read-back", hashlib.md5(file.data).hexdigest())

    def stage_together(self, contents):
        for upload, content in contents:
            with suppress(NeedsOperator):
                self.stage(upload, [content])

    def _require_allowed(self, path):
        if "refused_dot_files" in self._habits and "/." in path:
            raise NeedsOperator(f"{self.server.name} refuses the name {path}")

    def make_folder(self, path):
        self.request("make folder")
        self.server.make_folder(self._on_server(path))

    def is_untouched(self, aside, entry):
        is_same, file = super().is_untouched(aside, entry), self._find(aside)
        is_busy = file and file.is_open and file.author != FILEMOVER and "local" in self._habits
        return is_same and not is_busy

    def remove_source(self, entry, token):
        def apply():
            if self._is_spelled_otherwise(entry.path):
                raise NotFound(f"{entry.path} is gone")
            if self._require(entry).is_open:
                raise NotReady(f"{entry.path} is still open for writing")
            self.server.remove(self._on_server(entry.path), FILEMOVER)

        if "shown_writers" in self._habits and self._shows_writers:
            self._change("remove", apply)
        else:
            super().remove_source(entry, token)

    def publish(self, upload):
        super().publish(upload)
        self._acknowledge(upload)

    def rename(self, old, new, *, replace):
        def apply():
            if self._on_server(old) not in self.server.files:
                raise NotFound(f"{old} is gone")
            if folder_of(self._on_server(new)) not in self.server.folders:
                raise NotFound(f"the folder of {new} is missing")
            self._require_allowed(new)
            self._require_free(new, replace=replace or "overwriting_rename" in self._habits)
            self.server.rename(self._on_server(old), self._on_server(new))

        if "overwriting_rename" in self._habits and not replace and self.stat(new):
            raise NameTaken(f"{new} exists")
        self._change("remove" if ".gone" in old + new else "publish", apply)

    def unlink(self, path):
        def apply():
            if self._on_server(path) not in self.server.files:
                raise NotFound(f"{path} is gone")
            self.server.remove(self._on_server(path), FILEMOVER)

        self._change("remove", apply)

    def sync(self, uploads):
        self.request("sync")
        for upload in uploads:
            path = self._on_server(staging_path(upload))
            with suppress(KeyError):
                self.server.files[path].is_synced = True
            self.server.sync_folder(folder_of(path))

    def sync_folders(self, folders):
        self.request("sync")
        for folder in folders:
            self.server.sync_folder(self._on_server(folder))


class ObjectClient(Client):
    """A client of an object store, which has no rename."""

    def _entry(self, path, file):
        return super()._entry(path, file)._replace(md5=hashlib.md5(file.data).hexdigest())

    def stage(self, upload, chunks):
        self.server.is_published[upload.token] = False
        file = File(b"".join(chunks), kernel.now, FILEMOVER, token=upload.token)
        upload.proof = Proof("server-md5")
        if "one_request" in self._habits and len(file.data) <= _LARGEST_SINGLE_REQUEST:
            upload.deferred = file
            return
        self._require_room()
        if "blocks" in self._habits:
            self._change("write", lambda: self.server.blocks.update({upload.path: file}))
        else:
            self._change("write", lambda: self.server.uploads.update({upload.token: file}))

    def _staged_file(self, upload):
        blocks = self.server.blocks.get(upload.path)
        ours = blocks if blocks and blocks.token == upload.token else None
        return upload.deferred or self.server.uploads.get(upload.token) or ours

    def staged(self, upload):
        self.request("stat")
        file = self._staged_file(upload)
        return self._entry(upload.path, file) if file else None

    def publish(self, upload):
        def apply():
            if not (file := self._staged_file(upload)):
                kind = TryLater if "blocks" in self._habits else NotFound
                raise kind(f"the upload to {upload.path} is gone")
            self._require_room()
            self._require_free(upload.path, replace=upload.replace)
            self.server.uploads.pop(upload.token, None)
            self.server.put(upload.path, File(file.data, kernel.now, FILEMOVER, token=file.token))

        self._change("publish", apply)
        self._acknowledge(upload)

    def discard(self, upload):
        if not upload.deferred:
            self._change("remove", lambda: self.server.uploads.pop(upload.token, None))


class PostClient(Sender, Client):
    """A client of a web API or a mailbox, whose owner has each file as soon as it is sent."""

    def send(self, upload, envelope, content):
        self._post(upload, content)
        self._acknowledge(upload)

    def _post(self, upload, content, *, is_observed=True):
        def apply():
            self._require_room()
            self._require_free(upload.path, replace=True)
            self.server.is_published[upload.token] = True
            if is_observed:
                data = Path(content.content).read_bytes()
                self.server.put(upload.path, File(data, kernel.now, FILEMOVER, token=upload.token))
            if upload.path in self.server.files:
                self.server.remove(upload.path, "consumer")

        self.server.is_published.setdefault(upload.token, False)
        self._change("publish", apply)


class MailClient(PostClient):
    """Has the real mail backend choose the recipients. The oracle watches the first of them."""

    def stage(self, upload, chunks):
        self.server.is_published[upload.token] = False
        super().stage(upload, chunks)

    def send(self, upload, envelope, content):
        def post(recipients):
            self._post(upload, content, is_observed=RECIPIENTS[0] in recipients)

        self.request("recipients")
        MemoryMailSender(self.server.refusals, post).send(upload, envelope, content)
        self._acknowledge(upload)


class LocalClient:
    """Sends the calls for some local folders to a memory server, and the rest to the real disk."""

    folders_at_once = 1

    def __init__(self, server, roots, real):
        self._clients = {root: FileClient(server, root) for root in roots}
        self._real = real

    def __getattr__(self, method):
        def call(*arguments, **options):
            if method in ("sync", "sync_folders", "free_names"):
                arguments = (list(arguments[0]),)
            client = self._client_for(arguments[0] if arguments else "")
            return getattr(client, method)(*arguments, **options)

        return call

    def _client_for(self, subject):
        if isinstance(subject, list):
            subject = subject[0] if subject else ""
        path = getattr(subject, "path", subject)
        for root, client in self._clients.items():
            if path.startswith(root):
                return client
        return self._real
