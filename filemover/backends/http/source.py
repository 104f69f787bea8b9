"""The client for a web server, which tells the versions of a file apart."""

import hashlib
import time
from collections.abc import Iterator
from secrets import token_hex
from typing import Any
from urllib.parse import quote

import httpx

from filemover.backends.base import RangeSource, StartOver
from filemover.backends.http import body
from filemover.backends.http.client import WebClient
from filemover.backends.retry_after import header_time
from filemover.backends.web_failures import Malformed, shown
from filemover.errors import (
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import Chunks, Entry
from filemover.text import names

NO_QUERY = ("a path on a web server cannot hold a '?'", "put the query in the connection's url")

URL_ITSELF = "."
"""The key of the file when `url` names it and `from` adds nothing."""
_ETAG = "etag:"
_UNCHECKED = "unchecked:"
# Times are whole seconds, and many ETags are made of them, so a new file can change unnoticed.
_TRUSTED_AGE = 2
_PAUSE_WHILE_RECENT = _TRUSTED_AGE
# A path with a date in it names ever more files.
_MOST_REMEMBERED = 100
_PAGE_EXTENSIONS = ("", ".htm", ".html", ".php", ".asp", ".aspx", ".jsp")


class HttpSource(RangeSource):
    def __init__(self, web: WebClient) -> None:
        self._web = web
        self._last_seen: dict[str, Entry] = {}
        self._proven: dict[str, bytes] = {}
        self._trusts_head = True
        """False once a download has had another length than HEAD stated."""

    def list(self, folder: str, recursive: bool) -> Iterator[Entry]:
        url = self._web.url
        path = folder or names.split(url.path.rstrip("/"))[1] or url.host
        yield self._describe(folder or URL_ITSELF, path)

    def stat(self, path: str, key: str | None = None) -> Entry | None:
        try:
            return self._describe(key or path, path)
        except NotFound:
            return None

    def read_from(self, entry: Entry, start: int) -> Chunks:
        url, received, content = self._url(entry.key), start, hashlib.sha256()
        with self._web.open("GET", url, start=start) as response:
            if start and not (body.is_rest(response, start) and _stamp(response) == entry.stamp):
                raise StartOver(f"{shown(url)} does not send the rest of the same version")
            self._require_file(response, url, entry.path)
            is_comparable = self._confirm(entry, _stamp(response))
            is_unproven = not body.has_digest(response) and not (
                is_comparable and (entry.size is not None or body.marks_its_end(response))
            )
            for chunk in body.checked(response, self.chunk_size):
                received += len(chunk)
                if is_unproven:
                    content.update(chunk)
                yield chunk
        after = self.stat(entry.path, entry.key) if is_comparable else None
        if after and after.stamp != entry.stamp:
            raise SourceChanged(f"{entry.path} changed while it was read")
        if entry.size not in (None, received):
            self._trusts_head = False
            self._last_seen.pop(entry.key, None)
            raise TryLater(f"{shown(url)} sent {received} bytes where {entry.size} were expected")
        if is_unproven and self._proven.get(entry.key) != content.digest():
            self._prove(entry, response, received - start, content.digest())
            _remember(self._proven, entry.key, content.digest())

    def _prove(self, entry: Entry, response: httpx.Response, size: int, first: bytes) -> None:
        """Download the file again, to show that the SHA-256 `first` is of one whole version."""
        url, pause = self._url(entry.key), _PAUSE_WHILE_RECENT if _is_recent(response) else 0
        is_whole = entry.size is not None or body.marks_its_end(response)
        try:
            second_size, second, its_start = self._measure(url, pause, size)
            if not is_whole and second_size != size:
                # Two connections will hardly break at the same byte.
                raise TryLater(f"{shown(url)} sent {size} bytes where {second_size} were expected")
            if second == first:
                return
            has_grown = its_start == first
            # A report that is made for each request differs every time, and each is whole.
            if not has_grown and self._measure(url, pause, 0)[1] != second:
                return
        except MoverError as error:
            if is_whole and not isinstance(error, Unreachable):
                return  # Some links work only once, so this may be the only copy.
            raise
        raise SourceChanged(f"{entry.path} changed while it was read")

    def _measure(self, url: httpx.URL, pause: float, start_size: int) -> tuple[int, bytes, bytes]:
        """Return a new download's size, its SHA-256, and that of its first `start_size` bytes."""
        time.sleep(pause)
        size, whole, start = 0, hashlib.sha256(), hashlib.sha256()
        with self._web.open("GET", url) as response:
            for chunk in response.iter_raw():
                start.update(chunk[: max(start_size - size, 0)])
                whole.update(chunk)
                size += len(chunk)
        return size, whole.digest(), start.digest()

    def close(self) -> None:
        self._web.close()

    def _url(self, key: str) -> httpx.URL:
        if key == URL_ITSELF:
            return self._web.url
        if "?" in key:
            raise NeedsOperator(*NO_QUERY)
        folder, mark, query = self._web.url.raw_path.partition(b"?")
        path = quote(names.to_bytes(key), safe="/:@,=").encode()
        return self._web.url.copy_with(raw_path=folder.rstrip(b"/") + b"/" + path + mark + query)

    def _describe(self, key: str, path: str) -> Entry:
        try:
            # Some servers state the length of HEAD's own empty body.
            if self._trusts_head and (entry := self._ask("HEAD", key, path)).size != 0:
                return entry
        except MoverError as error:
            # Servers refuse HEAD with all kinds of statuses, or by hanging up.
            if isinstance(error, LoginRefused | Unreachable) and not isinstance(error, Malformed):
                raise
        return self._ask("GET", key, path)

    def _ask(self, method: str, key: str, path: str) -> Entry:
        # If-Modified-Since is not used, since it would hide a new file that has an older date.
        last = self._last_seen.get(key)
        etag = last.stamp.removeprefix(_ETAG) if last else ""
        with self._web.open(method, self._url(key), etag) as response:
            if last and response.status_code == httpx.codes.NOT_MODIFIED:
                return last
            mtime = header_time(response.headers, "Last-Modified") or time.time()
            if stamp := _stamp(response):
                entry = Entry(key, path, body.length(response), mtime, stamp)
            else:
                # Each request gives a new stamp, so the file could never be seen to settle.
                entry = Entry(key, path, None, mtime, _UNCHECKED + token_hex(8), changed_at=0)
        self._last_seen.pop(key, None)
        if entry.stamp.startswith(_ETAG) and entry.size != 0:
            _remember(self._last_seen, key, entry)
        return entry

    def _confirm(self, entry: Entry, stamp: str | None) -> bool:
        """Return True if a download's `stamp` is the entry's. Raise if the file has changed."""
        if entry.stamp.startswith(_UNCHECKED):
            return False
        if stamp == entry.stamp:
            return True
        # Some servers stamp HEAD and GET differently, or each answer anew. They must still work.
        latest = self._describe(entry.key, entry.path).stamp
        is_unstable = stamp and stamp != latest and not latest.startswith(_UNCHECKED)
        if latest == entry.stamp or is_unstable:
            return False
        raise SourceChanged(f"{entry.path} has changed")

    def _require_file(self, response: httpx.Response, url: httpx.URL, path: str) -> None:
        name = names.split(path)[1].lower()
        coding = response.headers.get("Content-Encoding", "").lower()
        is_wanted = "Accept-Encoding" in self._web.headers or name.endswith((".gz", ".tgz"))
        if coding in ("gzip", "x-gzip", "deflate", "br", "zstd", "compress") and not is_wanted:
            raise NeedsOperator(
                f"{shown(url)} comes compressed with {coding}, though it was asked for as it is",
                f"to take the compressed bytes, put Accept-Encoding: {coding} under headers",
            )
        is_page = response.headers.get("Content-Type", "").lower().startswith("text/html")
        is_elsewhere = names.split(response.url.path)[1] != names.split(url.path)[1]
        if is_page and is_elsewhere and names.split_extension(name)[1] not in _PAGE_EXTENSIONS:
            raise NeedsOperator(
                f"{shown(url)} redirects to a web page, {shown(response.url)}",
                "if that is a login or error page, check the credentials; else name it in url",
            )


def _remember(memory: dict[str, Any], key: str, value: object) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _MOST_REMEMBERED:
        del memory[next(iter(memory))]


def _is_recent(response: httpx.Response) -> bool:
    modified = header_time(response.headers, "Last-Modified")
    return bool(
        modified
        and (header_time(response.headers, "Date") or time.time()) - modified < _TRUSTED_AGE
    )


def _stamp(response: httpx.Response) -> str | None:
    """Return a stamp for exactly these bytes, if the server's headers allow one."""
    if _is_recent(response):
        return None
    modified = header_time(response.headers, "Last-Modified")
    etag: str = response.headers.get("ETag", "")
    if etag and etag.isascii() and not etag.startswith("W/"):
        return _ETAG + etag
    return f"modified:{modified:.0f}:{body.length(response)}" if modified else None
