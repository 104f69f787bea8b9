"""A real PostgreSQL server on loopback, and an empty schema in it for each journal."""

import atexit
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filemover.system.secrets import Secret, Vault
from tests.servers import debian
from tests.servers.site import free_port, wait_until

USER = "filemover"
PASSWORD = "hunter2-of-the-journal"


class Schema(NamedTuple):
    url: str

    @property
    def secret(self):
        return Secret(self.url, Vault(Path(), Path()))

    def run(self, sql, values=()):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql.replace("?", "%s"), values or None)
            return cursor.fetchall() if cursor.description else []


def new_schema():
    return _shared_server().new_schema()


@cache
def _shared_server():
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server


def _programs(folder):
    """Return the folder with initdb, and the environment to run it in."""
    if installed := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return installed[-1].parent, {}
    root = debian.unpack("postgresql")
    if os.geteuid() == 0:
        # The user that it runs as cannot enter root's cache. LLVM, for its JIT, is most of it.
        unneeded = shutil.ignore_patterns("libLLVM*", "libz3*", "bitcode", "locale", "doc", "man")
        root = shutil.copytree(root, folder / "programs", symlinks=True, ignore=unneeded)
    return next(root.glob("usr/lib/postgresql/*/bin/initdb")).parent, debian.library_path(root)


class Postgres:
    """A private server, for use in a `with` block. Only a `durable` one syncs to disk."""

    def __init__(self, durable=False):
        self.port = free_port()
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._durable = durable
        self._process = None

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="postgres-")
        self._folder = Path(self._temporary.name)
        self._data = self._folder / "data"
        self._programs, self._environment = _programs(self._folder)
        self._user = {}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
        (self._folder / "password").write_text(PASSWORD)
        options = ("--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256")
        login = (f"--username={USER}", f"--pwfile={self._folder}/password")
        assert self._launch("initdb", *options, *login).wait() == 0, self.log
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._temporary.cleanup()

    def _launch(self, program, *arguments):
        with open(self._folder / "log", "ab") as log:
            return subprocess.Popen(
                [self._programs / program, "-D", self._data, *arguments],
                env=self._environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._user,
            )

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def start(self, ready="ready to accept connections"):
        """Start the server. A restart takes the same port."""
        starts = self.log.count(ready)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "shared_buffers": "32MB",
            "jit": "off",
            "fsync": "on" if self._durable else "off",
        }
        self._process = self._launch("postgres", *(f"--{k}={v}" for k, v in settings.items()))

        def is_ready():
            assert self._process.poll() is None, self.log
            return self.log.count(ready) > starts

        wait_until(is_ready, "PostgreSQL", 60)

    def stop(self):
        """Stop the server as a crash would, so that it has to recover when it starts again."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    @contextmanager
    def standby(self):
        """Return a second, read-only server that has this server's present data."""
        with Postgres() as standby:
            standby.stop()
            self.stop()
            shutil.rmtree(standby._data)
            subprocess.run(["cp", "-a", self._data, standby._data], check=True)
            (standby._data / "standby.signal").touch()
            self.start()
            standby.start("ready to accept read-only connections")
            yield standby

    def new_schema(self):
        name = f"test_{uuid.uuid4().hex[:12]}"
        Schema(self.url).run(f"CREATE SCHEMA {name}")
        return Schema(f"{self.url}?options=-csearch_path%3D{name}")
