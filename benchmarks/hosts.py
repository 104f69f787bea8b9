"""How much faster three hosts are than one, on work that waits for a distant SFTP server.

python -m benchmarks.hosts [--files N] [--round-trip SECONDS]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.delay import delayed
from tests.cluster.hosts import Hosts
from tests.servers.openssh import OpenSsh
from tests.servers.postgres import Postgres
from tests.servers.site import tree, wait_until


def measure(names, postgres, sshd, port, files):
    """Return the seconds from the first sight of the files until the last is finished."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        site = sshd.site(folder / "server", port=str(port), max_connections="4")
        shared = folder / "shared"
        contents = {f"{number:05}.csv": os.urandom(4096) for number in range(files)}
        for path in ("in", "waiting"):
            (shared / path).mkdir(parents=True)
        for name, content in contents.items():
            (shared / "waiting" / name).write_bytes(content)
        with Hosts(folder, postgres.new_schema(), names) as hosts:
            hosts.rule(
                {"far": site},
                {"shared_folders": str(shared)},
                source=str(shared / "in"),
                to=site.location("far"),
                schedule="1s",
                remove_source=True,
            )
            hosts.start()
            (shared / "waiting").replace(shared / "in")

            def has_finished():
                time.sleep(0.5)
                return hosts.count("state = 'done'") == files

            wait_until(has_finished, "the files", 3600)
            hosts.stop()
            assert tree(site.folder) == contents, hosts.log
            sql = "SELECT MAX(finished_at) - MIN(found_at) FROM transfers"
            return hosts.database.run(sql)[0][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=900)
    parser.add_argument("--round-trip", type=float, default=0.05)
    options = parser.parse_args()
    with (
        Postgres(durable=True) as postgres,
        OpenSsh() as sshd,
        delayed(sshd.port, options.round_trip) as port,
    ):
        seconds = {}
        for names in ("a", "abc"):
            took = seconds[names] = measure(names, postgres, sshd, port, options.files)
            print(
                f"hosts: {len(names)}, {took:.1f} s, {options.files / took:.1f} files/s, "
                f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
            )
    print(f"three hosts are {seconds['a'] / seconds['abc']:.2f} times as fast as one")


if __name__ == "__main__":
    main()
