"""A message with one attachment, which is encoded while it is sent."""

import base64
import re
from collections.abc import Iterator, Sequence
from email.header import Header
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formataddr, formatdate, parseaddr
from math import ceil
from typing import NamedTuple

from filemover.backends.base import Envelope
from filemover.backends.media_types import media_type
from filemover.backends.parts import Body, Part
from filemover.errors import os_errors
from filemover.text.names import printable
from filemover.text.templates import Template

_BYTES_IN_A_LINE = 57
_LINES_AT_ONCE = 1024
_PLAIN = re.compile(r"[\w .,:()+-]*", re.ASCII)
_PLACEHOLDER = "attachment"


class Draft(NamedTuple):
    """What all the messages of a connection have in common."""

    sender: str
    recipients: Sequence[str]
    subject: Template
    body: Template


class Message:
    """A message as SMTP carries it. No line starts with a dot, since both parts are base64."""

    def __init__(self, draft: Draft, envelope: Envelope, name: str, content: Part) -> None:
        # The newer policies would decode a file name that looks like an encoded word, and so let
        # it add headers.
        mail = MIMEMultipart(policy=compat32.clone(linesep="\r\n"))
        sender = parseaddr(draft.sender)
        subject = printable(draft.subject.render(envelope.values).strip())
        mail["From"] = formataddr(sender)
        mail["To"] = ", ".join(draft.recipients)
        mail["Subject"] = subject if _PLAIN.fullmatch(subject) else _encoded(subject)
        mail["Date"] = formatdate(localtime=True)
        # The id is the same at each attempt, so that a mailbox can drop a duplicate.
        mail["Message-ID"] = f"<{envelope.identity}@{sender[1].partition('@')[2]}>"
        mail["Auto-Submitted"] = "auto-generated"
        lines = draft.body.render(envelope.values).splitlines()
        text = "\r\n".join(lines).encode(errors="backslashreplace").decode()
        mail.attach(MIMEText(text + "\r\n", "plain", "utf-8"))
        mail.attach(_attachment(printable(name)))
        self._head, _, self._tail = mail.as_bytes().rpartition(_PLACEHOLDER.encode() + b"\r\n")
        self._content = content
        encoded_size = 4 * ceil(content.size / 3) + 2 * ceil(content.size / _BYTES_IN_A_LINE)
        self.size = len(self._head) + encoded_size + 2 + len(self._tail)

    def __iter__(self) -> Iterator[bytes]:
        yield self._head
        with Body(self._content, None) as body, os_errors("read the scratch file"):
            while piece := body.read(_BYTES_IN_A_LINE * _LINES_AT_ONCE):
                yield base64.encodebytes(piece).replace(b"\n", b"\r\n")
        yield b"\r\n" + self._tail


def _encoded(subject: str) -> str:
    return Header(subject, "utf-8", header_name="Subject").encode()


def _attachment(name: str) -> MIMEBase:
    kind = media_type(name)
    # A message that is attached as such may not be base64, and its line ends would change.
    kind = "application/octet-stream" if kind.startswith("message/") else kind
    part = MIMEBase(*kind.split("/"))
    part["Content-Transfer-Encoding"] = "base64"
    filename = name if _PLAIN.fullmatch(name) else ("utf-8", "", name)
    part.add_header("Content-Disposition", "attachment", filename=filename)
    part.set_payload(_PLACEHOLDER)
    return part
