"""`bandwidth`: compares the time spent waiting with the bytes that a relay carries."""

import os
import random
import threading
from itertools import count

import pytest

from filemover.backends import throttle
from filemover.backends.base import Upload
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.hashing import md5_at
from tests.servers.relay import Relay
from tests.servers.site import wait_until

RATE = 100_000


class Clock:
    """Stands in for both the time and the stop event, so that a wait takes no time."""

    def __init__(self):
        self.now = self.start = 1000.0
        self.longest_wait = 0.0
        self._seen = threading.local()

    def monotonic(self):
        self._seen.now = self.now
        return self._seen.now

    def wait(self, seconds):
        self.now = max(self.now, self._seen.now + seconds)
        self.longest_wait = max(self.longest_wait, seconds)
        return False


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(throttle, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("kind", "size", "files"),
    [
        *((kind, 10**6, 2) for kind in ("sftp", "pyftpdlib", "s3", "drive", "http")),
        ("sftp", 60_000, 10),  # Small files are read back as they are written.
        ("s3", 9 * 2**20, 1),
    ],
)
def test_every_byte_is_waited_for_once(site_of, clock, tmp_path, kind, size, files):
    site, content, numbers = site_of(kind), random.Random(0).randbytes(size), count()
    site.put("in", content)
    with Relay(site) as relay:
        site.options = relay.options
        pool = ConnectionPool("far", site.connection(bandwidth="100kB"))
        pool.throttle.stopping = clock
        with pool.source() as source, pool.store() as store:
            for number in range(files):
                assert b"".join(source.read(source.stat(site.path("in")))) == content
                if pool.traits.writable:
                    upload = Upload(site.path(f"out{number}"), f"token{number}")
                    upload.scratch = lambda: tmp_path / str(next(numbers))
                    store.stage(upload, iter([content]))
                    if not upload.proof:
                        md5_at(store, store.staged(upload))
                    store.publish(upload)
        pool.close_idle(0)
    assert relay.carried.total() / (clock.now - clock.start) == pytest.approx(RATE, rel=0.05)
    assert clock.longest_wait < 1


def test_being_idle_earns_no_burst(clock):
    limit = throttle.Throttle(RATE)
    limit.stopping = clock
    limit.spend(RATE)
    clock.now += 60
    limit.spend(RATE)
    assert clock.now - clock.start == pytest.approx(62)


@pytest.mark.parametrize("kind", ["sftp", "s3", "drive"])
def test_a_wait_longer_than_the_timeout_is_no_failure(project, site_of, kind):
    site, content = site_of(kind), os.urandom(150_000)
    site.options = {**site.options, "bandwidth": "100kB", "timeout": "1s"}
    project.put("in/a", content)
    project.rule({"far": site}, to={"path": site.location("far", "out"), "verify": "size"})
    project.once()
    assert site.files() == {"out/a": content}


@pytest.mark.parametrize("kind", ["pyftpdlib", "s3", "drive"])
def test_a_stop_does_not_wait_for_the_throttle(project, site_of, kind):
    site = site_of(kind)
    project.put("in/a", bytes(10**7))
    project.put("in/b", bytes(10**6))
    with Relay(site) as relay:
        relay.options["bandwidth"] = "20kB"
        project.rule({"far": relay}, to=site.location("far", "out"))
        service = project.start()
        wait_until(lambda: relay.carried["up"] > 20_000, "the upload")
        service.stop()
    # Had the service given up on its threads, they would not have ended their claims.
    assert project.journal("SELECT state, claim FROM transfers") == [("waiting", None)] * 2
    assert site.files() == {}
    assert site.leftovers() == []


@pytest.mark.parametrize("value", ["0", "fast", "10Mbit"])
def test_a_rate_that_is_no_size_is_refused(project, site_of, value):
    site = site_of("pyftpdlib")
    site.options = {**site.options, "bandwidth": value}
    project.rule({"far": site}, to="far:out")
    result = project.run("check", status=2)
    assert "bandwidth" in result.stdout + result.stderr
