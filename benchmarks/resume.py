"""Cuts a large transfer at 90%, kills filemover, and counts the bytes that are sent again.

python -m benchmarks.resume [--size 2GiB] [KIND:up|KIND:down ...]
"""

import argparse
import hashlib
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import tests.conftest  # noqa: F401  It keeps the cloud clients on this machine.
from filemover.text.units import parse_size
from tests.harness import Project
from tests.servers import open_site
from tests.servers.relay import Relay

KINDS = ("sftp", "pyftpdlib", "s3", "drive")
CASES = [*(f"{kind}:{way}" for kind in KINDS for way in ("up", "down")), "http:down"]


def measure(kind, direction, content, folder):
    """Return how many bytes were carried in that direction in all."""
    with ExitStack() as stack:
        for name in ("site", "project"):
            (folder / name).mkdir()
        site = open_site(kind, stack, folder / "site")
        relay = stack.enter_context(Relay(site))
        relay.options["timeout"] = "15m"  # moto is silent while it joins the parts.
        project = stack.enter_context(Project(folder / "project"))
        origin, end = (project, site) if direction == "up" else (site, project)
        origin.put("in/big", content)
        source = origin.location("far", "in/big" if kind == "http" else "in")
        project.rule({"far": relay}, source=source, to=end.location("far", "out"))

        relay.hold_at(direction, 0.9 * len(content))
        first = project.start("once")
        assert relay.is_holding.wait(900), first.log
        first.kill()
        relay.cut()
        relay.go_on()
        project.once()

        arrived = end.files()["out/big"]
        assert hashlib.md5(arrived).digest() == hashlib.md5(content).digest()
        return relay.carried[direction]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=parse_size, default=2**31)
    parser.add_argument("cases", nargs="*", default=CASES)
    arguments = parser.parse_args()
    size = arguments.size
    content = os.urandom(size)
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            carried = measure(*case.split(":"), content, Path(folder))
        after, twice = carried / size - 0.9, carried / size - 1
        print(f"{case:16}{after:7.1%} sent after the cut{twice:7.1%} sent twice", flush=True)


if __name__ == "__main__":
    main()
