"""Sets who may use a file or folder on the server."""

from contextlib import suppress

from filemover.backends.sftp.packets import Refusal, Request, attribute_fields, owner_fields
from filemover.backends.sftp.protocol import Session


def initial_mode(mode: int | None, group: int | None) -> int | None:
    """Return the mode to create with. A group gets nothing until it is known to be `group`."""
    return mode if mode is None or group is None else mode & 0o700


def set_access(session: Session, file: bytes | str, mode: int, group: int | None) -> None:
    """Set the mode of a handle or a path. With a `group`, the group bits are only for that one."""
    is_handle = isinstance(file, bytes)
    look, change = (
        (Request.FSTAT, Request.FSETSTAT) if is_handle else (Request.STAT, Request.SETSTAT)
    )
    if group is not None:
        has_group = False
        with suppress(Refusal):
            found = session.attributes(session.ask(look, file))
            if found.owner is not None and found.group != group:
                session.done(session.ask(change, file, *owner_fields(found.owner, group)))
                # Some servers confirm a change that they have not made.
                found = session.attributes(session.ask(look, file))
            has_group = found.group == group
        mode = mode if has_group else mode & 0o700
    # The server's umask has narrowed the mode. Whether it may be widened is the server's say.
    session.forget(session.ask(change, file, *attribute_fields(mode)))
