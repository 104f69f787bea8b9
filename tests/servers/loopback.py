"""The base of the FTP and web servers: a port of their own, a start and a stop."""

import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.servers.site import FolderSite, free_port, wait_for_port


class Server(ABC):
    """A server of `folder` for a `with` block. After `stop`, `start` takes the same port."""

    options = None
    """The server's entry under `connections`."""
    site_class = FolderSite

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.private = Path(tempfile.mkdtemp(prefix="filemover-server-"))

    @abstractmethod
    def start(self): ...

    @abstractmethod
    def stop(self):
        """End every session abruptly. Do nothing if the server has stopped already."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.private)

    def site(self, subfolder=""):
        (self.folder / subfolder).mkdir(parents=True, exist_ok=True)
        return self.site_class(self.folder / subfolder, self.options, subfolder)


class Daemon(Server):
    """A server that is a program."""

    process = None

    def launch(self, command, environment, stdin=subprocess.DEVNULL, **options):
        log = self.private / "output.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                env=os.environ | environment,
                stdin=stdin,
                stdout=output,
                stderr=output,
                **options,
            )
        try:
            wait_for_port(self.port)
        except AssertionError as error:
            self.stop()
            raise AssertionError(f"{error}: {log.read_text()}") from None

    def freeze(self):
        """Leave all connections open, and answer on none."""
        _freeze_family(self.process.pid)

    def stop(self):
        if self.process:
            for pid in _freeze_family(self.process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


def _freeze_family(pid):
    """Stop a process and its descendants, and return their ids. vsftpd's leave its group."""
    try:
        os.kill(pid, signal.SIGSTOP)
    except ProcessLookupError:
        return []
    family = [pid]
    for other in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            parent = Path("/proc", other, "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == pid:
                family += _freeze_family(int(other))
    return family


@cache
def shared(server_class, servers, folder):
    """Return the one server of this class for `folder`, which lasts as long as `servers`."""
    return servers.enter_context(server_class(folder))
