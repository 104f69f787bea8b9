"""The certificates that TLS clients trust and show, and the remedies for a refused one."""

import re
import ssl
from pathlib import Path
from typing import Any, NoReturn

from filemover.errors import LoginRefused, NeedsOperator

_EXPIRED_OR_EARLY = (9, 10)
_WRONG_NAME = (62, 64)
_PEM_CERTIFICATE = re.compile(rf"{ssl.PEM_HEADER}[^-]*{ssl.PEM_FOOTER}")
# A server sends one of these alerts if it misses or distrusts the client's certificate.
_CLIENT_REFUSED = re.compile(r"ALERT_(\w*CERTIFICATE\w*|UNKNOWN_CA)")


class _NameCheck:
    """A handshake that checks the host name, unless `ca_file` has that very certificate."""

    def do_handshake(self: Any, *arguments: object) -> None:
        super().do_handshake(*arguments)  # type: ignore[misc]
        if self.getpeercert(binary_form=True) in self.context.pinned:
            return
        from urllib3.util.ssl_match_hostname import CertificateError, match_hostname

        try:
            match_hostname(self.getpeercert(), self.server_hostname, True)
        except CertificateError as mismatch:
            error = ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, str(mismatch))
            error.verify_code, error.verify_message = _WRONG_NAME[0], str(mismatch)
            raise error from None


class _PinningContext(ssl.SSLContext):
    sslsocket_class = type("PinningSocket", (_NameCheck, ssl.SSLSocket), {})
    sslobject_class = type("PinningObject", (_NameCheck, ssl.SSLObject), {})
    pinned: set[bytes]


def verifying_context(ca_file: Path | None) -> ssl.SSLContext:
    """Return a context that trusts only `ca_file`, or else this machine's authorities."""
    context = _trusting_only(ca_file) if ca_file else ssl.create_default_context()
    # This lets `ca_file` hold just the server's own certificate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _trusting_only(ca_file: Path) -> ssl.SSLContext:
    context = _PinningContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False  # `_NameCheck` takes its place.
    try:
        context.load_verify_locations(ca_file)
        blocks = _PEM_CERTIFICATE.findall(ca_file.read_text("latin-1"))
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise NeedsOperator(
            f"cannot use {ca_file}: {cause}", "set ca_file to a file of PEM certificates"
        ) from None
    context.pinned = set(map(ssl.PEM_cert_to_DER_cert, blocks))
    return context


def load_client_certificate(
    context: ssl.SSLContext, certificate: Path, key: Path | None, passphrase: str | None
) -> None:
    """Make `context` show this certificate. Without `key`, its file must hold the key too."""

    def refuse_locked_key() -> NoReturn:
        raise NeedsOperator(f"the key in {key or certificate} is locked", "set passphrase")

    try:
        context.load_cert_chain(certificate, key, passphrase or refuse_locked_key)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause, remedy = f"{key or 'the key'} does not belong to it", "correct client_key"
        else:
            cause = "it is not a PEM certificate with a PEM key"
            cause += ", or the passphrase is wrong" if passphrase else ""
            remedy = "name the key in client_key; convert a .pfx or .p12 with openssl pkcs12"
        raise NeedsOperator(f"cannot use {certificate}: {cause}", remedy) from None
    except OSError as error:
        raise NeedsOperator(
            f"cannot read {certificate} or its key: {error.strerror}",
            "put it back where filemover's user can read it",
        ) from None


def refuses_client(error: ssl.SSLError) -> bool:
    """Return True if the server has ended the handshake over the client's certificate."""
    return bool(_CLIENT_REFUSED.search(getattr(error, "reason", None) or ""))


def untrusted_error(error: ssl.SSLCertVerificationError, host: str) -> LoginRefused:
    if error.verify_code in _WRONG_NAME:
        remedy = (
            "connect by the host name that the certificate was made for, "
            "or put that very certificate in ca_file"
        )
    elif error.verify_code in _EXPIRED_OR_EARLY:
        remedy = "check this machine's clock, then ask the server's owner to renew it"
    else:
        remedy = "get it, or its issuer's certificate, from the server's owner, and set ca_file"
    reason = error.verify_message.rstrip(".")
    return LoginRefused(f"the certificate of {host} is not trusted: {reason}", remedy)
