"""Many files, kills, cut sessions and server restarts, all on loopback. It is not part of CI.

    python -m tests.promises.soak --files 100000 --kills 1000 --cuts 300

The first four fifths of the files go while the service is killed again and again. The rest go
through one process, so that its memory, descriptors and temporary files can be seen to stay flat.
With `--kills 0`, all of them do.

The consumers take all that has arrived right after each kill or cut, before filemover can look
again. None may leave more files in doubt at a destination than it broke sessions there.
"""

import argparse
import io
import os
import random
import signal
import socket
import sys
import tarfile
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from weakref import WeakSet

import tests.conftest  # noqa: F401 (It keeps the cloud clients on this machine.)
from tests.harness import Project
from tests.promises import cuts
from tests.promises.forked import Forked
from tests.servers import s3, s3_front
from tests.servers.ftp import Vsftpd
from tests.servers.openssh import OpenSsh
from tests.servers.relay import Relay
from tests.servers.samba import Samba
from tests.servers.site import FolderSite

# Each route's share of the files. The slower its test server, the fewer it gets.
ROUTES = {
    ("files", "local", "local"): 44,
    ("files", "local", "sftp"): 10,
    ("files", "sftp", "local"): 8,
    ("files", "local", "smb"): 4,
    ("files", "smb", "local"): 4,
    ("files", "local", "ftp"): 4,
    ("files", "ftp", "local"): 3,
    ("files", "local", "s3"): 2,
    ("files", "s3", "local"): 2,
    ("files", "sftp", "s3"): 1,
    ("bundles", "local", "local"): 8,
    ("bundles", "local", "sftp"): 4,
    ("pairs", "local", "local"): 4,
    ("pairs", "local", "sftp"): 2,
}
LONGEST_LIFE = 10.0
KILLS_FOR_EACH_RESTART = 10
CALM_ROUNDS = 40
PATIENCE = 120
# In this time a server finishes the requests that it had when its sessions ended.
LAST_REQUESTS = 0.1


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
        self.cut()

    def cut(self):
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
        _, self.origin, _, self.target = name.split("-")
        # Rules share the sessions of a server, but each has its own local workers.
        self.place = name if self.target == "local" else self.target
        self.sent = set()
        self.taken = set()  # These are the names at the destination, so a bundle has one.
        self.arrivals = Counter()
        self.partial = []

    def rule_keys(self):
        return {}

    def produce(self):
        self.send(f"{self.name}.{len(self.sent)}")

    def send(self, name):
        self.sent.add(name)
        if isinstance(self.source, FolderSite):
            self.source.put("in/.new", content_of(name))
            (self.source.folder / "in/.new").rename(self.source.folder / "in" / name)
        else:
            self.source.put(f"in/{name}", content_of(name))

    def waiting_outputs(self):
        return [name for name in names_in(self.destination, "out") if not name.startswith(".")]

    def consume(self):
        """Take the files that have arrived, and return their names."""
        site, names = self.destination, self.waiting_outputs()
        for name in names:
            path = f"out/{name}"
            is_folder = isinstance(site, FolderSite)
            content = (site.folder / path).read_bytes() if is_folder else site.get(path)
            site.take(path)
            self.taken.add(name)
            self.receive(name, content)
        return names

    def receive(self, name, content):
        self.arrivals[name] += 1
        if content != content_of(name):
            self.partial.append(name)

    def remains(self):
        """Sources, and temporary files on both sides."""
        sources, outputs = names_in(self.source, "in"), names_in(self.destination, "out")
        return [name for name in (*sources, *outputs) if name] + self.destination.leftovers()


class BundleFlow(Flow):
    def rule_keys(self):
        bundle = {"name": self.name + ".{seq}.tar", "max_files": 10, "quiet": "200ms"}
        return {"steps": [{"bundle": bundle}]}

    def receive(self, name, content):
        with tarfile.open(fileobj=io.BytesIO(content)) as bundle:
            for member in bundle:
                super().receive(member.name, bundle.extractfile(member).read())


class PairFlow(Flow):
    def rule_keys(self):
        return {"match": "*.pdf", "with": "{stem}.xml"}

    def produce(self):
        stem = f"{self.name}.{len(self.sent)}"
        for suffix in random.Random(stem).sample([".pdf", ".xml"], 2):
            self.send(stem + suffix)

    def receive(self, name, content):
        super().receive(name, content)
        companion = name.replace(".pdf", ".xml")
        if (
            companion not in self.taken
            and not (self.destination.folder / "out" / companion).exists()
        ):
            self.partial.append(name)


FLOWS = {"files": Flow, "bundles": BundleFlow, "pairs": PairFlow}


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
            "smb": stack.enter_context(Samba(folder / "smb")),
        }
        self.bucket = s3.new_bucket(
            self.servers["s3"].url, s3_front.ACCESS_KEY, s3_front.SECRET_KEY
        )
        self.relays = {
            "sftp": stack.enter_context(Relay(self.servers["sftp"].site(folder / "sftp"))),
            "ftp": stack.enter_context(Relay(self.servers["ftp"].site())),
            "smb": stack.enter_context(Relay(self.servers["smb"].site())),
        }
        self.ports = {kind: int(relay.options["port"]) for kind, relay in self.relays.items()}
        self.ports["s3"] = self.servers["s3"].server_port
        self.cuts, self.cut_of, self.unexplained = [], {}, []
        self.claims = set()
        self.figures = Counter()
        self.service = None
        stack.callback(lambda: self.service and self.service.process.kill())
        self.variables = {"TMPDIR": str(folder / "tmp")}
        (folder / "tmp").mkdir()
        self.flows, connections, rules = [], {}, {}
        for cargo, origin, target in ROUTES:
            name = f"{cargo}-{origin}-to-{target}"
            sites = self._site(origin, name, "in"), self._site(target, name, "out")
            self.flows.append(flow := FLOWS[cargo](name, *sites))
            rules[name] = flow.rule_keys()
            for key, kind, site, path in (
                ("from", origin, flow.source, "in"),
                ("to", target, flow.destination, "out"),
            ):
                rules[name][key] = site.location(kind, path)
                if site.options:
                    options = self.relays.get(kind, site).options
                    connections[kind] = options | {"max_connections": 2}
        defaults = {"schedule": "500ms", "settle": "0s", "remove_source": True}
        self.project.write_rules({"connections": connections, "defaults": defaults, "rules": rules})
        self.command("once")  # It makes the journal, which is read after even the earliest kill.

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
            site = server.site(top / "sftp" / name if kind == "sftp" else name)
        (site.folder / folder).mkdir(parents=True, exist_ok=True)
        return site

    def produce(self, total):
        """Bring the number of files made up to `total`. Gives the flows that got some."""
        fed = set()
        while sum(len(flow.sent) for flow in self.flows) < total:
            (flow,) = self.chance.choices(self.flows, ROUTES.values())
            flow.produce()
            fed.add(flow)
        return [flow for flow in self.flows if flow in fed]

    def consume(self):
        for flow in self.flows:
            flow.consume()

    def flow_of(self, name):
        return next(flow for flow in self.flows if name.startswith(f"{flow.name}."))

    def sessions(self, kinds):
        """Suspend the service, so that it opens no more before the cut, and count its sessions."""
        os.kill(self.service.process.pid, signal.SIGSTOP)
        connections = cuts.open_connections(self.service.process.pid)
        return Counter({kind: connections[self.ports[kind]] for kind in kinds})

    def kill(self):
        assert self.service.process.is_alive(), self.service.log
        sessions = self.sessions(self.servers)
        self.service.kill()
        # Each worker has one claim. Those that an earlier kill left must not count again.
        claims = set(self.project.journal("SELECT token, name FROM claims JOIN rules ON id = rule"))
        sessions.update(rule for _, rule in claims - self.claims if rule.endswith("-to-local"))
        self.claims = claims
        self.note_cut("kill", sessions, self.flows)
        for relay in self.relays.values():
            relay.cut()  # Only this closes its ends of the dead connections.
            relay.go_on()
        self.figures["kills"] += 1
        self.figures["restarts that found work cut short"] += "recovering" in self.service.log

    def cut_sessions(self, kind, *, restart=False):
        """Drop all connections to one server, while the service lives."""
        server, relay = self.servers[kind], self.relays.get(kind)
        sessions = self.sessions([kind])
        (relay or server).cut()
        if restart:
            server.stop()
        os.kill(self.service.process.pid, signal.SIGCONT)
        if restart:
            time.sleep(0.1)
            server.start()
        flows = [flow for flow in self.flows if flow.target == kind]
        self.note_cut(f"{kind} {'restart' if restart else 'cut'}", sessions, flows)
        if relay:
            relay.go_on()

    def restart_a_server(self):
        kind = list(self.servers)[self.figures["server restarts"] % len(self.servers)]
        self.cut_sessions(kind, restart=True)
        self.figures["server restarts"] += 1

    def note_cut(self, kind, sessions, flows):
        """Record which files this cut answers for, should they turn out to be in doubt.

        A renamed file belongs to the first cut after its arrival. Any other belongs to the first
        cut that found it being published, since its doubt may be declared several kills later.
        """
        self.cuts.append(cut := cuts.Cut(kind, sessions))
        time.sleep(LAST_REQUESTS)
        for (path,) in self.project.journal(
            "SELECT path FROM deliveries WHERE state IN ('publishing', 'in_doubt')"
        ):
            name = os.path.basename(path.decode())
            if self.flow_of(name) in flows:
                self.cut_of.setdefault(name, cut)
        for flow in flows:
            names = flow.consume()
            if flow.target != "s3":
                self.cut_of |= dict.fromkeys(names, cut)

    def storm(self, files, kills, session_cuts):
        for kill in range(1, kills + 1):
            fed = self.produce(files * kill // kills)
            self.service = Forked(self.project.folder, "run", variables=self.variables)
            for _ in range(session_cuts * kill // kills - session_cuts * (kill - 1) // kills):
                self.cut_a_busy_server(fed)
            self.let_it_work(fed)
            if kill % KILLS_FOR_EACH_RESTART == 0:
                self.restart_a_server()
            self.kill()
            if kill % 25 == 0:
                self.resolve_doubts_by_rule()
                print(f"{kill} kills, {self.arrived():,} files arrived", file=sys.stderr)

    def cut_a_busy_server(self, fed):
        kind = list(self.servers)[self.figures["session cuts"] % len(self.servers)]
        if flows := [flow for flow in fed if kind in (flow.origin, flow.target)]:
            self.wait_for_work(self.chance.choice(flows))
        self.cut_sessions(kind)
        self.figures["session cuts"] += 1
        # Often long enough for the same process to try again.
        time.sleep(self.chance.uniform(0, 1))

    def let_it_work(self, fed):
        """Half the kills wait for one route to be at work, or all would fall before the logins."""
        if fed and self.chance.random() < 0.5:
            self.wait_for_work(self.chance.choice(fed))
        else:
            time.sleep(self.chance.uniform(0, 0.3))

    def wait_for_work(self, flow):
        """Return as the first file of a batch gets its final name, with the others to follow."""
        deadline = time.monotonic() + LONGEST_LIFE
        while f"{flow.name} delivered" not in self.service.log and time.monotonic() < deadline:
            if flow.target != "s3" and flow.waiting_outputs():
                return
            time.sleep(0.001)
        time.sleep(self.chance.uniform(0, 0.03))

    def arrived(self):
        return sum(len(flow.arrivals) for flow in self.flows)

    def command(self, *arguments):
        command = Forked(self.project.folder, *arguments)
        assert command.finish() in (0, 1), command.log

    def doubts(self):
        """Charge each doubt to its cut, and return {(rule, whether it arrived): ids}."""
        rows = self.project.journal(
            "SELECT t.id, d.path FROM transfers t JOIN deliveries d ON d.transfer = t.id"
            " WHERE t.state = 'in_doubt' AND d.state = 'in_doubt'"
        )
        self.consume()
        doubts = defaultdict(list)
        for number, path in rows:
            flow = self.flow_of(name := os.path.basename(path.decode()))
            if cut := self.cut_of.pop(name, None):
                cut.doubts[flow.place] += 1
            else:
                self.unexplained.append(name)
            came = name in flow.taken
            self.figures[f"in doubt, and had {'' if came else 'not '}arrived"] += 1
            doubts[flow.name, came].append(number)
        return doubts

    def resolve_doubts(self):
        """Answer for each file, as an operator would after asking the consumer."""
        for (_, came), numbers in self.doubts().items():
            self.command(*(("skip", "--delivered") if came else ("retry",)), *numbers)

    def resolve_doubts_by_rule(self):
        """Answer for whole rules. The service must be down, so that no doubt comes meanwhile."""
        # This is for the failed files. If it repeated one in doubt, that would be a duplicate.
        self.command("retry", *(word for flow in self.flows for word in ("--rule", flow.name)))
        doubts = self.doubts()
        for (rule, came), numbers in doubts.items():
            if (rule, not came) in doubts:
                self.command(*(("skip", "--delivered") if came else ("retry",)), *numbers)
            elif came:
                self.command("skip", "--delivered", "--rule", rule)
            else:
                self.command("retry", "--in-doubt", "--rule", rule)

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
    print(f"{'route':24}{'files':>9}{'amid kills':>12}")
    for flow in soak.flows:
        print(f"{flow.name:24}{len(flow.sent):9,}{in_storm[flow.name]:12,}")
    faults = {"lost": [], "duplicated": [], "partial": [], "left over": []}
    for flow in soak.flows:
        faults["lost"] += flow.sent - flow.arrivals.keys() - set(names_in(flow.source, "in"))
        faults["duplicated"] += [name for name, times in flow.arrivals.items() if times > 1]
        faults["partial"] += flow.partial
        faults["left over"] += flow.remains()
    faults["in doubt without a kill or cut"] = soak.unexplained
    print()
    for name, files in faults.items():
        print(f"{name}: {len(files)}", *files[:5])
    for name, count in soak.figures.items():
        print(f"{name}: {count:,}")
    broken = [name for name, files in faults.items() if files]
    if cuts.report(soak.cuts):
        broken.append("more in doubt than sessions")
    print("\nOne process, as the median in each quarter of its life:")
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
    parser.add_argument("--cuts", type=int, default=6, help="session cuts, spread among the kills")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    started, stormy = time.monotonic(), options.files * 4 // 5 if options.kills else 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        soak = Soak(stack, folder, options.seed)
        soak.storm(stormy, options.kills, options.cuts)
        in_storm = {flow.name: len(flow.arrivals) for flow in soak.flows}
        soak.figures["seconds amid kills"] = round(time.monotonic() - started)
        samples = soak.calm(stormy, options.files - stormy)
        soak.figures["seconds in all"] = round(time.monotonic() - started)
        if broken := report(soak, in_storm, samples):
            print(soak.service.log[-3000:], file=sys.stderr)
            sys.exit(f"FAILED: {', '.join(broken)}")


if __name__ == "__main__":
    main()
