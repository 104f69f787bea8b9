"""A web server that keeps the JSON that Apprise posts to it."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.site import wait_until

_TEXTS = ("title", "message", "text")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, text = self.server.status, "".join(post.get(key, "") for key in _TEXTS)
        if len(text) > self.server.longest:
            status = 400
        status = next((each for word, each in self.server.refusals.items() if word in text), status)
        if status == 200:
            self.server.posts.append(post | {"path": self.path})
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    """A webhook server for a `with` block."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/hook"
        self.status = 200
        self.longest = math.inf
        """The most characters in a title and message, as a chat service limits them."""
        self.refusals = {}
        """The status for a message that holds each of these words."""
        self.posts = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait_for(self, count):
        wait_until(lambda: len(self.posts) >= count, f"{count} posts")
        return self.posts
