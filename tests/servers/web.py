"""Web servers: the real nginx, and one whose every answer a test writes."""

import os
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.servers import certificates, debian
from tests.servers.loopback import Daemon, Server, shared
from tests.servers.site import FolderSite

# A contributor's proxy must not get requests that are meant for loopback.
os.environ["no_proxy"] = ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1")))


def open_site(kind, servers, folder):
    return shared(Nginx, servers, folder.parent).site(folder.name)


class WebSite(FolderSite):
    """A folder on a web server. A rule's `from` is `location(name, "the/file")`."""

    _clock = 0

    def put(self, path, content):
        """Write a file with a new time in the past, as if it had been there for a while."""
        super().put(path, content)
        self._clock = max(self._clock + 1, int(time.time()) - 3600)
        os.utime(self.folder / path, (self._clock, self._clock))


class WebServer(Server):
    site_class = WebSite

    def __init__(self, folder, tls, certificate):
        super().__init__(folder)
        self.tls = tls
        self.certificate = certificate or certificates.issue(self.private)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.options = {"type": "http", "url": self.url}
        if tls:
            self.options["ca_file"] = str(self.certificate.ca_file)


class Nginx(WebServer, Daemon):
    """An nginx server. `directives` go into its `server` block."""

    def __init__(self, folder, *, tls=True, certificate=None, directives=""):
        super().__init__(folder, tls, certificate)
        self.directives = directives
        self.access_log = self.private / "access.log"

    def start(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.private / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{}}
            http {{
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                access_log "{self.access_log}";
                server {{
                    listen 127.0.0.1:{self.port} {"ssl" if self.tls else ""};
                    ssl_certificate "{self.certificate.cert_file}";
                    ssl_certificate_key "{self.certificate.key_file}";
                    root "{self.folder}";
                    {self.directives}
                }}
            }}
        """)
        program, environment = debian.program("nginx", "nginx-light")
        self.launch([program, "-e", "stderr", "-p", self.private, "-c", "nginx.conf"], environment)


TAKES_PUTS = "dav_methods PUT; create_full_put_path on; client_max_body_size 0;"


class Request(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes = b""


class Answer(NamedTuple):
    """A reply with a raw `body`. Its length is stated unless `headers` sets that to None."""

    body: bytes = b""
    headers: dict = {}
    status: int = 200


class ScriptedWeb(WebServer):
    """A server whose `answer` is an `Answer`, or a function from a `Request`. None hangs up."""

    def __init__(self, folder, answer=None, *, tls=False, certificate=None):
        super().__init__(folder, tls, certificate)
        self.answer, self.requests = answer, []
        self._server = None

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _ScriptedHandler)
        self._server.script = self
        if self.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.certificate[1:])
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class _ScriptedHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        script, length = self.server.script, int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        self.close_connection = True
        if len(request.body) < length:
            return
        script.requests.append(request)
        answer = script.answer(request) if callable(script.answer) else script.answer
        if answer is None:
            return
        self.send_response_only(answer.status)
        usual = {"Content-Length": len(answer.body), "Connection": "close"}
        for name, value in (usual | answer.headers).items():
            if value is not None:
                self.send_header(name, str(value))
        with suppress(OSError):
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(answer.body)

    do_HEAD = do_PUT = do_POST = do_GET
