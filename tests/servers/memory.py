"""The simulator's memory servers, so that they are held to the contract of the real ones."""

from tests.servers.site import Site
from tests.simulator.clients import SERVERS, MemoryConnection
from tests.simulator.kernel import kernel
from tests.simulator.servers import File, Server

_HABITS = {"memory": ("server_copy", "server_hash"), "memory-objects": ("no_rename", "one_request")}


class MemorySite(Site):
    root = "site"

    def __init__(self, kind):
        self._server = SERVERS[kind] = Server(kind, _HABITS[kind])

    def put(self, path, content):
        self._server.put(self.path(path), File(content, kernel.time(), "test"))

    def take(self, path):
        self._server.remove(self.path(path), "test")

    def files(self):
        return {path.removeprefix("site/"): file.data for path, file in self._server.files.items()}

    def leftovers(self):
        return list(self._server.uploads)

    def connection(self):
        return MemoryConnection(server=self._server.name)


def open_site(kind, servers, folder):
    return MemorySite(kind)
