"""The servers that tests start on loopback, each seen through the same `Site`."""

from importlib import import_module

# Each kind's module has `open_site(kind, servers, folder)`.
KINDS = {
    "local": "local",
}
READ_ONLY = ()
WRITABLE = [kind for kind in KINDS if kind not in READ_ONLY]


def open_site(kind, servers, folder):
    """An empty place of that kind. A server that outlives the test is entered into `servers`."""
    return import_module(f"tests.servers.{KINDS[kind]}").open_site(kind, servers, folder)
