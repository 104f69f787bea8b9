"""Measures the rate that a relay sees on a connection with a `bandwidth`.

python -m benchmarks.bandwidth
"""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import tests.conftest  # noqa: F401  It keeps the cloud clients on this machine.
from tests.harness import Project
from tests.servers import open_site
from tests.servers.relay import Relay
from tests.servers.site import wait_until

RATE = 2_000_000
SECONDS = 20
KINDS = ("sftp", "pyftpdlib", "s3", "drive", "http")


def measure(kind, folder):
    """Return the rate while one file comes down and three go up, in several sessions."""
    with ExitStack() as stack:
        site = open_site(kind, stack, folder / "site")
        relay = stack.enter_context(Relay(site))
        project = stack.enter_context(Project(folder / "project"))
        content = os.urandom(2 * RATE * SECONDS)
        site.put("in/big", content)
        source = site.location("far", "in/big" if kind == "http" else "in")
        rules = {"down": {"from": source, "to": "out", "settle": "0s"}}
        if kind != "http":
            rules["up"] = {"from": "in", "to": site.location("far", "out"), "settle": "0s"}
            for name in "abc":
                project.put(f"in/{name}", content)
        connection = relay.options | {"bandwidth": str(RATE)}
        project.write_rules({"connections": {"far": connection}, "rules": rules})

        project.start("once")
        wait_until(lambda: relay.carried.total() > RATE, "the transfers")
        time.sleep(SECONDS / 4)  # The sockets' buffers must fill first.
        started, before = time.monotonic(), relay.carried.total()
        time.sleep(SECONDS)
        return (relay.carried.total() - before) / (time.monotonic() - started)


def main():
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            for name in ("site", "project"):
                Path(folder, name).mkdir()
            rate = measure(kind, Path(folder))
        print(f"{kind:12}{rate / 1e6:6.2f} MB/s{rate / RATE - 1:+8.1%}", flush=True)


if __name__ == "__main__":
    main()
