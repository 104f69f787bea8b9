"""`settings.console`: where the console and the API are served, and whom they trust."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from filemover.options import OneOrMore, Options, ReadableFile, Scope, from_text

_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d{1,5})?", re.ASCII)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def _address(text: str, _: Scope) -> tuple[str, int]:
    host, _colon, port = text.strip().rpartition(":")
    if "/" in host or not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ValueError(f"'{text}' is not host:port; write it like 127.0.0.1:9464")
    return host.strip("[]"), int(port)


def _public_url(text: str, _: Scope) -> str:
    """Return the URL as a browser sends it in `Origin`."""
    url = text.strip().lower().rstrip("/")
    if not _URL.fullmatch(url):
        raise ValueError(
            f"'{text}' is not a URL without a path; write it like https://files.example.com"
        )
    return url.removesuffix(_DEFAULT_PORTS[urlsplit(url).scheme])


def _network(text: str, _: Scope) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise ValueError(
            f"'{text}' is not an IP address or network; write it like 10.0.0.5 or 10.0.0.0/24"
        ) from None
    if network.prefixlen == 0:
        raise ValueError(f"'{text}' would trust everyone; give the proxy's own address")
    return network


def _header(text: str, _: Scope) -> str:
    if not re.fullmatch(r"[A-Za-z0-9-]+", text):
        raise ValueError(f"'{text}' is not a header's name; write it like X-Forwarded-User")
    return text


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Address = Annotated[tuple[str, int], from_text(_address)]


class Tls(Options):
    """The console's certificate. A reload takes up a renewed one."""

    certificate: ReadableFile
    """A PEM file with the certificate, followed by those of its issuers."""
    key: ReadableFile
    """A PEM file with its private key, without a passphrase."""


class Console(Options):
    """The web console and the JSON API."""

    listen: Address
    """`host:port`. An address other than loopback needs `tls` or `trusted_proxies`."""
    tls: Tls | None = None
    """Serve HTTPS, with the PEM files `certificate` and `key`."""
    public_url: Annotated[str, from_text(_public_url)] | None = None
    """The address that people open, such as `https://files.example.com`. Notices link to it."""
    trusted_proxies: OneOrMore[Annotated[IPv4Network | IPv6Network, from_text(_network)]] = ()
    """The addresses or networks of the reverse proxies that provide TLS. Only their
    `X-Forwarded-For`, `X-Forwarded-Proto` and `user_header` count."""
    user_header: Annotated[str, from_text(_header)] | None = None
    """The header in which a trusted proxy names the user whom it has logged in."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"listen": value}

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if not (is_loopback(self.listen[0]) or self.tls or self.trusted_proxies):
            raise ValueError(
                f"on {self.listen[0]}, passwords would cross the network unencrypted; "
                "add tls or trusted_proxies, or listen on 127.0.0.1"
            )
        if self.user_header and not self.trusted_proxies:
            raise ValueError("anyone could send user_header; name the proxy in trusted_proxies")
        return self

    @property
    def url(self) -> str:
        """The address at which a browser finds the console."""
        host, port = self.listen
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        host = f"[{host}]" if ":" in host else host
        return self.public_url or f"{'https' if self.tls else 'http'}://{host}:{port}"
