"""Fetches a large file from a distant SFTP server, and archives it there.

python -m benchmarks.archive [--mib 100]

The peer is filemover itself, against a server that refuses to copy and so gets an upload.
"""

import argparse

from benchmarks.bench import MIB, Bench, digests, write_random
from benchmarks.delay import delayed
from tests.servers.openssh import OpenSsh
from tests.servers.relay import Relay

ROUND_TRIP = 0.080
CASES = {
    "uploaded, read back": (("-P", "copy-data"), "false"),
    "copied, read back": ((), "false"),
    "copied, md5sum: true": ((), "true"),
}


def measure(bench, mib, server_arguments, md5sum):
    """Return the seconds of one run, and the bytes that went each way."""
    bench.empty("far", "out")
    write_random(bench.folder / "far/in/large", mib)
    expected = digests(bench.folder / "far/in")
    with OpenSsh(*server_arguments) as server, delayed(server.port, ROUND_TRIP) as port:
        site = server.site(bench.folder / "far", port=str(port), md5sum=md5sum)
        with Relay(site) as relay:
            archive = {"path": site.location("far", "kept"), "name": "{name}"}
            source = site.location("far", "in")
            bench.rule({"far": relay}, source=source, archive=archive, settle="0s")
            seconds = bench.once()
    assert digests(bench.folder / "out") == digests(bench.folder / "far/kept") == expected
    assert not digests(bench.folder / "far/in")
    return seconds, relay.carried


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=100)
    mib = parser.parse_args().mib
    with Bench() as bench:
        results = {name: measure(bench, mib, *case) for name, case in CASES.items()}
    peer_seconds, _ = results["uploaded, read back"]
    for name, (seconds, carried) in results.items():
        ways = "".join(f"{carried[way] / MIB:6.0f} MiB {way}" for way in ("up", "down"))
        print(f"{name:22}{seconds:6.1f} s{peer_seconds / seconds:6.2f}×{ways}")


if __name__ == "__main__":
    main()
