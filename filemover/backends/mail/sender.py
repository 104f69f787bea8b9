"""The client that mails files, and remembers who has one when others have refused it."""

import re
import smtplib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from filemover.backends.base import Envelope, Upload
from filemover.backends.mail.message import Draft, Message
from filemover.backends.parts import Part
from filemover.backends.sending import Sender
from filemover.backends.smtp.session import connect, reply_text, translating
from filemover.backends.smtp.settings import Email
from filemover.core.delivery import PERHAPS, REACHED
from filemover.errors import MoverError, NeedsOperator, ReplyLost, TryLater, Unreachable
from filemover.model import Chunks, Entry, Finding
from filemover.text import names
from filemover.text.units import format_size

_CLOSING = 421
_GO_ON = 354
_NOT_ALLOWED = re.compile(r"^530 |^\d+ 5\.7\.|relay", re.IGNORECASE)

_Refusals = dict[str, str]
"""The server's reply for each address that it does not take."""


class MailSender(Sender):
    def __init__(self, server: Email, draft: Draft, max_size: int) -> None:
        self._server = server
        self._draft = draft
        self.max_size = max_size
        self._smtp = connect(server)

    def list(self, folder: str, recursive: bool) -> Iterator[Entry]:
        raise NeedsOperator("mail can only be sent")

    def read(self, entry: Entry) -> Chunks:
        raise NeedsOperator("mail can only be sent")

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        return None

    def send(self, upload: Upload, envelope: Envelope, content: Part) -> None:
        reached = upload.handle.partition(PERHAPS)[0].removeprefix(REACHED).split()
        pending = [each for each in self._draft.recipients if each.lower() not in reached]
        if not pending:
            return  # Those who had refused it are no longer in `to`.
        message = Message(self._draft, envelope, names.split(upload.path)[1], content)
        self._require_room(upload.path, message.size)
        refusals = self._begin(pending, message.size)
        if accepted := [each.lower() for each in pending if each not in refusals]:
            # If this message ends in doubt, an operator's verdict must not cover the refused.
            _remember(upload, reached, accepted if refusals else None)
            self._send_message(upload.throttle.paced(message) if upload.throttle else message)
            reached += accepted
        if refusals:
            if reached:
                _remember(upload, reached, [])
            raise _refused(refusals, others_have_it=bool(reached))

    def _require_room(self, path: str, size: int) -> None:
        limit = self._smtp.esmtp_features.get("size", "")
        if limit.isdecimal() and 0 < int(limit) < size:
            raise NeedsOperator(
                f"{path} makes a message of {format_size(size)}, "
                f"and the mail server takes {format_size(int(limit))}",
                "compress it with a zip step, or deliver it elsewhere",
            )

    def _begin(self, recipients: Sequence[str], size: int = 0) -> _Refusals:
        """Name the sender and the recipients of a new message."""
        smtp, sender, refusals = self._smtp, self._server.address, {}
        with translating(self._server):
            smtp.rset()
            code, text = smtp.mail(
                sender, [f"SIZE={size}"] if size and smtp.has_extn("size") else []
            )
            if code != 250:
                raise smtplib.SMTPSenderRefused(code, text, sender)
            for address in recipients:
                code, text = smtp.rcpt(address)
                if code == _CLOSING:
                    raise smtplib.SMTPResponseException(code, text)
                if code not in (250, 251):
                    refusals[address] = reply_text(code, text)
        return refusals

    def _send_message(self, pieces: Iterable[bytes]) -> None:
        smtp = self._smtp
        with translating(self._server):
            code, text = smtp.docmd("DATA")
            if code != _GO_ON:
                raise smtplib.SMTPDataError(code, text)
            try:
                for piece in pieces:
                    smtp.send(piece)
            except MoverError:
                smtp.close()  # Nothing else takes back a message that is half sent.
                raise
        try:
            with translating(self._server):
                code, text = smtp.docmd(".")
        except TryLater as error:
            raise ReplyLost(error.cause) from None
        if not 200 <= code < 600:
            raise ReplyLost("the mail server's answer to the message makes no sense")
        if code >= 300:
            with translating(self._server):
                raise smtplib.SMTPDataError(code, text)

    def ping(self) -> None:
        with translating(self._server):
            if self._smtp.noop()[0] == _CLOSING:
                raise Unreachable("the mail server has ended the session")

    def diagnose(self, folder: str, *, writes: bool, removes: bool) -> Iterable[Finding]:
        """Ask whether the server would take each recipient, without sending a message."""
        return [
            Finding(f"the mail server refuses {address}: {reply}", is_error=reply.startswith("5"))
            for address, reply in self._begin(self._draft.recipients).items()
        ]

    def close(self) -> None:
        with suppress(OSError):
            if self._smtp.sock:
                self._smtp.sock.setblocking(False)
                self._smtp.putcmd("QUIT")
        self._smtp.close()


def _remember(upload: Upload, reached: list[str], on_its_way: list[str] | None) -> None:
    """Journal who has the file and, unless the next message is the last, who is about to."""
    handle = REACHED + " ".join(reached)
    if on_its_way is not None:
        handle += PERHAPS + " ".join(on_its_way)
    if handle != (upload.handle or REACHED):
        upload.handle = handle
        upload.remember(upload)


def _refused(refusals: _Refusals, *, others_have_it: bool) -> MoverError:
    listed = ", ".join(f"{address} ({reply})" for address, reply in refusals.items())
    rest = "; the other recipients have the file, and do not get it again" * others_have_it
    cause = f"the mail server refuses {listed}{rest}"
    if all(reply.startswith("4") for reply in refusals.values()):
        return TryLater(cause)
    remedy = "correct or remove the address in the connection's `to`"
    if any(map(_NOT_ALLOWED.search, refusals.values())):
        remedy = f"check that settings.email has a login that may send there, or {remedy}"
    return NeedsOperator(cause, remedy)
