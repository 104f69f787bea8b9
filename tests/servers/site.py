"""A folder on some server, as a producer or a consumer sees it: never through filemover."""

import socket
import time
from pathlib import Path

from filemover.backends.base import Connection
from filemover.backends.local import LocalConnection
from filemover.system import plugins
from filemover.testing.site import StoreSite, make_connection


class Site(StoreSite):
    options = None
    """The site's entry under `connections`, with `type`; None for the local disk."""

    def location(self, name, path=""):
        """Return a rule's spelling of `path`, if the connection is called `name`."""
        return f"{name}:{self.path(path)}" if self.options else self.path(path)

    def connection(self, **changes):
        if not self.options:
            return LocalConnection()
        options = {**self.options, **changes}
        kind = plugins.load("backends", options.pop("type"), Connection)
        return make_connection(kind, **options)


class FolderSite(Site):
    """A site whose server keeps its files in a local folder."""

    def __init__(self, folder, options=None, root=None):
        self.folder = Path(folder)
        self.options = options
        self.root = str(folder) if root is None else root

    def put(self, path, content):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content)

    def take(self, path):
        (self.folder / path).unlink()

    def files(self):
        return tree(self.folder)


def tree(folder):
    """Return every file below a local folder, as {path: content}."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what="the condition", seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def wait_for_port(port, seconds=30):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(answers, f"port {port}", seconds)
