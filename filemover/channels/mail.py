"""Sends notices through the SMTP server in `settings.email`."""

import hashlib
import smtplib
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formataddr, formatdate, parseaddr

from filemover.backends.smtp.session import ContentRefused, translating
from filemover.backends.smtp.settings import Email
from filemover.channels.refusal import MessageRefused
from filemover.journal.outbox import Message


def send(smtp: smtplib.SMTP, settings: Email, address: str, message: Message) -> None:
    """Send the message. Raises MoverError; only `Unreachable` ends the session."""
    name, sender = parseaddr(settings.sender)
    # The message's id is the same at each attempt, so that a mailbox can drop a duplicate.
    identity = hashlib.sha256(f"{message.id} {message.created_at}".encode()).hexdigest()[:24]
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["From"] = formataddr((name, sender))
    mail["To"] = address
    mail["Subject"] = message.subject
    mail["Date"] = formatdate(message.created_at, localtime=True)
    mail["Message-ID"] = f"<{identity}@{sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(message.body, cte="quoted-printable")
    try:
        with translating(settings):
            smtp.send_message(mail, sender, [address])
    except ContentRefused as error:
        raise MessageRefused(error.cause, error.remedy) from None
