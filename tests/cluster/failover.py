"""Three services move files between SFTP and S3, through a kill, a pause and a database crash.

A consumer takes each file as it arrives, so a second delivery cannot hide behind the first.
At full size, against Ceph's S3 server: python -m tests.cluster.failover 10000
"""

import hashlib
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import tests.conftest  # noqa: F401  (keeps the cloud clients on this machine)
from tests.cluster.hosts import Hosts
from tests.servers import open_site
from tests.servers.postgres import Postgres
from tests.servers.site import wait_until

TAKEOVER_SECONDS = 30


def content_of(name):
    digest = hashlib.sha256(name.encode()).digest()
    return digest * (1 + digest[0])


class Consumer(threading.Thread):
    def __init__(self, bucket, folder):
        super().__init__(daemon=True)
        self._bucket, self._folder = bucket, folder
        self.taken, self.partial = Counter(), []
        self._ending = threading.Event()
        self._lock = threading.Lock()

    def run(self):
        while not self._ending.wait(0.3):
            self.take_all()

    def take_all(self):
        with self._lock:
            for name in self._bucket.paths():
                self._note(name, self._bucket.get(name))
                self._bucket.take(name)
            for path in self._folder.glob("[!.]*"):
                self._note(path.name, path.read_bytes())
                path.unlink()

    def _note(self, name, content):
        self.taken[name] += 1
        if content != content_of(name):
            self.partial.append(name)

    def end(self):
        self._ending.set()
        self.join()
        self.take_all()


class Failover(ExitStack):
    def __init__(self, folder, files, s3_kind, servers):
        super().__init__()
        self.names = [f"{'up' if n % 2 else 'down'}-{n:05}" for n in range(files)]
        self.sftp = open_site("sftp", servers, folder / "sftp")
        self.outbox, self.inbox = (open_site(s3_kind, servers, folder) for _ in range(2))
        self.postgres = self.enter_context(Postgres(durable=True))
        self.hosts = self.enter_context(Hosts(folder, self.postgres.new_schema()))
        self.consumer = Consumer(self.inbox, self.sftp.folder / "inbox")
        self.findings = {}

    def prepare(self):
        def put(name):
            if name.startswith("up"):
                self.sftp.put(f"outbox/{name}", content_of(name))
            else:
                self.outbox.put(name, content_of(name))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(put, self.names))
        sites = {"sftp": self.sftp, "outbox": self.outbox, "inbox": self.inbox}
        up = {"from": self.sftp.location("sftp", "outbox"), "to": self.inbox.location("inbox")}
        down = {"from": self.outbox.location("outbox"), "to": self.sftp.location("sftp", "inbox")}
        self.hosts.write_rules(
            {
                "connections": {
                    k: site.options | {"max_connections": 2} for k, site in sites.items()
                },
                "defaults": {"settle": "0s", "remove_source": True},
                "rules": {"up": up, "down": down},
            }
        )

    def wait(self, condition, what, seconds=None):
        def holds():
            time.sleep(0.1)
            return condition()

        try:
            wait_until(holds, what, seconds or 60 + len(self.names) / 10)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.hosts.log[-20_000:]}") from None

    def wait_for_share(self, share):
        self.wait(lambda: len(self.consumer.taken) >= share * len(self.names), f"{share:.0%}")

    def pause_at_work(self, name):
        """Pause the host while it is working, and return the claims that it holds."""
        process = self.hosts.services[name].process
        place = f"%:{(self.hosts[name].folder / '.filemover/leases.lock').stat().st_ino}"
        sql = "SELECT token FROM claims JOIN leases USING (owner) WHERE place LIKE ?"
        while True:
            self.wait(lambda: self.hosts.database.run(sql, [place]), f"{name} to work")
            self.hosts.pause(name)
            if claims := self.hosts.database.run(sql, [place]):
                assert process.poll() is None
                return {token for (token,) in claims}
            self.hosts.resume(name)

    def run(self):
        hosts, began = self.hosts, time.monotonic()
        self.consumer.start()
        hosts.start()
        self.wait_for_share(0.1)
        self.postgres.stop()
        time.sleep(2)
        self.postgres.start()
        self.wait_for_share(0.3)

        claims = self.pause_at_work("a")
        hosts.services["a"].kill()
        killed_at = time.monotonic()
        claims |= self.pause_at_work("b")
        self.wait(
            lambda: (
                not claims & {each for (each,) in hosts.database.run("SELECT token FROM claims")}
            ),
            "the takeover",
            TAKEOVER_SECONDS,
        )
        self.findings["seconds to take over"] = round(time.monotonic() - killed_at, 1)
        hosts.resume("b")
        hosts.services["b"].wait_for("taken over")

        self.wait(lambda: not hosts.count("state NOT IN ('done', 'in_doubt')"), "the end")
        self.decide_doubts()
        self.wait(lambda: hosts.count("state = 'done'") >= len(self.names), "the last files")
        self.findings["seconds in all"] = round(time.monotonic() - began)
        hosts.stop()
        self.consumer.end()

    def decide_doubts(self):
        """Resolve the files in doubt as an operator would, after asking the consumer."""
        self.consumer.take_all()
        doubts = self.hosts.database.run("SELECT id, path FROM transfers WHERE state = 'in_doubt'")
        self.findings["held in doubt"] = len(doubts)
        for command, arrived in ((["skip", "--delivered"], True), (["retry"], False)):
            if ids := [
                n for n, path in doubts if (path.decode() in self.consumer.taken) == arrived
            ]:
                self.hosts["c"].run(*command, *ids)

    def verify(self):
        taken, logs = self.consumer.taken, {k: each.log for k, each in self.hosts.services.items()}
        self.findings |= {
            "lost": sorted(set(self.names) - taken.keys()),
            "duplicated": [name for name, times in taken.items() if times > 1],
            "partial": self.consumer.partial,
            "sources left": [*self.outbox.paths(), *self.sftp.folder.glob("outbox/*")],
            "hidden copies left": len([*self.sftp.folder.glob("inbox/.*")]),
            "delivered by": {k: len(re.findall(" delivered id=", log)) for k, log in logs.items()},
        }
        for fault in ("lost", "duplicated", "partial", "sources left"):
            assert not self.findings[fault], self.findings
        assert all(self.findings["delivered by"].values()), self.findings
        assert self.findings["held in doubt"] < len(self.names) / 4, self.findings


def run_failover(folder, files, s3_kind, servers):
    with Failover(folder, files, s3_kind, servers) as failover:
        failover.prepare()
        failover.run()
        failover.verify()
        return failover.findings


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        for name, value in run_failover(Path(folder), int(sys.argv[1]), "radosgw", servers).items():
            print(f"{name}: {value}")
