"""The SFTP servers of other makers, and the other ways to OpenSSH.

They are not in `tests.servers.KINDS`, since that would put each into every costly matrix.
"""

from functools import cache

from tests.servers import openssh
from tests.servers.openssh import FOR_SHA1, ONLY_SHA1, PASSWORD, OpenSsh
from tests.servers.other_sftp import AsyncSsh, Dropbear, Rclone
from tests.servers.proftpd import ProFtpd
from tests.servers.proxies import Microsocks, Tinyproxy

_MAKERS = {
    "proftpd": lambda folder: ProFtpd(folder, "sftp"),
    "dropbear": Dropbear,
    "rclone": Rclone,
    "asyncssh": AsyncSsh,
    "socks5": Microsocks,
    "http-proxy": Tinyproxy,
    "jump-host": lambda _: OpenSsh(),
    "only-sha1": lambda _: OpenSsh(config=ONLY_SHA1, host_keys=["rsa"]),
}
PARTNERS = list(_MAKERS)


@cache
def _shared_server(kind, servers, parent):
    return servers.enter_context(_MAKERS[kind](parent / f"{kind}-server"))


def open_partner(kind, servers, folder):
    """Return an empty site, as `tests.servers.open_site` does."""
    server = _shared_server(kind, servers, folder.parent)
    if kind == "only-sha1":
        openssh.install_client()
        options = {"client": "openssh", "ssh_options": FOR_SHA1, "password": PASSWORD}
        return server.site(folder, key_file=None, **options)
    if kind in ("jump-host", "socks5", "http-proxy"):
        site = openssh.open_site("sftp", servers, folder)
        if kind == "jump-host":
            return openssh.behind(server.site(folder), site)
        site.options["proxy"] = server.url
        return site
    return server.site(folder.name)
