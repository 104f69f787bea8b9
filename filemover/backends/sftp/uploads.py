"""The upload of one file, in two round trips if it is small."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from filemover.backends.base import SMALL_FILE, Proof, StartOver, Upload, Vanished
from filemover.backends.renaming import if_hidden, if_vanished, staging_path
from filemover.backends.sftp import packets, refusals
from filemover.backends.sftp.channels import WAS_SPREAD, Channels
from filemover.backends.sftp.packets import Refusal, Request, Status
from filemover.backends.sftp.protocol import Session
from filemover.backends.sftp.shell import RemoteMd5
from filemover.backends.sftp.streams import Writer
from filemover.errors import MoverError, NameTaken, NeedsOperator
from filemover.model import Access
from filemover.text import names

_FOLDERS_AT_ONCE = 16


def write_hidden(
    session: Session,
    upload: Upload,
    chunks: Iterable[bytes],
    shell_account: str | None,
    channels: Channels,
) -> None:
    """Write a staged copy. Read a small one back at once, and hash a large one on the server."""
    path = staging_path(upload)
    writer = _reopen(session, upload) if upload.offset else _create(session, upload)
    remote = RemoteMd5(session, shell_account if upload.wants_md5 else None, path)
    reading = dating = lookup = None
    try:
        with channels.watching(writer, upload):
            # If the server allows few channels, `md5sum` gets the first.
            open_again = partial(channels.open_again, upload, remote.start)
            length = writer.write(chunks, upload.offset, remote.follow, open_again)
        writer.sync()
        if length <= SMALL_FILE and _may_read_back(session, upload):
            if upload.throttle:
                upload.throttle.spend(length)
            reading = writer.ask_to_read(length + 1)
        writer.close()
        dating = _ask_to_date(session, upload)
        lookup = session.ask(Request.LSTAT, path)
        writer.confirm()
        upload.handle = WAS_SPREAD if writer.is_spread else ""
        upload.has_mtime = _is_done(session, dating)
        if _stored_size(session, upload, lookup) == length:
            md5 = _md5_of_reply(session, reading) if reading else remote.finish(length)
            upload.proof = Proof("read-back" if reading else "server-md5", md5) if md5 else None
    except Refusal as refusal:
        if upload.offset:  # Gateways to object stores write only from the start.
            raise _cannot_append(upload, refusal) from None
        raise _write_failure(session, refusal, upload) from None
    finally:
        remote.close()
        writer.abandon()
        session.forget(reading, dating, lookup)


def write_together(session: Session, contents: Sequence[tuple[Upload, bytes]]) -> None:
    """Write and read back small staged copies, all in two round trips.

    A copy that needs a mode or meets any refusal gets no proof, and is left to `write_hidden`.
    """
    flags = packets.FOR_READING | packets.FOR_WRITING | packets.CREATE | packets.TRUNCATE
    largest = min(SMALL_FILE, session.write_size)
    opening = []
    for upload, content in contents:
        if _may_read_back(session, upload) and upload.mode is None and len(content) <= largest:
            with suppress(NeedsOperator):
                opening.append((upload, content, session.ask_to_open(staging_path(upload), flags)))
    opened = []
    for upload, content, number in opening:
        with suppress(Refusal):
            opened.append((upload, content, Writer(session, session.handle(number), durable=True)))
    sent = []
    for upload, content, writer in opened:
        writer.write([content])
        writer.sync()
        reading = writer.ask_to_read(len(content) + 1)
        writer.close()
        dating = _ask_to_date(session, upload)
        lookup = session.ask(Request.LSTAT, staging_path(upload))
        sent.append((upload, len(content), writer, reading, dating, lookup))
    for upload, length, writer, reading, dating, lookup in sent:
        with suppress(Refusal):
            writer.confirm()
            upload.has_mtime = _is_done(session, dating)
            if session.attributes(lookup).size == length:
                md5 = _md5_of_reply(session, reading)
                upload.proof = Proof("read-back", md5) if md5 else None
        writer.abandon()
        session.forget(reading, dating, lookup)


def write_in_place(session: Session, upload: Upload, chunks: Iterable[bytes]) -> None:
    """Write the final name. A failure ends the session, lest a mailbox take the part for whole."""
    with session.changing():
        writer = _create(session, upload)
        try:
            try:
                writer.write(chunks)
                writer.sync()
                writer.confirm()
                writer.close()
                writer.confirm()
            except Refusal as refusal:
                raise _write_failure(session, refusal, upload) from None
        except MoverError:
            session.close()
            raise
        upload.has_mtime = _is_done(session, _ask_to_date(session, upload))


def _ask_to_date(session: Session, upload: Upload) -> int | None:
    """Ask for the copy's time by its path, since some servers date a file as it is closed."""
    if upload.mtime is None:
        return None
    return session.ask(Request.SETSTAT, staging_path(upload), *packets.time_fields(upload.mtime))


def _is_done(session: Session, request: int | None) -> bool:
    with suppress(Refusal):
        if request is not None:
            session.done(request)
            return True
    return False


def _may_read_back(session: Session, upload: Upload) -> bool:
    # Other servers may not mix reads with writes, or may store a file only as it is closed.
    return session.is_openssh and not upload.in_place and not upload.blind


def _md5_of_reply(session: Session, reading: int) -> str | None:
    with suppress(Refusal):
        return hashlib.md5(session.data(reading), usedforsecurity=False).hexdigest()
    return None


def _stored_size(session: Session, upload: Upload, lookup: int) -> int | None:
    try:
        return session.attributes(lookup).size
    except Refusal as refusal:
        if refusal.missing:
            raise Vanished(
                f"the temporary copy of {upload.path} vanished as soon as it was written",
                if_vanished(upload),
            ) from None
        may_overwrite = not (upload.replace or session.is_openssh)
        if refusal.forbidden and may_overwrite and not _is_shown(session, staging_path(upload)):
            # Every name would look free, and this server's rename may overwrite.
            raise Vanished(
                f"the server does not show the copy of {upload.path}, or whether that name is free",
                f"{if_hidden(upload)}; if it shows no file, set atomic: false and verify: none",
            ) from None
        return None


def _is_shown(session: Session, path: str) -> bool:
    """Return True if STAT works, which some servers allow although they refuse LSTAT."""
    with suppress(Refusal):
        session.attributes(session.ask(Request.STAT, path))
        return True
    return False


def _write_failure(session: Session, refusal: Refusal, upload: Upload) -> MoverError:
    folder = names.split(upload.path)[0]
    return refusals.explain_write(session, refusal, f"write {upload.path}", folder)


def _reopen(session: Session, upload: Upload) -> Writer:
    try:
        handle = _open(session, staging_path(upload), packets.FOR_WRITING, None)
    except Refusal as refusal:
        raise _cannot_append(upload, refusal) from None
    return Writer(session, handle, durable=True)


def _cannot_append(upload: Upload, refusal: Refusal) -> StartOver:
    return StartOver(f"cannot add to the copy of {upload.path}: {refusal}")


def _create(session: Session, upload: Upload) -> Writer:
    path = staging_path(upload)
    folder = names.split(path)[0]
    exclusive = upload.in_place and not upload.replace
    flags = packets.FOR_WRITING | packets.CREATE
    flags |= packets.EXCLUSIVE if exclusive else packets.TRUNCATE
    if _may_read_back(session, upload):
        flags |= packets.FOR_READING
    # The group gets no access until it is known to be the right group.
    mode = upload.mode if upload.mode is None or upload.group is None else upload.mode & 0o700
    try:
        try:
            handle = _open(session, path, flags, mode)
        except Refusal as refusal:
            if not refusal.missing:
                raise
            make_folder(session, folder, upload.folder_access or {})
            handle = _open(session, path, flags, mode)
    except Refusal as refusal:
        is_hidden = not (upload.in_place or upload.staging)
        if refusal.missing:
            remedy = "move away the file that stands where a folder should be"
            if is_hidden:  # ProFTPD answers like this for a name that it hides.
                remedy += f"; if there is none, {if_hidden(upload)}"
            raise NeedsOperator(f"cannot create {upload.path}: {refusal}", remedy) from None
        if exclusive:
            _require_free(session, refusal, path)
        remedy = refusals.IF_NO_HIDDEN_NAMES if is_hidden else refusals.ALLOW
        action = f"create {upload.staging or upload.path}"
        raise refusals.explain_write(session, refusal, action, folder, remedy) from None
    if upload.mode is not None:
        _set_access(session, handle, upload.mode, upload.group)
    return Writer(session, handle, durable=not upload.blind)


def _open(session: Session, path: str, flags: int, mode: int | None) -> bytes:
    try:
        return session.handle(session.ask_to_open(path, flags, mode))
    except Refusal as refusal:
        if not refusal.forbidden or (mode is None and not flags & packets.FOR_READING):
            raise
    # The server may refuse only the mode or the reading.
    return _open(session, path, flags & ~packets.FOR_READING, None)


def _require_free(session: Session, refusal: Refusal, path: str) -> None:
    try:
        session.attributes(session.ask(Request.LSTAT, path))
    except Refusal as second:
        if second.missing:
            if refusal.status != Status.UNSUPPORTED:
                return
            raise NeedsOperator(
                f"cannot create {path}: the server cannot promise not to overwrite",
                "set `if_exists: replace` on the destination",
            ) from None
        raise NeedsOperator(
            f"cannot create {path}, which may exist: {refusal}", refusals.IF_NO_LOOKING
        ) from None
    raise NameTaken(f"{path} exists")


def make_folder(
    session: Session, path: str, restricted: Mapping[str, Access], *, with_parents: bool = True
) -> None:
    parent = names.split(path)[0]
    try:
        _ask_for_folder(session, path, restricted.get(path))
    except Refusal as refusal:
        if refusal.missing and with_parents and parent != path:
            make_folder(session, parent, restricted)
            make_folder(session, path, restricted, with_parents=False)
            return
        if refusal.missing:
            raise
        # Another session may just have made it.
        try:
            session.attributes(session.ask(Request.STAT, path))
        except Refusal as second:
            if second.missing or refusal.forbidden:
                action = f"make the folder {path}"
                raise refusals.explain_write(session, refusal, action, parent) from None
    sync_folders(session, [parent])


def _ask_for_folder(session: Session, path: str, access: Access | None) -> None:
    attributes = packets.attribute_fields(0o700 if access else None)
    try:
        session.done(session.ask(Request.MKDIR, path, *attributes))
    except Refusal as refusal:
        if not (access and refusal.forbidden):
            raise
        # The server may refuse only the mode.
        session.done(session.ask(Request.MKDIR, path, *packets.attribute_fields()))
    if access:
        _set_access(session, path, *access)


def _set_access(session: Session, file: bytes | str, mode: int, group: int | None) -> None:
    """Set the mode of a handle or path. With a `group`, the group bits are for that group only."""
    is_handle = isinstance(file, bytes)
    lookup = Request.FSTAT if is_handle else Request.STAT
    change = Request.FSETSTAT if is_handle else Request.SETSTAT
    if group is not None:
        has_group = False
        with suppress(Refusal):
            found = session.attributes(session.ask(lookup, file))
            if found.owner is not None and found.group != group:
                session.done(session.ask(change, file, *packets.owner_fields(found.owner, group)))
                # Some servers confirm a change that they have not made.
                found = session.attributes(session.ask(lookup, file))
            has_group = found.group == group
        mode = mode if has_group else mode & 0o700
    # The server's umask has narrowed the mode. The server may refuse to widen it.
    session.forget(session.ask(change, file, *packets.attribute_fields(mode)))


def sync_folders(session: Session, folders: list[str]) -> None:
    """Flush folders to disk. OpenSSH opens a folder as it would a file."""
    if packets.FSYNC not in session.extensions:
        return
    for start in range(0, len(folders), _FOLDERS_AT_ONCE):
        opened = {
            folder: session.ask_to_open(folder, packets.FOR_READING)
            for folder in folders[start : start + _FOLDERS_AT_ONCE]
        }
        flushes = {}
        for folder, number in opened.items():
            with suppress(Refusal):
                handle = session.handle(number)
                flushes[folder] = session.ask(Request.EXTENDED, packets.FSYNC, handle)
                session.forget(session.ask(Request.CLOSE, handle))
        for folder, number in flushes.items():
            try:
                session.done(number)
            except Refusal as refusal:
                # From another server, this may only mean that it does not flush folders.
                if refusal.status == Status.FAILURE and session.is_openssh:
                    session.forget(*flushes.values())
                    raise refusals.explain(refusal, f"flush {folder or '.'} to disk") from None
