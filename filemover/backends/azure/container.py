"""A connection's login, and its requests to one container."""

import logging
import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass
from xml.etree.ElementTree import ParseError

from azure.core.credentials import AzureSasCredential
from azure.core.exceptions import AzureError
from azure.storage.blob import BlobClient, ContainerClient
from urllib3.exceptions import HTTPError

from filemover.backends.azure.failures import explain, require_azure
from filemover.backends.azure.options import AzureOptions, read_key, read_sas
from filemover.errors import TryLater

T = TypeVar("T")

IN_FLIGHT = 4
"""How many blocks or ranges of one file move at a time."""

# The library's own default is often newer than what all regions and emulators have.
_API_VERSION = "2025-05-05"
_PAUSES = (0.1, 0.3, 0.9)
_FAILURES = (AzureError, HTTPError, OSError, ParseError)

# Each failure is reported once, by the engine, and without the URL.
logging.getLogger("azure").addHandler(logging.NullHandler())
logging.getLogger("azure").propagate = False


@cache
def _own_logins(timeout: float) -> Any:
    """Return Azure's chain of logins, which keeps its token for all sessions and renews it."""
    from azure.identity import DefaultAzureCredential

    return DefaultAzureCredential(connection_timeout=timeout, read_timeout=timeout, retry_total=0)


def _credential(options: AzureOptions) -> Any:
    if options.key:
        return {"account_name": options.account, "account_key": read_key(options.key)}
    if options.sas:
        # Given as a text, a token with a field that the library does not know is taken for a key.
        return AzureSasCredential(read_sas(options.sas))
    return _own_logins(options.timeout)


def _network_settings(url: str) -> dict[str, Any]:
    """Read the environment once. `requests` would do that for each request, and apply `.netrc`."""
    return {
        "use_env_settings": False,
        "proxies": {} if proxy_bypass(urlsplit(url).netloc) else getproxies(),
        "connection_verify": os.environ.get("REQUESTS_CA_BUNDLE") or True,
    }


class Container:
    """A container's client, which threads may share. Each `action` completes "cannot …"."""

    def __init__(self, options: AzureOptions) -> None:
        self.tier = options.tier
        self._name = f"{options.account}/{options.container}"
        self._timeout = options.timeout
        self.client = ContainerClient(
            options.account_url,
            options.container,
            _credential(options),
            api_version=_API_VERSION,
            # The library would also repeat a request that has taken effect.
            retry_total=0,
            permit_redirects=False,
            raw_response_hook=require_azure,
            connection_timeout=options.timeout,
            read_timeout=options.timeout,
            **_network_settings(options.account_url),
        )

    def label(self, path: str) -> str:
        return f"{self._name}/{path}"

    def blob(self, path: str) -> BlobClient:
        return self.client.get_blob_client(path)

    def send_once(self, action: str, request: Callable[[], T]) -> T:
        try:
            return request()
        except _FAILURES as error:
            raise explain(error, action, self._timeout) from None

    def send(self, action: str, request: Callable[[], T]) -> T:
        """Send a request that may safely be repeated, and repeat it after a transient failure."""
        deadline = time.monotonic() + self._timeout
        for pause in _PAUSES:
            try:
                return self.send_once(action, request)
            except TryLater:
                if time.monotonic() + pause >= deadline:
                    raise
            time.sleep(pause)
        return self.send_once(action, request)
