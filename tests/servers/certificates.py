"""Throwaway certificates for the servers that speak TLS."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.servers import debian

PEM = serialization.Encoding.PEM


class Certificate(NamedTuple):
    ca_file: Path
    cert_file: Path
    key_file: Path


def issue(folder, address="127.0.0.1", *, expired=False):
    """Create an authority, and its certificate for a server at `address`."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)

    def sign(subject, subject_key, days, *extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=test authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=subject_key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=(now - timedelta(days=2)).replace(tzinfo=None),
            not_valid_after=(now + timedelta(days=days)).replace(tzinfo=None),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(subject_key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(PEM)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    Path(folder).mkdir(parents=True, exist_ok=True)
    made = Certificate(*(Path(folder, name) for name in ("ca.pem", "cert.pem", "key.pem")))
    made.ca_file.write_bytes(
        sign("test authority", ca_key, 30, x509.BasicConstraints(True, None), signs_certificates)
    )
    made.cert_file.write_bytes(sign("test server", key, -1 if expired else 30, names))
    made.key_file.write_bytes(
        key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return made


def self_signed(folder):
    """Create a certificate as `openssl req -x509` does: its own authority, for no real host."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    made = Certificate(*(Path(folder, name) for name in ("cert.pem", "cert.pem", "key.pem")))
    program, environment = debian.program("openssl", "openssl")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", made.key_file, "-out", made.cert_file]
    command = [program, "req", "-x509", "-subj", "/CN=FTP server", *key, *files]
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return made
