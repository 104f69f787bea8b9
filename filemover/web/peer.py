"""Works out where a request comes from, believing only the trusted proxies."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import Request

from filemover.rules.console import Console


class Peer(NamedTuple):
    address: str
    """The client's IP address, also behind a proxy."""
    uses_tls: bool
    is_protected: bool
    """False if the request has crossed a network in the clear, and past the proxy."""
    proxy_user: str
    """The user whom a trusted proxy has logged in, if any."""


def peer_of(request: Request, settings: Console) -> Peer:
    assert request.client
    address, headers = _ip(request.client.host), request.headers
    assert address
    uses_tls = request.scope["scheme"] == "https"
    if not _is_proxy(address, settings):
        return Peer(str(address), uses_tls, uses_tls or address.is_loopback, "")
    # Each proxy appends its client. What stands further left may be made up.
    for hop in reversed(",".join(headers.getlist("X-Forwarded-For")).split(",")):
        if not (_is_proxy(address, settings) and (client := _ip(hop.strip()))):
            break
        address = client
    scheme = headers.get("X-Forwarded-Proto") or urlsplit(settings.url).scheme
    # With two such headers, the proxy has passed on one that the client sent.
    users = headers.getlist(settings.user_header) if settings.user_header else []
    user = users[0].encode("latin-1").decode(errors="replace") if len(users) == 1 else ""
    return Peer(str(address), uses_tls or scheme == "https", True, user)


def is_own_host(host_header: str, settings: Console) -> bool:
    """Return False for a name that someone else's DNS could point at this console."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    own = ("localhost", settings.listen[0], urlsplit(settings.url).hostname, socket.gethostname())
    return bool(_ip(name)) or name in (each.lower() for each in own if each)


def _is_proxy(address: IPv4Address | IPv6Address, settings: Console) -> bool:
    return any(address in network for network in settings.trusted_proxies)


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
