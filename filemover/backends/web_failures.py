"""The meanings of httpx's errors, told without the secrets that a URL may hold."""

import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from filemover.backends.tls import untrusted_error
from filemover.errors import NeedsOperator, Unreachable
from filemover.system.secrets import mask
from filemover.text.units import format_duration

# httpx would log each URL with its query, which may be a key.
logging.getLogger("httpx").setLevel(logging.WARNING)

_QUERY_OR_LOGIN = re.compile(r"\?\S*|(?<=//)[^/\s]*@")


class Malformed(Unreachable):
    """The server hung up, or its answer is not HTTP."""


class NotConnected(Unreachable):
    """No byte of the request has reached the server."""


def shown(url: httpx.URL | str) -> str:
    """Return `url` without the parts that may be secret."""
    return _QUERY_OR_LOGIN.sub("", str(url).partition("#")[0])


@contextmanager
def translating(
    verb: str, url: httpx.URL | str, timeout: float, key: str = "url"
) -> Iterator[None]:
    """Turn httpx's errors into "cannot `verb` `url`". `key` is the option that holds the URL."""
    action = f"cannot {verb} {shown(url)}"
    try:
        yield
    except httpx.TimeoutException as error:
        kind = NotConnected if isinstance(error, httpx.ConnectTimeout) else Unreachable
        raise kind(f"{action}: no answer for {format_duration(timeout)}") from None
    except (httpx.InvalidURL, UnicodeError):
        raise NeedsOperator(f"{action}: it leads to no valid address", f"check {key}") from None
    except httpx.HTTPError as error:
        cause: BaseException | None = error
        while cause := cause and (cause.__cause__ or cause.__context__):
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise untrusted_error(cause, httpx.URL(url).host) from None
        reason = mask(_QUERY_OR_LOGIN.sub("", str(error)))[:200]
        if isinstance(error, httpx.ConnectError | httpx.ProxyError):
            raise NotConnected(f"{action}: {reason}", f"check {key}") from None
        raise Malformed(f"{action}: {reason}") from None
