"""Servers that allow fewer sessions than `max_connections`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from types import SimpleNamespace

import pytest

from filemover.backends.base import Traits
from filemover.engine import connection_pool, sessions
from filemover.engine.connection_pool import LOGIN_PAUSE, ConnectionPool, reserve
from filemover.errors import LoginRefused, TooManySessions, Unreachable
from tests.end_to_end.forked_commands import once
from tests.end_to_end.passes import below
from tests.servers.proftpd import ProFtpd
from tests.servers.site import wait_until

FILES = {f"{number}.txt": b"%d" % number for number in range(40)}


@pytest.mark.parametrize("protocol", ["ftp", "sftp"])
def test_forty_files_pass_through_one_session(project, tmp_path_factory, protocol):
    with ProFtpd(tmp_path_factory.mktemp("far"), protocol, "MaxClientsPerUser 1") as server:
        site = server.site("home")
        for name, content in FILES.items():
            project.put(f"in/{name}", content)
        # Up, then within one connection, and then between two connections to the same account.
        routes = [("in", "a", "1"), (site.location("a", "1"), "a", "2")]
        routes.append((site.location("a", "2"), "b", "3"))
        for source, connection, folder in routes:
            to = site.location(connection, folder)
            project.rule({"a": site, "b": site}, source=source, to=to, remove_source=True)
            log = once(project)
            assert "WARN" not in log and "ERROR" not in log, log
            assert "narrowed connection=" in log and "sessions=1" in log, log
            assert below(site, folder) == FILES and len(site.files()) == len(FILES)


class Server:
    """A connection whose server refuses each login beyond its limit."""

    traits = Traits(file_system=True)
    bandwidth = window = None
    max_connections = 8
    model_fields_set = frozenset({"host"})

    def __init__(self, limit, refusal, name="server"):
        self.limit, self.refusal, self.name = limit, refusal, name
        self.open = self.refused = 0
        self._lock = threading.Lock()

    def address(self):
        return self.name

    def endpoint(self):
        return None

    def connect(self):
        with self._lock:
            if self.open >= self.limit:
                self.refused += 1
                raise self.refusal("no")
            self.open += 1
        return SimpleNamespace(close=self._close, ping=lambda: None)

    def _close(self):
        with self._lock:
            self.open -= 1


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    clock.monotonic = clock.time = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in (connection_pool, sessions):
        monkeypatch.setattr(module, "time", clock)
    return clock


def use(pool):
    with pool.source():
        pass


@pytest.mark.parametrize(
    ("refusal", "wait"), [(LoginRefused, LOGIN_PAUSE), (Unreachable, 60), (TooManySessions, 60)]
)
def test_the_pool_narrows_and_widens_with_few_refused_logins(clock, refusal, wait):
    server = Server(1, refusal)
    pool = ConnectionPool("far", server)
    use(pool)
    with ThreadPoolExecutor(7) as threads:
        with pool.source():
            waiting = [threads.submit(use, pool) for _ in range(7)]
            wait_until(lambda: server.refused)
        assert [each.result(30) for each in waiting] == [None] * 7
        assert server.refused == 1

        server.limit = 3
        clock.sleep(wait - 1)
        with pool.source():
            too_early = threads.submit(use, pool)
            with pytest.raises(TimeoutError):
                too_early.result(0.1)
    clock.sleep(1)
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(pool.source())
    assert (server.open, server.refused) == (3, 1)


def test_connections_with_other_options_take_turns_on_one_account(clock):
    server = Server(1, LoginRefused)
    first = ConnectionPool("a", server)
    other = copy(server)
    other.connect = server.connect
    for pool in [first, ConnectionPool("b", other, [first])] * 3:
        use(pool)
    assert server.refused == 1


def test_a_wrong_password_is_tried_once(clock):
    server = Server(0, LoginRefused)
    pool = ConnectionPool("far", server)
    with ThreadPoolExecutor(8) as threads:
        errors = [it.exception(30) for it in [threads.submit(use, pool) for _ in range(8)]]
    assert ({type(each) for each in errors}, server.refused) == ({LoginRefused}, 1)


@pytest.mark.parametrize("sessions", [1, 6])
def test_a_wrong_password_beside_a_right_one_is_tried_twice(clock, sessions):
    right, wrong = ConnectionPool("a", Server(8, LoginRefused)), Server(0, LoginRefused)
    with ExitStack() as stack:
        use(right)
        for _ in range(sessions):
            stack.enter_context(right.source())
    with pytest.raises(LoginRefused):
        use(ConnectionPool("b", wrong, [right]))
    assert wrong.refused == 2


def test_a_server_that_others_have_filled_is_asked_again_briefly(clock):
    server = Server(0, TooManySessions)
    pool = ConnectionPool("far", server)
    with pytest.raises(TooManySessions):
        use(pool)
    assert server.refused == 5
    server.limit = 1
    clock.sleep(1)
    use(pool)


def test_opposite_streams_between_two_narrow_servers_do_not_deadlock():
    pools = [ConnectionPool(name, Server(1, LoginRefused, name)) for name in "ab"]

    def stream(number):
        source, target = pools if number % 2 else reversed(pools)
        with reserve(source, target), target.store(reserved=True):
            threading.Event().wait(0.001)
            with source.source(reserved=True):
                return True

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(stream, range(60), timeout=30))
