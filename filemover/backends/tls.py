"""The certificates that TLS clients trust, and the remedies for an untrusted one."""

import ssl
from pathlib import Path

from filemover.errors import LoginRefused, NeedsOperator

_EXPIRED_OR_EARLY = (9, 10)
_WRONG_NAME = (62, 64)


def verifying_context(ca_file: Path | None) -> ssl.SSLContext:
    """Return a context that trusts only `ca_file`, or else this machine's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise NeedsOperator(
            f"cannot use {ca_file}: {cause}", "set ca_file to a file of PEM certificates"
        ) from None
    # This lets `ca_file` hold just the server's own certificate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def untrusted_error(error: ssl.SSLCertVerificationError, host: str) -> LoginRefused:
    if error.verify_code in _WRONG_NAME:
        remedy = "connect by the host name that the certificate was made for"
    elif error.verify_code in _EXPIRED_OR_EARLY:
        remedy = "check this machine's clock, then ask the server's owner to renew it"
    else:
        remedy = "get the certificate of its issuer from the server's owner, and set ca_file"
    reason = error.verify_message.rstrip(".")
    return LoginRefused(f"the certificate of {host} is not trusted: {reason}", remedy)
