"""Follows the changes in several folders of a share over one session."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from threading import Event

from filemover.backends.base import Change
from filemover.backends.smb import messages
from filemover.backends.smb.refusals import Refusal, Status
from filemover.backends.smb.session import Request, Session
from filemover.text import names

# Looking for the replies sends nothing.
_LOOK_EVERY = 0.2
_REOPEN_AFTER = 30.0
# Only a request shows that a firewall has dropped the link, or that the server has frozen.
_ECHO_EVERY = 60.0


class _Watch:
    def __init__(self, session: Session, folder: str, recursive: bool) -> None:
        self._session = session
        self._folder = folder
        self._recursive = recursive
        self._handle = b""
        self._request: Request | None = None
        self._open_at = 0.0

    def poll(self) -> Iterator[Change]:
        try:
            if self._request is None and time.monotonic() >= self._open_at:
                opening = messages.create(self._folder, messages.READ, messages.FOLDER)
                self._handle = messages.handle_in(self._session.call(opening))
                self._arm()
                yield Change(self._folder, None)
            elif self._request is not None and self._session.has_reply(self._request):
                yield from self._collect(self._request)
                self._arm()  # The server keeps what has happened since its last reply.
        except Refusal:
            # The folder is missing or closed to us, which a scan reports. It may come back.
            if self._request is not None:
                self._session.release(self._handle)
            self._request, self._open_at = None, time.monotonic() + _REOPEN_AFTER

    def _arm(self) -> None:
        self._request = self._session.ask(messages.notify(self._handle, recursive=self._recursive))

    def _collect(self, request: Request) -> list[Change]:
        try:
            reply = self._session.reply(request)
        except Refusal as refusal:
            if refusal.status != Status.NOTIFY_ENUM_DIR:
                raise
        else:
            if not messages.is_empty(reply):
                return [
                    Change(self._folder, names.join(self._folder, path), renamed)
                    for path, renamed in messages.changes_in(reply)
                ]
        return [Change(self._folder, None)]  # More has happened than a reply can hold.


def changes(session: Session, folders: Mapping[str, bool], stop: Event) -> Iterator[Change]:
    watches = [_Watch(session, *each) for each in folders.items()]
    echoed = time.monotonic()
    while not stop.is_set():
        if time.monotonic() - echoed >= _ECHO_EVERY:
            with suppress(Refusal):
                session.call(messages.echo())
            echoed = time.monotonic()
        for watch in watches:
            yield from watch.poll()
        stop.wait(_LOOK_EVERY)
