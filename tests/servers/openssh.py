"""A real OpenSSH server on loopback.

sshd runs under the cwrap libraries, which show it one made-up account and never let it see that
it is root. So it needs no system user or folder, and behaves alike for every contributor.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filemover.backends.jump_hosts import JumpHost
from tests.servers import debian
from tests.servers.site import FolderSite, free_port, wait_until

USER = "partner"
PASSWORD = "correct horse"
PASSWORD_HASH = "$5$tests$h/raKQxkrP0gO3KG9G5FlF/3pa0SjlvbXJ0hITqzKK5"
_ID = os.getuid() or 4242
_HELPERS = ("openssh-sftp-server", "libnss-wrapper", "libuid-wrapper", "libpam-wrapper")

ONLY_SHA1 = [
    "KexAlgorithms diffie-hellman-group14-sha1",
    "HostKeyAlgorithms ssh-rsa",
    "Ciphers aes128-cbc",
    "MACs hmac-sha1",
]
"""The `config` of an old server, which needs `host_keys=["rsa"]`."""
FOR_SHA1 = {
    "KexAlgorithms": "+diffie-hellman-group14-sha1",
    "HostKeyAlgorithms": "+ssh-rsa",
    "Ciphers": "+aes128-cbc",
}
"""The `ssh_options` that reach it."""


def open_site(kind, servers, folder):
    return _shared_server(servers).site(folder)


@cache
def _shared_server(servers):
    return servers.enter_context(OpenSsh())


class _SiteBehindJumpHost(FolderSite):
    def connection(self, **changes):
        via = JumpHost(self.options["via"], self.jump_host.connection())
        return super().connection(via=via, **changes)


def behind(jump_host, site, name="gate"):
    """Return `site` as it is reached through another, which a rules file must call `name`."""
    reached = _SiteBehindJumpHost(site.folder, site.options | {"via": name}, site.root)
    reached.jump_host = jump_host
    return reached


def make_key(path, kind="ed25519", *options, passphrase=""):
    """Write a private key and its `.pub` file."""
    ssh_keygen("-q", "-t", kind, "-N", passphrase, "-f", path, *options)
    return path


def fingerprint(public_file, digest="sha256"):
    return ssh_keygen("-l", "-E", digest, "-f", public_file).split()[1]


def install_client():
    """Put `ssh` on the PATH of this process and its children, if the machine has none."""
    program, environment = debian.program("ssh", "openssh-client")
    if environment:
        os.environ.update(environment, PATH=f"{os.environ['PATH']}:{Path(program).parent}")


def running_clients(parent=None):
    """Return the folder in /proc of each `ssh` that a process has started and not reaped."""
    found = []
    for child in _children(parent or os.getpid()):
        with suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "ssh\n":
                found.append(Path(f"/proc/{child}"))
    return found


def ssh_keygen(*arguments):
    program, environment = debian.program("ssh-keygen", "openssh-client")
    command = [program, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


class OpenSsh:
    """A private server, for use in a `with` block.

    `arguments` go to `internal-sftp`, as in `OpenSsh("-P", "rename,posix-rename")`. `quirks` are
    names from `sftp_quirks.py`, and `config` has lines for sshd_config, which take precedence.
    """

    def __init__(self, *arguments, quirks=(), config=(), host_keys=("ed25519",)):
        self.arguments = arguments
        self.quirks = quirks
        self.config = config
        self.host_keys = host_keys
        self.port = free_port()
        self._process = None

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="openssh-")
        self.folder = Path(self._temporary.name)
        self.home = self.folder / "home"
        self.home.mkdir()
        self.key_file = make_key(self.folder / "user_key")
        self.authorize(self.key_file)
        for kind in self.host_keys:
            make_key(self.folder / f"host_{kind}", kind, *(("-b", 2048) if kind == "rsa" else ()))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._temporary.cleanup()
        # pam_wrapper copies its settings there, and a killed sshd leaves them behind.
        for copy in Path("/tmp").glob("pam.*/sshd"):
            with suppress(OSError):
                if f"{self.folder}/" in copy.read_text():
                    shutil.rmtree(copy.parent)

    def site(self, folder, **changes):
        """Return a local folder as this server shows it. A change to None removes an option."""
        options = {
            "type": "sftp",
            "host": "127.0.0.1",
            "port": str(self.port),
            "user": USER,
            "key_file": str(self.key_file),
            "host_key": self.fingerprint(),
        } | changes
        Path(folder).mkdir(parents=True, exist_ok=True)
        return FolderSite(folder, {key: each for key, each in options.items() if each is not None})

    def authorize(self, key_file):
        with open(self.folder / "authorized_keys", "a") as keys:
            keys.write(Path(f"{key_file}.pub").read_text())

    def key_line(self, kind=None):
        return (self.folder / f"host_{kind or self.host_keys[0]}.pub").read_text().strip()

    def fingerprint(self, kind=None, digest="sha256"):
        return fingerprint(self.folder / f"host_{kind or self.host_keys[0]}.pub", digest)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def logins(self):
        """Return the number of credentials that the server has judged."""
        return len(re.findall(r"^(?:Failed|Accepted) \S+ for ", self.log, re.MULTILINE))

    def start(self):
        """Start the server with its present attributes. A restart takes the same port."""
        sshd, environment = debian.program("sshd", "openssh-server")
        helpers = debian.unpack(*_HELPERS)
        (self.folder / "sshd_config").write_text("\n".join(self._settings(sshd, helpers)) + "\n")
        with open(self.folder / "log", "ab") as log:
            starts = self.log.count("Server listening")
            self._process = subprocess.Popen(
                [sshd, "-D", "-e", "-f", self.folder / "sshd_config"],
                env=environment | self._account(helpers),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def is_listening():
            assert self._process.poll() is None, self.log
            return self.log.count("Server listening") > starts

        wait_until(is_listening, "sshd")

    def stop(self):
        """Kill the server with all its sessions, as a crash would."""
        if self._process:
            _signal(self.pause(), signal.SIGKILL)
            self._process.wait()
            self._process = None

    def pause(self):
        """Freeze the server and its sessions, with connections open. Return the process ids."""
        self._paused = _freeze(self._process.pid)
        return self._paused

    def resume(self):
        _signal(self._paused, signal.SIGCONT)

    def _settings(self, sshd, helpers):
        subsystem = ["internal-sftp"]
        if self.quirks:
            script = Path(__file__).with_name("sftp_quirks.py")
            server = helpers / "usr/lib/openssh/sftp-server"
            subsystem = [sys.executable, "-IS", str(script), ",".join(self.quirks), str(server)]
        yield from self.config
        yield from (f"HostKey {self.folder}/host_{kind}" for kind in self.host_keys)
        yield f"ListenAddress 127.0.0.1:{self.port}"
        yield f"AuthorizedKeysFile {self.folder}/authorized_keys"
        yield from ("PidFile none", "StrictModes no", "MaxStartups 200", "LogLevel VERBOSE")
        if not any(line.startswith("Subsystem") for line in self.config):
            yield f"Subsystem sftp {shlex.join([*subsystem, *self.arguments])}"
        # From version 9.8 on, sshd is several programs, and bans addresses that fail to log in.
        for part in Path(sshd).parent.parent.glob("lib/openssh/sshd-*"):
            yield f"Sshd{part.name.removeprefix('sshd-')}Path {part}"
            yield "PerSourcePenalties no"

    def _account(self, helpers):
        """Write the account's files, and return the environment in which sshd finds them."""

        def library(name):
            return str(next(helpers.glob(f"usr/lib/**/{name}.so")))

        (self.folder / "pam").mkdir(exist_ok=True)
        module = f"required {library('pam_matrix')} passdb={self.folder}/passdb"
        files = {
            "passwd": f"{USER}:{PASSWORD_HASH}:{_ID}:{_ID}::{self.home}:/bin/sh",
            "group": f"{USER}:x:{_ID}:",
            "passdb": f"{USER}:{PASSWORD}:sshd",
            "pam/sshd": f"auth {module}\naccount {module}\nsession {module}",
        }
        for name, text in files.items():
            (self.folder / name).write_text(text + "\n")
        wrappers = ["libuid_wrapper", "libnss_wrapper"]
        environment = {
            "NSS_WRAPPER_PASSWD": str(self.folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.folder / "group"),
            "UID_WRAPPER": "1",
        } | {f"UID_WRAPPER_INITIAL_{which}{of}ID": str(_ID) for which in "RES" for of in "UG"}
        if "UsePAM yes" in self.config:
            wrappers.append("libpam_wrapper")
            environment |= {"PAM_WRAPPER": "1", "PAM_WRAPPER_SERVICE_DIR": f"{self.folder}/pam"}
        return environment | {"LD_PRELOAD": " ".join(map(library, wrappers))}


def _freeze(process):
    """Stop a process, then those below it, so that it cannot start more meanwhile."""
    _signal([process], signal.SIGSTOP)
    return [process, *(each for child in _children(process) for each in _freeze(child))]


def _children(process):
    children = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == process:
                children.append(int(status.parent.name))
    return children


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)
