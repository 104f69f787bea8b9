"""The other side of an OpenPGP exchange: the real gpg, with keys of every kind."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import debian

PASSPHRASE = "correct hörse $battery"
_DAY = 86400


class Partner:
    """A partner with keys. Each key NAME is exported to `folder` as NAME.pub and NAME.sec."""

    def __init__(self, home, folder):
        self._home, self.folder = home, folder

    def gpg(self, *arguments, content=b"", days_ago=0, passphrase=""):
        command = [
            *("gpg", "--homedir", self._home, "--disable-dirmngr", "--batch", "--yes"),
            *("--trust-model=always", "--pinentry-mode=loopback", "--passphrase", passphrase),
            *([f"--faked-system-time={int(time.time()) - days_ago * _DAY}"] if days_ago else []),
        ]
        result = subprocess.run([*command, *arguments], input=content, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def make_key(self, name, lasts="never", subkeys=("cv25519 encr",), passphrase=""):
        """Make a key that is dated 100 days ago."""
        how = {"days_ago": 100, "passphrase": passphrase}
        self.gpg("--quick-gen-key", name, "ed25519", "sign", lasts, **how)
        for subkey in subkeys:
            self.gpg("--quick-add-key", self.fingerprint(name), *subkey.split(), **how)
        self.export(f"{name}.pub", "--armor", "--export", name)
        self.export(f"{name}.sec", "--export-secret-keys", name, passphrase=passphrase)

    def export(self, file, *arguments, **how):
        (self.folder / file).write_bytes(self.gpg(*arguments, **how))

    def fingerprint(self, name):
        listing = self.gpg("--with-colons", "--list-keys", name).decode().splitlines()
        return next(line.split(":")[9] for line in listing if line.startswith("fpr"))

    def export_revoked(self, name):
        certificate = Path(self._home, "openpgp-revocs.d", f"{self.fingerprint(name)}.rev")
        revocation = certificate.read_bytes().replace(b":-----BEGIN", b"-----BEGIN")
        public = (self.folder / f"{name}.pub").read_bytes()
        (self.folder / f"{name}.revoked").write_bytes(public + revocation)


@contextmanager
def open_partner(folder):
    # The home is not below `folder`, whose path may be too long for the agent's socket.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as home:
        for name in ("gpg", "gpg-agent"):
            path, variables = debian.program(name, "gpg", "gpg-agent")
            if not shutil.which(name):
                patch.setenv("PATH", os.path.dirname(path), prepend=":")
            for variable, value in variables.items():
                patch.setenv(variable, value)
        # The agent ends by itself once its home is gone.
        agent = ["gpg-agent", "--homedir", home, "--daemon", "--s2k-count=65536"]
        subprocess.run(agent, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        partner = Partner(home, folder)
        partner.make_key("acme")
        partner.make_key("bank", subkeys=["rsa2048 encr", "ed25519 sign"])
        partner.make_key("locked", passphrase=PASSPHRASE)
        partner.make_key("lapsed", lasts="50d")
        partner.make_key("ending", subkeys=["cv25519 encr 110d"])
        partner.make_key("stranger", subkeys=[])
        partner.export("bank.subkeys", "--armor", "--export-secret-subkeys", "bank")
        partner.export("acme.subkeys", "--export-secret-subkeys", "acme")
        partner.export_revoked("bank")
        yield partner
