"""Loads the console's certificate and key, for the server and for `check`."""

import ssl

from filemover.errors import NeedsOperator, os_errors
from filemover.rules.console import Tls


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with os_errors(f"read {tls.certificate} and {tls.key}"):
        try:
            # Without a password, OpenSSL would ask for an encrypted key's on the terminal.
            context.load_cert_chain(tls.certificate, tls.key, password=b"")
        except ssl.SSLError:
            raise NeedsOperator(
                f"{tls.certificate} and {tls.key} are not a certificate and its key",
                "give settings.console.tls two PEM files that belong together, "
                "without a passphrase",
            ) from None
    return context
