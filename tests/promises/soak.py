"""Many files, many kills and servers that restart, all on loopback. It is not part of CI.

    python -m tests.promises.soak --files 100000 --kills 1000

The first four fifths of the files go while the service is killed again and again. The rest go
through one process, so that its memory, descriptors and temporary files can be seen to stay flat.
With `--kills 0`, all of them do.
"""

import argparse
import os
import random
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from weakref import WeakSet

import tests.conftest  # noqa: F401 (It keeps the cloud clients on this machine.)
from tests.harness import Project
from tests.promises.forked import Forked
from tests.servers import s3, s3_front
from tests.servers.ftp import Vsftpd
from tests.servers.openssh import OpenSsh
from tests.servers.site import FolderSite

# Each route's share of the files. The slower its test server, the fewer it gets.
ROUTES = {
    ("local", "local"): 66,
    ("local", "sftp"): 12,
    ("sftp", "local"): 10,
    ("local", "ftp"): 4,
    ("ftp", "local"): 3,
    ("local", "s3"): 2,
    ("s3", "local"): 2,
    ("sftp", "s3"): 1,
}
LONGEST_LIFE = 10.0
KILLS_FOR_EACH_RESTART = 10
CALM_ROUNDS = 40
PATIENCE = 120


class RestartingS3(s3_front.Front):
    """Its objects outlive a stop, as a real store's would. Its connections do not."""

    def __init__(self):
        super().__init__()
        self._clients = WeakSet()

    def process_request(self, request, address):
        self._clients.add(request)
        super().process_request(request, address)

    def stop(self):
        self.shutdown()
        self.socket.close()
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def start(self):
        self.socket = socket.create_server(self.server_address, backlog=128)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


def content_of(name):
    """Most are small. One in 500 takes many writes."""
    chance = random.Random(name)
    largest = 3_000_000 if chance.random() < 0.002 else 4000
    return name.encode() + chance.randbytes(chance.randrange(largest))


class Flow:
    """One rule, with its producer and its consumer."""

    def __init__(self, name, source, destination):
        self.name, self.source, self.destination = name, source, destination
        self.sent = 0
        self.arrivals = Counter()
        self.partial = []

    def produce(self):
        name = f"{self.name}.{self.sent}"
        self.sent += 1
        if isinstance(self.source, FolderSite):
            self.source.put("in/.new", content_of(name))
            (self.source.folder / "in/.new").rename(self.source.folder / "in" / name)
        else:
            self.source.put(f"in/{name}", content_of(name))

    def consume(self):
        site = self.destination
        for name in names_in(site, "out"):
            if not name.startswith("."):
                path = f"out/{name}"
                is_folder = isinstance(site, FolderSite)
                content = (site.folder / path).read_bytes() if is_folder else site.get(path)
                site.take(path)
                self.arrivals[name] += 1
                if content != content_of(name):
                    self.partial.append(name)

    def remains(self):
        """Sources, and temporary files on both sides."""
        sources, outputs = names_in(self.source, "in"), names_in(self.destination, "out")
        return [name for name in (*sources, *outputs) if name] + self.destination.leftovers()


def names_in(site, folder):
    if isinstance(site, FolderSite):
        return [path.name for path in (site.folder / folder).iterdir()]
    return [path.partition("/")[2] for path in site.paths() if path.startswith(folder + "/")]


class Soak:
    def __init__(self, stack, folder, seed):
        self.chance = random.Random(seed)
        self.project = Project(folder)
        self.servers = {
            "sftp": stack.enter_context(OpenSsh()),
            "ftp": stack.enter_context(Vsftpd(folder / "ftp")),
            "s3": stack.enter_context(RestartingS3()),
        }
        self.bucket = s3.new_bucket(
            self.servers["s3"].url, s3_front.ACCESS_KEY, s3_front.SECRET_KEY
        )
        self.figures = Counter()
        self.service = None
        stack.callback(lambda: self.service and self.service.process.kill())
        self.variables = {"TMPDIR": str(folder / "tmp")}
        (folder / "tmp").mkdir()
        self.flows, connections, rules = [], {}, {}
        for origin, target in ROUTES:
            name = f"{origin}-to-{target}"
            flow = Flow(name, self._site(origin, name, "in"), self._site(target, name, "out"))
            self.flows.append(flow)
            rules[name] = {"schedule": "500ms", "settle": "0s", "remove_source": True}
            for key, kind, site, path in (
                ("from", origin, flow.source, "in"),
                ("to", target, flow.destination, "out"),
            ):
                rules[name][key] = site.location(kind, path)
                if site.options:
                    connections[kind] = site.options | {"max_connections": 2}
        self.project.write_rules({"connections": connections, "rules": rules})

    def _site(self, kind, name, folder):
        server, top = self.servers.get(kind), self.project.folder
        if kind == "s3":
            site = s3.BucketSite(self.bucket.options, name)
            if folder == "in":
                site.put("in/", b"")
            return site
        if kind == "local":
            site = FolderSite(top / "local" / name)
        else:
            site = server.site(name if kind == "ftp" else top / "sftp" / name)
        (site.folder / folder).mkdir(parents=True, exist_ok=True)
        return site

    def produce(self, total):
        """Bring the number of files made up to `total`. Gives the flows that got some."""
        more = total - sum(flow.sent for flow in self.flows)
        fed = self.chance.choices(self.flows, ROUTES.values(), k=more)
        for flow in fed:
            flow.produce()
        return [flow for flow in self.flows if flow in fed]

    def consume(self):
        for flow in self.flows:
            flow.consume()

    def restart_a_server(self):
        kind = list(self.servers)[self.figures["server restarts"] % len(self.servers)]
        self.servers[kind].stop()
        time.sleep(0.1)
        self.servers[kind].start()
        self.figures["server restarts"] += 1

    def storm(self, files, kills):
        for kill in range(1, kills + 1):
            fed = self.produce(files * kill // kills)
            self.service = Forked(self.project.folder, "run", variables=self.variables)
            self.let_it_work(fed)
            if kill % KILLS_FOR_EACH_RESTART == 0:
                self.restart_a_server()
            assert self.service.process.is_alive(), self.service.log
            self.service.kill()
            self.figures["kills"] += 1
            self.figures["restarts that found work cut short"] += "recovering" in self.service.log
            self.consume()
            if kill % 50 == 0:
                self.resolve_doubts()
                print(f"{kill} kills, {self.arrived():,} files arrived", file=sys.stderr)

    def let_it_work(self, fed):
        """Half the kills wait for one route to be at work, or all would fall before the logins."""
        if fed and self.chance.random() < 0.5:
            flow = self.chance.choice(fed)
            deadline = time.monotonic() + LONGEST_LIFE
            while f"{flow.name} delivered" not in self.service.log and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(self.chance.uniform(0, 0.03))
        else:
            time.sleep(self.chance.uniform(0, 0.3))

    def arrived(self):
        return sum(len(flow.arrivals) for flow in self.flows)

    def resolve_doubts(self):
        """As an operator would, after asking the consumer what it has had."""
        doubts = self.project.journal("SELECT id, path FROM transfers WHERE state = 'in_doubt'")
        self.consume()
        verdicts = {("skip", "--delivered"): [], ("retry",): []}
        for number, name in doubts:
            came = any(name.decode() in flow.arrivals for flow in self.flows)
            verdicts[("skip", "--delivered") if came else ("retry",)].append(number)
        for command, numbers in verdicts.items():
            self.figures[f"in_doubt, resolved with {' '.join(command)}"] += len(numbers)
            if numbers:
                Forked(self.project.folder, *command, *numbers).finish()

    def drain(self):
        """Until nothing is left in any folder, or nothing has moved for a long time."""
        left, moved_at = None, time.monotonic()
        while left != 0 and time.monotonic() - moved_at < PATIENCE:
            assert self.service.process.poll() is None, self.service.log[-5000:]
            time.sleep(0.2)
            self.resolve_doubts()
            if (now_left := sum(len(flow.remains()) for flow in self.flows)) != left:
                left, moved_at = now_left, time.monotonic()
        return left == 0

    def calm(self, before, files):
        """Gives the service's use of each resource after each round of files."""
        samples = []
        # Not forked, so that its memory is that of a real service.
        self.service = self.project.start(env=os.environ | self.variables)
        for number in range(1, CALM_ROUNDS + 1):
            self.produce(before + files * number // CALM_ROUNDS)
            if number % (CALM_ROUNDS // 4) == CALM_ROUNDS // 8:
                self.restart_a_server()
            is_drained = self.drain()
            samples.append(self.sample())
            if not is_drained:
                break
        self.service.stop()
        return samples

    def sample(self):
        process, folder = Path("/proc", str(self.service.process.pid)), self.project.folder
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        temporary = [*folder.glob("tmp/**/*"), *folder.glob(".filemover/spool/**/*")]
        return {
            "memory, MiB": int(status["VmRSS"].split()[0]) // 1024,
            "descriptors": len(list((process / "fd").iterdir())),
            "threads": int(status["Threads"]),
            "temporary files": len(temporary),
        }


def report(soak, in_storm, samples):
    """Print the figures, and give the names of those that break a promise."""
    print("The files are weighted toward the stores whose test servers are cheaper.\n")
    print(f"{'route':16}{'files':>9}{'amid kills':>12}")
    for flow in soak.flows:
        print(f"{flow.name:16}{flow.sent:9,}{in_storm[flow.name]:12,}")
    faults = {"lost": [], "doubled": [], "partial": [], "left over": []}
    for flow in soak.flows:
        sent = {f"{flow.name}.{number}" for number in range(flow.sent)}
        faults["lost"] += sent - flow.arrivals.keys() - set(names_in(flow.source, "in"))
        faults["doubled"] += [name for name, times in flow.arrivals.items() if times > 1]
        faults["partial"] += flow.partial
        faults["left over"] += flow.remains()
    print()
    for name, files in faults.items():
        print(f"{name}: {len(files)}", *files[:5])
    for name, count in soak.figures.items():
        print(f"{name}: {count:,}")
    print("\nOne process, as the median in each quarter of its life:")
    broken = [name for name, files in faults.items() if files]
    if soak.figures["kills"]:
        broken += [f"{name} moved nothing amid kills" for name in in_storm if not in_storm[name]]
    size = max(len(samples) // 4, 1)
    for name in samples[0]:
        quarters = [
            median(sample[name] for sample in samples[start : start + size])
            for start in range(0, len(samples), size)
        ]
        print(f"{name}:", *(f"{each:g}" for each in quarters))
        # The first quarter is left out, since pools and caches fill up then.
        if len(quarters) > 1 and quarters[-1] > quarters[1] * 1.1 + 8:
            broken.append(name)
    return broken


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    started, stormy = time.monotonic(), options.files * 4 // 5 if options.kills else 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        soak = Soak(stack, folder, options.seed)
        soak.storm(stormy, options.kills)
        in_storm = {flow.name: len(flow.arrivals) for flow in soak.flows}
        soak.figures["seconds amid kills"] = round(time.monotonic() - started)
        samples = soak.calm(stormy, options.files - stormy)
        soak.figures["seconds in all"] = round(time.monotonic() - started)
        if broken := report(soak, in_storm, samples):
            print(soak.service.log[-3000:], file=sys.stderr)
            sys.exit(f"FAILED: {', '.join(broken)}")


if __name__ == "__main__":
    main()
