"""Real SFTP servers of other makers than OpenSSH and ProFTPD, each for a `with` block."""

import asyncio
import os
import shlex
import subprocess
import threading
from functools import partial

from tests.servers import debian
from tests.servers.loopback import Daemon, Server
from tests.servers.openssh import PASSWORD, PASSWORD_HASH, USER, fingerprint, make_key


class _WithKeys(Server):
    """A server whose `options` log in by key. It takes the password too."""

    def __init__(self, folder):
        super().__init__(folder)
        self.host_key = make_key(self.private / "host_key")
        self.key_file = make_key(self.private / "user_key")
        self.options = {
            "type": "sftp",
            "host": "127.0.0.1",
            "port": str(self.port),
            "user": USER,
            "key_file": str(self.key_file),
            "host_key": fingerprint(f"{self.host_key}.pub"),
        }


class Rclone(_WithKeys, Daemon):
    """`rclone serve sftp`, which is built on Go's SSH library, as SFTPGo is."""

    def start(self):
        program, environment = debian.program("rclone", "rclone")
        command = [program, "serve", "sftp", self.folder, "--addr", f"127.0.0.1:{self.port}"]
        command += ["--config", os.devnull, "--cache-dir", self.private, "--dir-cache-time", "0s"]
        command += ["--key", self.host_key, "--authorized-keys", f"{self.key_file}.pub"]
        self.launch([*command, "--user", USER, "--pass", PASSWORD], environment)


class Dropbear(_WithKeys, Daemon):
    """Dropbear with the Green End SFTP server. It drops more than five logins at once.

    nss_wrapper shows it one made-up account, whose sessions start in `folder`.
    """

    def start(self):
        root = debian.unpack("dropbear-bin", "gesftpserver")
        wrapper = next(debian.unpack("libnss-wrapper").glob("usr/lib/**/libnss_wrapper.so"))
        home, environment = self.private / "home", debian.library_path(root)
        (home / ".ssh").mkdir(0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
        (home / ".ssh/authorized_keys").touch(0o600)
        (home / ".ssh/authorized_keys").write_text((self.private / "user_key.pub").read_text())
        ids = f"{os.getuid()}:{os.getgid()}"
        (self.private / "passwd").write_text(f"{USER}:{PASSWORD_HASH}:{ids}::{home}:/bin/sh\n")
        (self.private / "group").write_text(f"{USER}:x:{os.getgid()}:\n")
        key = self.private / "dropbear_key"
        convert = [root / "usr/bin/dropbearconvert", "openssh", "dropbear", self.host_key, key]
        subprocess.run(convert, env=environment, check=True, capture_output=True)
        environment |= {
            "LD_PRELOAD": str(wrapper),
            "NSS_WRAPPER_PASSWD": str(self.private / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.private / "group"),
        }
        sftp = shlex.quote(str(root / "usr/libexec/gesftpserver"))
        command = [root / "usr/sbin/dropbear", "-FE", "-p", f"127.0.0.1:{self.port}", "-r", key]
        command += ["-P", self.private / "pid", "-c", f"cd {shlex.quote(str(self.folder))}; {sftp}"]
        self.launch(command, environment)


class AsyncSsh(_WithKeys):
    """An asyncssh server in a thread.

    With `sessions`, it refuses each further login as if its credentials were wrong. `settings` go
    to `asyncssh.listen`.
    """

    def __init__(self, folder, sessions=None, **settings):
        super().__init__(folder)
        self.sessions = sessions
        self.settings = settings
        self.refused = 0
        self._open = set()
        self._thread = None

    def start(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listener = self._run(self._listen())

    def stop(self):
        if self._thread:
            self._run(self._close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._thread = None

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _close(self):
        self._listener.close()
        for connection in list(self._open):
            connection.abort()
            await connection.wait_closed()

    async def _listen(self):
        import asyncssh

        server, user_key = self, asyncssh.read_public_key(f"{self.key_file}.pub")

        class Account(asyncssh.SSHServer):
            def connection_made(self, connection):
                self.connection = connection

            def connection_lost(self, error):
                server._open.discard(self.connection)

            def password_auth_supported(self):
                return True

            def public_key_auth_supported(self):
                return True

            def validate_password(self, user, password):
                return (user, password) == (USER, PASSWORD) and server._admit(self.connection)

            def validate_public_key(self, user, key):
                return (user, key) == (USER, user_key) and server._admit(self.connection)

        return await asyncssh.listen(
            "127.0.0.1",
            self.port,
            server_factory=Account,
            server_host_keys=[self.host_key],
            sftp_factory=partial(asyncssh.SFTPServer, chroot=os.fsencode(self.folder)),
            config=None,
            gss_host=None,
            **self.settings,
        )

    def _admit(self, connection):
        if self.sessions and len(self._open - {connection}) >= self.sessions:
            self.refused += 1
            return False
        self._open.add(connection)
        return True
