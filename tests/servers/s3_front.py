"""moto behind a front that checks what moto does not, and that fails when a test asks it to.

It checks signatures, Content-MD5 and a completion's If-Match, and rejects the newer checksum
headers as some stores do.
"""

import base64
import hashlib
import re
import socket
import threading
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.test import EnvironBuilder, run_wsgi_app

ACCESS_KEY = "testing"
SECRET_KEY = "testing"

_AUTHORIZATION = re.compile(
    r"Credential=(.*?)/\d+/(.*?)/.*SignedHeaders=(.*?),\s*Signature=(\w+)", re.DOTALL
)
# By method, whether there is a key, and the query parameter that tells them apart.
_OPERATIONS = {
    ("GET", False, None): "ListObjectsV2",
    ("GET", False, "uploads"): "ListMultipartUploads",
    ("HEAD", True, None): "HeadObject",
    ("GET", True, None): "GetObject",
    ("PUT", True, None): "PutObject",
    ("DELETE", True, None): "DeleteObject",
    ("POST", True, "uploads"): "CreateMultipartUpload",
    ("PUT", True, "uploadId"): "UploadPart",
    ("GET", True, "uploadId"): "ListParts",
    ("POST", True, "uploadId"): "CompleteMultipartUpload",
    ("DELETE", True, "uploadId"): "AbortMultipartUpload",
}


class Faults:
    """The faults that are planned for one bucket, and the requests that it has received."""

    def __init__(self):
        self.requests = []
        """The operations' names, such as "PutObject", in order."""
        self._planned = defaultdict(deque)
        self._lock = threading.Lock()

    def add(self, operation, fault, times=1, after=0):
        """Let `after` such requests pass, then have `fault(exchange)` serve the next `times`."""
        self._planned[operation] += [Exchange.serve] * after + [fault] * times

    def next_for(self, operation):
        with self._lock:
            self.requests.append(operation)
            planned = self._planned[operation]
            return planned.popleft() if planned else Exchange.serve


def refuse(status, code):
    return lambda exchange: exchange.reply(*error_reply(status, code))


def answer(content, headers={}):
    """Answer 200 without carrying the request out."""
    return lambda exchange: exchange.reply(200, headers, content)


def fail_afterwards(status, code):
    def fail(exchange):
        exchange.carry_out()
        exchange.reply(*error_reply(status, code))

    return fail


def lose_reply(exchange):
    """Carry the request out, and hang up."""
    exchange.carry_out()
    exchange.hang_up()


def stall(exchange):
    exchange.server.stopping.wait(60)
    exchange.hang_up()


def corrupt(exchange):
    exchange.body = bytes([exchange.body[0] ^ 1]) + exchange.body[1:]
    exchange.serve()


def error_reply(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>as planned</Message></Error>".encode()


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def version_string(self):
        return "AmazonS3"

    def log_message(self, *_):
        pass

    def _dispatch(self):
        self._body = None
        path, _, query = self.path.partition("?")
        bucket, _, key = path[1:].partition("/")
        marks = parse_qs(query, keep_blank_values=True).keys() & {"uploads", "uploadId"}
        self.operation = _OPERATIONS.get((self.command, bool(key), min(marks, default=None)))
        if self.operation == "UploadPart" and "x-amz-copy-source" in self.headers:
            self.operation = "UploadPartCopy"
        if code := self._objection_to_login():
            self.reply(*error_reply(403, code))
        elif "test-site" in self.headers.get("User-Agent", ""):
            self.reply(*self._ask_moto())
        else:
            self.server.faults[bucket].next_for(self.operation)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _dispatch

    @property
    def body(self):
        if self._body is None:
            length = int(self.headers.get("Content-Length", 0))
            self._body = self.rfile.read(length)
            if len(self._body) < length:
                raise ConnectionResetError
        return self._body

    @body.setter
    def body(self, content):
        self._body = content

    def serve(self):
        self.reply(*self.carry_out())

    def carry_out(self):
        """Return the status, headers and body that a strict store would answer with."""
        if any("checksum" in name.lower() or "trailer" in name.lower() for name in self.headers):
            return error_reply(400, "InvalidArgument")
        if self.operation in ("PutObject", "UploadPart"):
            if "Content-MD5" not in self.headers:
                return error_reply(400, "MissingContentMD5")
            if base64.b64decode(self.headers["Content-MD5"]) != hashlib.md5(self.body).digest():
                return error_reply(400, "BadDigest")
        if self.operation == "CompleteMultipartUpload" and "If-Match" in self.headers:
            where = EnvironBuilder(self.path.partition("?")[0], self.server.url, method="HEAD")
            where.headers.extend(Authorization=self.headers["Authorization"])
            etag = run_wsgi_app(self.server.moto, where.get_environ())[2].get("ETag", "")
            if etag.strip('"') != self.headers["If-Match"].strip('"'):
                return error_reply(412, "PreconditionFailed")
        return self._ask_moto()

    def reply(self, status, headers, content):
        _ = self.body  # What is left unread would pass for the next request.
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            if name.lower() != "date":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def hang_up(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def _objection_to_login(self):
        found = _AUTHORIZATION.search(self.headers.get("Authorization", ""))
        if not found or found[1] != ACCESS_KEY:
            return "InvalidAccessKeyId"
        headers = {name: self.headers[name] for name in found[3].split(";")}
        request = AWSRequest(self.command, self.server.url + self.path, headers)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", found[2])
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return None if signer.signature(text, request) == found[4] else "SignatureDoesNotMatch"

    def _ask_moto(self):
        path, _, query = self.path.partition("?")
        request = EnvironBuilder(
            path, self.server.url, query, self.command, headers=self.headers.items(), data=self.body
        ).get_environ()
        # moto takes the key from the raw URI, but finds no route for a path with a line break.
        request["PATH_INFO"] = request["PATH_INFO"].replace("\n", " ")
        request["RAW_URI"] = request["REQUEST_URI"] = self.path
        # moto's conditions hold only for one request at a time.
        with self.server.moto_lock:
            try:
                content, status, headers = run_wsgi_app(self.server.moto, request, buffered=True)
            except KeyError:
                if "uploadId" not in query:
                    raise
                return error_reply(404, "NoSuchUpload")
            return int(status[:3]), dict(headers), b"".join(content)


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = defaultdict(Faults)
        self.moto = create_backend_app("s3")
        self.moto_lock = threading.Lock()
        self.stopping = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()
