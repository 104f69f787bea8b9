"""A real ProFTPD server, which speaks FTP, FTPS or SFTP."""

import base64
import hashlib
import os
import textwrap

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.servers import certificates, debian
from tests.servers.loopback import Daemon

USER = "partner"
PASSWORD = "correct horse"
_PASSWORD_HASH = "$5$tests$h/raKQxkrP0gO3KG9G5FlF/3pa0SjlvbXJ0hITqzKK5"


class ProFtpd(Daemon):
    """A server of `folder`, as in `ProFtpd(folder, "sftp", "MaxClientsPerUser 2")`.

    `protocol` is `ftp`, `ftps` or `sftp`. `directives` are lines of proftpd.conf, and each takes
    the place of a usual line with the same first word. They are put inside `<Directory />` if
    ProFTPD allows them only there, as it does `HideFiles`. With SFTP, `key_file` logs in too.
    Under uid_wrapper the server believes that it is root, so it starts alike for everyone.
    """

    def __init__(self, folder, protocol="ftp", *directives):
        super().__init__(folder)
        self.protocol, self.directives = protocol, directives
        self.options = {
            "type": "sftp" if protocol == "sftp" else "ftp",
            "host": "127.0.0.1",
            "port": str(self.port),
            "user": USER,
            "password": PASSWORD,
        }
        if protocol == "ftp":
            self.options["tls"] = "none"
        elif protocol == "ftps":
            self.certificate = certificates.issue(self.private)
            self.options["ca_file"] = str(self.certificate.ca_file)
        else:
            digest = hashlib.sha256(base64.b64decode(_make_key(self.private / "host_key"))).digest()
            self.options["host_key"] = "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
            self.key_file = self.private / "user_key"
            lines = textwrap.fill(_make_key(self.key_file), 70)
            (self.private / "authorized_keys").write_text(
                f"---- BEGIN SSH2 PUBLIC KEY ----\n{lines}\n---- END SSH2 PUBLIC KEY ----\n"
            )

    @property
    def log(self):
        return "".join(each.read_text(errors="replace") for each in self.private.glob("*.log"))

    def start(self):
        root = debian.unpack("proftpd-core", "proftpd-mod-crypto")
        wrapper = next(debian.unpack("libuid-wrapper").glob("usr/lib/**/libuid_wrapper.so"))
        environment = debian.library_path(root) | {"LD_PRELOAD": str(wrapper), "UID_WRAPPER": "1"}
        environment["UID_WRAPPER_ROOT"] = "1"
        accounts = {
            "passwd": f"{USER}:{_PASSWORD_HASH}:{os.getuid()}:{os.getgid()}::{self.folder}:/bin/sh",
            "group": f"{USER}:x:{os.getgid()}:",
        }
        for name, line in accounts.items():
            (self.private / name).write_text(line + "\n")
            (self.private / name).chmod(0o600)
        replaced = {line.split()[0] for line in self.directives}
        lines = [line for line in self._usual_lines(root) if line.split()[0] not in replaced]
        for line in self.directives:
            lines += ["<Directory />", line, "</Directory>"] if line.startswith("Hide") else [line]
        settings = self.private / "proftpd.conf"
        settings.write_text("\n".join(lines) + "\n")
        self.launch([root / "usr/sbin/proftpd", "-n", "-c", settings], environment)

    def _usual_lines(self, root):
        private = self.private
        yield f"ModulePath {root}/usr/lib/proftpd"
        yield from ("DefaultAddress 127.0.0.1", f"Port {self.port}", "SocketBindTight on")
        yield from ("UseIPv6 off", "UseReverseDNS off", "DelayTable none", "DelayEngine off")
        yield from (f"PidFile {private}/pid", f"ScoreboardFile {private}/scoreboard")
        yield from ("ControlsEngine off", "WtmpLog off", "TransferLog none")
        yield from (f"AuthUserFile {private}/passwd", f"AuthGroupFile {private}/group")
        yield from ("AuthOrder mod_auth_file.c", "RequireValidShell off", "UseFtpUsers off")
        yield "RootLogin on"  # The account has the id of whoever runs the tests.
        # Debian's proftpd.conf has the first, and resuming needs the second.
        yield from ("AllowOverwrite on", "AllowStoreRestart on")
        if self.protocol == "ftps":
            yield from ("LoadModule mod_tls.c", "TLSEngine on", "TLSRequired on")
            yield f"TLSLog {private}/tls.log"
            yield f"TLSECCertificateFile {self.certificate.cert_file}"
            yield f"TLSECCertificateKeyFile {self.certificate.key_file}"
        elif self.protocol == "sftp":
            yield from ("LoadModule mod_sftp.c", "SFTPEngine on", f"SFTPLog {private}/sftp.log")
            yield f"SFTPHostKey {private}/host_key"
            yield f"SFTPAuthorizedUserKeys file:{private}/authorized_keys"


def _make_key(path):
    """Write a key in the PEM form that mod_sftp reads, and return its public half in base64."""
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    path.write_bytes(key.private_bytes(certificates.PEM, form, serialization.NoEncryption()))
    path.chmod(0o600)
    line = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    return line.split()[1].decode()
