"""A proxy in front of Azurite, which gives the faults and answers that Azurite cannot."""

import http.client
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Exchange(BaseHTTPRequestHandler):
    """One request. A fault is a function of it, and one that sends no answer drops the link."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        faults = self.server.faults
        word = next((each for each in faults if each in f"{self.command} {self.path}&"), None)
        with suppress(OSError):
            (faults[word].pop(0) if word and faults[word] else Exchange.pass_on)(self)

    do_GET = do_HEAD = do_PUT = do_DELETE = serve

    def forward(self):
        with closing(http.client.HTTPConnection(self.server.behind)) as link:
            link.request(self.command, self.path, self.body, dict(self.headers))
            reply = link.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in (*headers, ("Connection", "close")):
            if name.lower() != "transfer-encoding" and value != "keep-alive":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def pass_on(self):
        self.answer(*self.forward())


def refuse(status, code):
    return lambda exchange: exchange.answer(status, [("x-ms-error-code", code)], b"")


class Front(ThreadingHTTPServer):
    """`faults` maps a text in a request's method and URL to what happens to the next such ones."""

    def __init__(self, site):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.faults = {}
        url = site.options["endpoint_url"]
        self.behind = urlsplit(url).netloc
        own = url.replace(self.behind, f"127.0.0.1:{self.server_port}")
        self.options = site.options | {"endpoint_url": own}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
