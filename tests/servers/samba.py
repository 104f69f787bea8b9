"""A real Samba server on loopback, with all its state in a private folder."""

import getpass
import os
import subprocess
import sysconfig
import uuid
from contextlib import contextmanager
from functools import cache

import smbclient

from tests.servers import debian
from tests.servers.loopback import Daemon, shared
from tests.servers.site import FolderSite

USER = "partner"
PASSWORD = "correct horse"

_CONFIGURATION = """
[global]
server role = standalone server
netbios name = FILES
workgroup = ACME
interfaces = 127.0.0.1
bind interfaces only = yes
smb ports = {port}
disable netbios = yes
multicast dns register = no
load printers = no
disable spoolss = yes
private dir = {private}
lock directory = {private}
state directory = {private}
cache directory = {private}
pid directory = {private}
binddns dir = {private}
ncalrpc dir = {private}/ncalrpc
log file = {private}/smbd.log
username map = {private}/users
{settings}

[files]
path = {folder}
read only = no

[readonly]
path = {folder}
"""


def open_site(kind, servers, folder):
    return shared(Samba, servers, folder.parent / "samba").site(uuid.uuid4().hex[:12])


@cache
def _programs():
    root = debian.unpack("samba", "samba-common-bin")
    libraries = f"usr/lib/{sysconfig.get_config_var('MULTIARCH')}/samba"
    return root, debian.library_path(root, libraries)


class ShareSite(FolderSite):
    refused_characters = '\\:*?"<>|'

    @contextmanager
    def opened(self, path, mode, share="rwd"):
        """Hold a file open over SMB, as another program would. `share` is what others may do."""
        sessions = {}
        login = {"username": USER, "password": PASSWORD, "port": int(self.options["port"])}
        whole = f"//127.0.0.1/files/{self.path(path)}"
        try:
            with smbclient.open_file(
                whole, mode, buffering=0, share_access=share, connection_cache=sessions, **login
            ) as file:
                yield file
        finally:
            smbclient.reset_connection_cache(connection_cache=sessions)


class Samba(Daemon):
    """Shares `folder` as `files` and as `readonly`. `settings` are lines for smb.conf."""

    site_class = ShareSite

    def __init__(self, folder, *settings):
        super().__init__(folder)
        self.options = {
            "type": "smb",
            "host": "127.0.0.1",
            "port": str(self.port),
            "share": "files",
            "user": USER,
            "password": PASSWORD,
        }
        self._configuration = self.private / "smb.conf"
        self._configuration.write_text(
            _CONFIGURATION.format(**vars(self), settings="\n".join(settings))
        )
        # Samba needs a Unix account behind each of its own, so it is given the current one.
        (self.private / "users").write_text(f"{getpass.getuser()} = {USER}\n")
        typed = f"{PASSWORD}\n{PASSWORD}\n".encode()
        self._run("pdbedit", "-a", "-t", "-u", getpass.getuser(), input=typed)

    def is_watched(self):
        """Return True if some client has asked for change notifications."""
        return bytes(self.folder) in self._run("smbstatus", "--notify")

    def _run(self, program, *arguments, **options):
        root, environment = _programs()
        command = [root / "usr/bin" / program, "-s", self._configuration, *arguments]
        return subprocess.check_output(command, env=os.environ | environment, **options)

    def start(self):
        root, environment = _programs()
        smbd = root / "usr/sbin/smbd"
        command = [smbd, "-F", "--no-process-group", "-s", self._configuration, "-l", self.private]
        # smbd ends when its input closes, and then signals its whole process group.
        self.launch(command, environment, stdin=subprocess.PIPE, start_new_session=True)
