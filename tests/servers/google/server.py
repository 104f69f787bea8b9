"""One HTTP server on loopback, with a separate Google below it for each test."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.servers.google.accounts import DRIVE_SCOPE, Accounts
from tests.servers.google.discovery import find_method
from tests.servers.google.drive import Drive
from tests.servers.google.messages import Call, Refusal, Reply
from tests.servers.google.sheets import Sheets
from tests.servers.google.uploads import Uploads


@dataclass
class _Fault:
    name: str
    handle: object
    skip: int
    times: float


class Google:
    def __init__(self, folder, url):
        self.url = url
        self.lock = threading.RLock()
        self.accounts = Accounts(folder, url)
        self.drive = drive = Drive(folder)
        self.uploads = Uploads(drive, url)
        self.calls = []
        """The name of each call so far."""
        self.faults = []
        sheets = Sheets(drive)
        methods = ("generateIds", "get", "export", "list", "copy", "create", "update", "delete")
        self._methods = {f"drive.files.{name}": getattr(drive, name) for name in methods} | {
            "sheets.spreadsheets.get": sheets.get,
            "sheets.spreadsheets.values.get": sheets.values,
        }

    def intercept(self, name, handle, skip=0, times=1):
        """Let `handle(proceed)` answer the calls whose name ends so. None drops the connection."""
        self.faults.append(_Fault(name, handle, skip, times))

    def fail(self, name, status, reason="backendError", done=False, **when):
        """Answer with an error, or if `status` is None not at all; if `done`, after the effect."""

        def handle(proceed):
            if done:
                proceed()
            return status and Refusal(status, reason).reply

        self.intercept(name, handle, **when)

    def before(self, name, action, **when):
        def handle(proceed):
            with self.lock:
                action()
            return proceed()

        self.intercept(name, handle, **when)

    def answer(self, verb, path, query, headers, body):
        try:
            if (verb, path) == ("POST", "token"):
                return self._carry_out(Call("token", headers, body), self.accounts.grant)
            if verb == "PUT" and path == "upload/drive/v3/files":
                call = Call("upload", headers, body, dict(query))
                self.accounts.identify(call, [DRIVE_SCOPE])
                return self._carry_out(call, self.uploads.put)
            method, in_path = find_method(verb, path)
            call = Call(method.name, headers, method.body(body), method.parameters(in_path + query))
            self.accounts.identify(call, method.description["scopes"])
            serve = self.uploads.start if path.startswith("upload/") else self._methods[call.name]

            def shaped(call):
                result = serve(call)
                if isinstance(result, Reply):
                    return result
                return Reply.json(method.select(result, call.parameters.get("fields")))

            return self._carry_out(call, shaped)
        except Refusal as refusal:
            return refusal.reply

    def _carry_out(self, call, serve):
        def proceed():
            with self.lock:
                return serve(call)

        with self.lock:
            self.calls.append(call.name)
            fault = self._due_fault(call.name)
        return fault.handle(proceed) if fault else proceed()

    def _due_fault(self, name):
        for fault in self.faults:
            if name.endswith(fault.name) and fault.times:
                if not fault.skip:
                    fault.times -= 1
                    return fault
                fault.skip -= 1
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _serve(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        url = urlsplit(self.path)
        _, number, path = url.path.split("/", 2)
        headers = {name.lower(): value for name, value in self.headers.items()}
        google = self.server.googles[int(number)]
        whole = len(body) == length
        reply = whole and google.answer(self.command, path, parse_qsl(url.query), headers, body)
        self.close_connection = not reply or reply.cut_after is not None
        if reply:
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[: reply.cut_after])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.googles = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def new_google(self, folder):
        url = f"http://127.0.0.1:{self.server_port}/{len(self.googles)}/"
        self.googles.append(Google(folder, url))
        return self.googles[-1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
