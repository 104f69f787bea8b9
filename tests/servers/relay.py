"""A relay on loopback that counts the bytes to and from a site, and breaks the link when told."""

import re
import socket
import struct
import threading
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

_PASSIVE = re.compile(rb"^(227 .*\(127,0,0,1),(\d+),(\d+)\)")


class Relay:
    """A relay to a site. `options` is the entry under `connections` that leads through it.

    `carried` counts "up" and "down". FTP must be without TLS, so that its data ports show.
    """

    def __init__(self, site):
        self.carried = Counter()
        self.is_holding = threading.Event()
        self._limit = None
        self._flows = threading.Event()
        self._flows.set()
        self._links, self._listeners = [], []
        self._lock = threading.Lock()
        self.options = options = dict(site.options)
        self._is_ftp = options["type"] == "ftp"
        if "port" in options:
            options["port"] = str(self._open(int(options["port"])))
            return
        key = "url" if "url" in options else "endpoint_url"
        port = urlsplit(options[key]).port
        options[key] = options[key].replace(f":{port}", f":{self._open(port)}")
        if options["type"] == "drive":
            site.google.uploads.url = options[key]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        for listener in self._listeners:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def hold_at(self, direction, size):
        """Stop relaying once this many more bytes have gone in this direction."""
        self.is_holding.clear()
        self._limit = direction, self.carried[direction] + size

    def go_on(self):
        self._limit = None
        self._flows.set()

    def cut(self):
        """Reset every connection, and refuse new ones until `go_on`."""
        with self._lock:
            links, self._links = self._links, []
            self._limit = "refuse", 0
        for link in links:
            with suppress(OSError):
                link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                link.shutdown(socket.SHUT_RD)
            link.close()
        self._flows.set()

    def _open(self, port):
        listener = socket.create_server(("127.0.0.1", 0))
        self._listeners.append(listener)
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()
        return listener.getsockname()[1]

    def _accept(self, listener, port):
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                with self._lock:
                    if self._limit == ("refuse", 0):
                        near.close()
                        continue
                    far = socket.create_connection(("127.0.0.1", port))
                    self._links += [near, far]
                for ends in ((near, far, "up"), (far, near, "down")):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(2**18):
                self._flows.wait()
                sink.sendall(_PASSIVE.sub(self._reroute, data) if self._is_ftp else data)
                with self._lock:
                    self.carried[direction] += len(data)
                    limit = self._limit
                    if limit and limit[0] == direction and self.carried[direction] >= limit[1]:
                        self._flows.clear()
                        self.is_holding.set()
        with suppress(OSError):
            if sink in self._links:
                sink.shutdown(socket.SHUT_WR)

    def _reroute(self, reply):
        port = self._open(256 * int(reply[2]) + int(reply[3]))
        return b"%s,%d,%d)" % (reply[1], *divmod(port, 256))
