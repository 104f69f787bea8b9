"""A real Samba server on loopback, with all its state in a private folder."""

import getpass
import os
import subprocess
import sysconfig
import uuid
from functools import cache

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
    return root / "usr/sbin/smbd", root / "usr/bin/pdbedit", debian.library_path(root, libraries)


class ShareSite(FolderSite):
    refused_characters = '\\:*?"<>|'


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
        _, pdbedit, environment = _programs()
        subprocess.run(
            [pdbedit, "-s", self._configuration, "-a", "-t", "-u", getpass.getuser()],
            input=f"{PASSWORD}\n{PASSWORD}\n".encode(),
            env=os.environ | environment,
            capture_output=True,
            check=True,
        )

    def start(self):
        smbd, _, environment = _programs()
        command = [smbd, "-F", "--no-process-group", "-s", self._configuration, "-l", self.private]
        # smbd ends when its input closes, and then signals its whole process group.
        self.launch(command, environment, stdin=subprocess.PIPE, start_new_session=True)
