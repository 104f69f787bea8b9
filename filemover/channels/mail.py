"""Sends messages through the SMTP server in `settings.email`."""

import hashlib
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formataddr, formatdate, parseaddr

from filemover.backends.tls import untrusted_error, verifying_context
from filemover.channels.refusal import MessageRefused
from filemover.errors import LoginRefused, NeedsOperator, TryLater, Unreachable
from filemover.journal.outbox import Message
from filemover.rules.email import Email

_TOO_LARGE = 552


@contextmanager
def session(settings: Email) -> Iterator[smtplib.SMTP]:
    """Yield a session that is logged in. Raises MoverError."""
    host, port = settings.endpoint
    with _translating(settings):
        if settings.tls == "implicit":
            context = verifying_context(settings.ca_file)
            smtp: smtplib.SMTP = smtplib.SMTP_SSL(
                host, port, timeout=settings.timeout, context=context
            )
        else:
            smtp = smtplib.SMTP(host, port, timeout=settings.timeout)
    try:
        with _translating(settings):
            _log_in(smtp, settings)
        yield smtp
        with suppress(OSError):
            smtp.quit()
    finally:
        smtp.close()


def _log_in(smtp: smtplib.SMTP, settings: Email) -> None:
    smtp.ehlo_or_helo_if_needed()
    if settings.tls == "explicit":
        if not smtp.has_extn("starttls"):
            raise NeedsOperator(
                f"the mail server {settings.host} does not offer TLS",
                "correct the port, or write tls: none to send unencrypted",
            )
        smtp.starttls(context=verifying_context(settings.ca_file))
    if settings.user and settings.password:
        password = settings.password.reveal()
        if not (settings.user + password).isascii():
            raise NeedsOperator("a mail login must be ASCII", "choose another user or password")
        smtp.login(settings.user, password)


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
    with _translating(settings):
        smtp.send_message(mail, sender, [address])


@contextmanager
def _translating(settings: Email) -> Iterator[None]:
    server = "the mail server {}:{}".format(*settings.endpoint)
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise untrusted_error(error, settings.host) from None
    except smtplib.SMTPAuthenticationError as error:
        cause = f"{server} refused the login: {_reply(error.smtp_code, error.smtp_error)}"
        raise LoginRefused(cause, "correct user and password in settings.email") from None
    except smtplib.SMTPRecipientsRefused as error:
        (reply,) = error.recipients.values()
        cause = f"{server} refused the recipient: {_reply(*reply)}"
        raise TryLater(cause, "check the address, and whether the server wants a login") from None
    except smtplib.SMTPResponseException as error:
        cause = f"{server} answered {_reply(error.smtp_code, error.smtp_error)}"
        is_content = isinstance(error, smtplib.SMTPDataError) or error.smtp_code == _TOO_LARGE
        if is_content and error.smtp_code >= 500:
            raise MessageRefused(cause, "check the server's filters and its size limit") from None
        raise TryLater(cause, "check settings.email") from None
    except OSError as error:
        cause = f"cannot use {server}: {error.strerror or error}"
        raise Unreachable(cause, "check it, and host, port and tls in settings.email") from None


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
