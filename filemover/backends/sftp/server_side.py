"""Copies and hashes that the server makes, by the extensions `copy-data` and `check-file`."""

from contextlib import closing, suppress
from dataclasses import replace

from filemover.backends.base import Original, Proof, Store, Upload
from filemover.backends.renaming import staging_path
from filemover.backends.sftp import packets
from filemover.backends.sftp.packets import Refusal, Request, offset_fields
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.refusals import explain
from filemover.backends.sftp.shell import RemoteMd5
from filemover.errors import SourceChanged, Unreachable

_COPY_DATA = b"copy-data"
_CHECK_FILE = b"check-file"
# The server is silent until it has copied and flushed this much.
_STEP = 64 * 2**20
_MD5_BYTES = 16


def stage_copy(
    store: Store, session: Session, shell_account: str | None, upload: Upload, original: Original
) -> bool:
    if _COPY_DATA not in session.extensions:
        return False
    source, path = original.entry.path, staging_path(upload)
    # Some servers hand a file out only once, so a newer version must not even be opened.
    if not (now := store.stat(source)) or now.stamp != original.entry.stamp:
        raise SourceChanged(f"{source} has changed")
    # An empty upload makes the folders, and gives the file its mode before it has any content.
    store.stage(replace(upload, size=0, resumable=False, mtime=None), iter(()))
    with closing(RemoteMd5(session, shell_account, path)) as remote:
        try:
            _fill(session, path, original, remote)
        except Refusal as refusal:
            raise explain(refusal, f"copy {source}") from None
        if md5 := remote.finish(original.size):
            upload.proof = Proof("server-md5", md5)
    if upload.mtime is not None:
        with suppress(Refusal):
            session.done(session.ask(Request.SETSTAT, path, *packets.time_fields(upload.mtime)))
            upload.has_mtime = True
    return True


def _fill(session: Session, path: str, original: Original, remote: RemoteMd5) -> None:
    handles = []
    try:
        for name, flags in (original.entry.path, packets.FOR_READING), (path, packets.FOR_WRITING):
            handles.append(session.handle(session.ask_to_open(name, flags)))
        source, copy = handles
        for start in range(0, original.size, _STEP):
            original.check_stop()
            at, length = offset_fields(start), min(_STEP, original.size - start)
            span = source, *at, *offset_fields(length), copy, *at
            session.done(session.ask(Request.EXTENDED, _COPY_DATA, *span))
            remote.follow(start + length)
            if packets.FSYNC in session.extensions:
                session.done(session.ask(Request.EXTENDED, packets.FSYNC, copy))
        session.done(session.ask(Request.CLOSE, handles.pop()))
    finally:
        session.forget(*[session.ask(Request.CLOSE, handle) for handle in handles])


def ask_md5(session: Session, path: str) -> str | None:
    """Return the MD5 of a whole file. A server that hangs up or stays silent ends the session."""
    # ProFTPD announces the extension only in later versions of the protocol.
    if _CHECK_FILE in session.extensions or "mod_sftp" in session.link.server_software:
        whole_file = *offset_fields(0), *offset_fields(0), 0
        with suppress(Refusal, Unreachable):
            number = session.ask(Request.EXTENDED, b"check-file-name", path, b"md5", *whole_file)
            # Servers differ in the names that they put before the hash.
            return session.extended(number)[-_MD5_BYTES:].hex()
    return None
