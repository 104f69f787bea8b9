"""The login to the mail server, and the meanings of its refusals."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filemover.backends.smtp.settings import Email
from filemover.backends.tls import untrusted_error, verifying_context
from filemover.errors import LoginRefused, NeedsOperator, TryLater, Unreachable
from filemover.system.secrets import mask

_CLOSING = 421
_TOO_LARGE = 552
_MECHANISMS = ("PLAIN", "LOGIN", "CRAM-MD5")
_IF_PASSWORD = "correct user and password in settings.email; Microsoft 365 and Gmail may want oauth"
_IF_TOKEN = "check user and oauth.scope in settings.email, and that the account may send by SMTP"


class ContentRefused(NeedsOperator):
    """The server will not take this message, but may take the next."""


@contextmanager
def session(settings: Email) -> Iterator[smtplib.SMTP]:
    """Yield a session that is logged in. Raises MoverError."""
    smtp = connect(settings)
    try:
        yield smtp
        with suppress(OSError):
            smtp.quit()
    finally:
        smtp.close()


def connect(settings: Email) -> smtplib.SMTP:
    host, port = settings.endpoint
    with translating(settings):
        if settings.tls == "implicit":
            context = verifying_context(settings.ca_file)
            smtp: smtplib.SMTP = smtplib.SMTP_SSL(
                host, port, timeout=settings.timeout, context=context
            )
        else:
            smtp = smtplib.SMTP(host, port, timeout=settings.timeout)
        try:
            _log_in(smtp, settings)
        except BaseException:
            smtp.close()
            raise
    return smtp


def _log_in(smtp: smtplib.SMTP, settings: Email) -> None:
    smtp.ehlo_or_helo_if_needed()
    if settings.tls == "explicit":
        if not smtp.has_extn("starttls"):
            raise NeedsOperator(
                f"the mail server {settings.host} does not offer TLS",
                "correct the port, or write tls: none to send unencrypted",
            )
        smtp.starttls(context=verifying_context(settings.ca_file))
        smtp.ehlo_or_helo_if_needed()
    user = settings.user or settings.address
    password = settings.password.reveal() if settings.password else ""
    if not (user + password).isascii():
        raise NeedsOperator("a mail login must be ASCII", "choose another user or password")
    if settings.oauth:
        _log_in_by_token(smtp, settings, user)
    elif settings.password:
        _log_in_by_password(smtp, settings, user, password)


def _log_in_by_password(smtp: smtplib.SMTP, settings: Email, user: str, password: str) -> None:
    offered = smtp.esmtp_features.get("auth", "").upper().split()
    preferred = _MECHANISMS if settings.tls != "none" else ("CRAM-MD5", *_MECHANISMS)
    if not (mechanism := next((each for each in preferred if each in offered), None)):
        raise NeedsOperator(
            f"the mail server {settings.host} offers no login by password",
            "check port and tls in settings.email; or use oauth, or no login at all",
        )
    # smtplib would try a wrong password with each mechanism, which can lock the account.
    smtp.esmtp_features["auth"] = mechanism
    smtp.login(user, password)


def _log_in_by_token(smtp: smtplib.SMTP, settings: Email, user: str) -> None:
    assert settings.oauth
    if "XOAUTH2" not in smtp.esmtp_features.get("auth", "").upper():
        raise NeedsOperator(
            f"the mail server {settings.host} offers no login by OAuth",
            "check host, port and tls in settings.email, or use a password",
        )
    token = settings.oauth.access_token(settings.timeout, settings.ca_file)
    login = f"user={user}\1auth=Bearer {token}\1\1"
    try:
        # A challenge only describes a failure, and wants an empty answer.
        smtp.auth("XOAUTH2", lambda challenge=None: login if challenge is None else "")
    except smtplib.SMTPAuthenticationError:
        settings.oauth.forget(token)
        raise


@contextmanager
def translating(settings: Email) -> Iterator[None]:
    server = "the mail server {}:{}".format(*settings.endpoint)
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise untrusted_error(error, settings.host) from None
    except smtplib.SMTPAuthenticationError as error:
        cause = f"{server} refused the login: {reply_text(error.smtp_code, error.smtp_error)}"
        if error.smtp_code < 500:
            raise Unreachable(cause) from None
        raise LoginRefused(cause, _IF_TOKEN if settings.oauth else _IF_PASSWORD) from None
    except smtplib.SMTPRecipientsRefused as error:
        (reply,) = error.recipients.values()
        cause = f"{server} refused the recipient: {reply_text(*reply)}"
        raise TryLater(cause, "check the address, and whether the server wants a login") from None
    except smtplib.SMTPResponseException as error:
        cause = f"{server} answered {reply_text(error.smtp_code, error.smtp_error)}"
        is_content = isinstance(error, smtplib.SMTPDataError) or error.smtp_code == _TOO_LARGE
        if is_content and error.smtp_code >= 500:
            raise ContentRefused(cause, "check the server's filters and its size limit") from None
        kind = Unreachable if error.smtp_code == _CLOSING else TryLater
        raise kind(cause, "check settings.email") from None
    except OSError as error:
        cause = f"cannot use {server}: {error.strerror or error}"
        raise Unreachable(cause, "check it, and host, port and tls in settings.email") from None


def reply_text(code: int, text: bytes | str) -> str:
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return f"{code} {' '.join(mask(text).split())[:300]}"
