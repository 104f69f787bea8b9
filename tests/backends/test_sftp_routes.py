"""Jump hosts and proxies, in every mix of the two SSH clients."""

import hashlib
import random
import threading
from contextlib import closing
from itertools import product

import pytest
import yaml

from filemover.backends.base import Upload
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.places import Places
from filemover.errors import LoginRefused, NeedsOperator, Unreachable
from tests.servers.openssh import PASSWORD, OpenSsh, install_client, make_key, running_clients
from tests.servers.proxies import PROXIES
from tests.servers.site import free_port, wait_until

CLIENTS = ("paramiko", "openssh")
CONTENT = random.Random(3).randbytes(3_000_017)
STRANGER = "SHA256:" + "A" * 43
either_client = pytest.mark.parametrize("client", CLIENTS)


@pytest.fixture(scope="module")
def gate():
    install_client()
    with OpenSsh() as server:
        yield server


@pytest.fixture(scope="module")
def partner():
    with OpenSsh() as server:
        yield server


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    threads = set(threading.enumerate())
    yield
    assert running_clients() == []
    wait_until(lambda: set(threading.enumerate()) <= threads, "the end of all threads")


@pytest.fixture
def rulebook(tmp_path):
    def rulebook(**connections):
        rules = {"job": {"from": "in", "to": f"{next(iter(connections))}:out"}}
        document = {"connections": connections, "rules": rules}
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return load(tmp_path / "rules.yaml")

    return rulebook


def options(server, **changes):
    return server.site(server.home, **changes).options


def send_and_read(connection, path):
    with closing(connection.connect()) as store:
        upload = Upload(str(path), "token")
        store.stage(upload, iter([CONTENT]))
        store.publish(upload)
        read_back = b"".join(store.read(store.stat(str(path))))
    assert hashlib.md5(read_back).digest() == hashlib.md5(CONTENT).digest()


def failure(kind, rulebook):
    with pytest.raises(kind) as caught:
        rulebook.connections["partner"].connect()
    assert caught.value.remedy and "\n" not in caught.value.cause
    return f"{caught.value.cause}; {caught.value.remedy}"


@pytest.mark.parametrize("proxy_class", PROXIES)
def test_a_proxy_and_a_chain_work_in_every_mix(rulebook, gate, partner, tmp_path, proxy_class):
    with proxy_class(tmp_path) as proxy:
        for number, (first, second) in enumerate(product(CLIENTS, CLIENTS)):
            before = gate.logins()
            chain = rulebook(
                partner=options(partner, via="inner", client=first),
                inner=options(gate, via="outer", client=second, key_file=None, password=PASSWORD),
                outer=options(gate, proxy=proxy.url, client=first),
            )
            send_and_read(chain.connections["partner"], tmp_path / str(number))
            assert gate.logins() == before + 2
        assert f"127.0.0.1:{gate.port}" in proxy.log
        assert f"127.0.0.1:{partner.port}" not in proxy.log


@either_client
def test_each_hop_is_named_when_it_fails(rulebook, gate, partner, tmp_path, client):
    def told(kind, at_gate={}, **at_partner):
        hops = rulebook(
            partner=options(partner, via="gate", client=client, **at_partner),
            gate=options(gate, client=client, **at_gate),
        )
        return failure(kind, hops)

    jump_host, far = f"the jump host 'gate' (127.0.0.1:{gate.port})", f"127.0.0.1:{partner.port}"
    before = gate.logins(), partner.logins()
    assert f"host key of {jump_host} is not" in told(LoginRefused, {"host_key": STRANGER})
    assert (gate.logins(), partner.logins()) == before
    assert f"host key of {far} is not" in told(LoginRefused, host_key=gate.fingerprint())
    assert partner.logins() == before[1]

    stranger, closed = str(make_key(tmp_path / "key")), str(free_port())
    assert f"{jump_host} refused the key" in told(LoginRefused, {"key_file": stranger})
    assert f"{far} refused the key" in told(LoginRefused, key_file=stranger)
    assert "cannot connect to the jump host 'gate'" in told(Unreachable, {"port": closed})
    assert f"{jump_host} cannot connect to 127.0.0.1:{closed}" in told(Unreachable, port=closed)
    absent = f"socks5://127.0.0.1:{closed}"
    assert f"cannot connect to the proxy {absent}" in told(Unreachable, {"proxy": absent})


@either_client
@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ("AllowTcpForwarding no", "'gate' (127.0.0.1:{}) does not allow connections to"),
        ("Ciphers 3des-cbc", "cipher with the jump host 'gate' (127.0.0.1:{})"),
    ],
)
def test_an_unfit_jump_host_is_explained(rulebook, partner, client, setting, told):
    with OpenSsh(config=[setting]) as gate:
        hops = rulebook(partner=options(partner, via="gate"), gate=options(gate, client=client))
        assert told.format(gate.port) in failure(NeedsOperator, hops)


@either_client
@pytest.mark.parametrize("trouble", ["stop", "pause"])
def test_a_jump_host_that_dies_or_freezes_ends_the_session(rulebook, partner, client, trouble):
    with OpenSsh() as gate:
        hops = rulebook(
            partner=options(partner, via="gate", client=client, timeout="2s"),
            gate=options(gate, client=client),
        )
        store = hops.connections["partner"].connect()
        getattr(gate, trouble)()
        with pytest.raises(Unreachable, match="was lost" if trouble == "stop" else "no progress"):
            store.ping()
        assert running_clients() == []


def test_one_name_behind_different_hosts_is_different_places(rulebook, gate, partner):
    hops = rulebook(
        direct=options(partner),
        east=options(partner, via="east-gate"),
        east_again=options(partner, via="other-account"),
        west=options(partner, via="west-gate"),
        proxied=options(partner, proxy="socks5://127.0.0.1:1"),
        proxied_again=options(partner, proxy="socks5://me:secret@127.0.0.1:1"),
        neighbour=options(partner, proxy="socks5://127.0.0.1:1", host="localhost"),
        **{
            "east-gate": options(gate),
            "other-account": options(gate, user="other"),
            "west-gate": options(gate, port="1"),
        },
    )
    places, folder = Places(hops), hops.rules["job"].to[0].path

    def place(name):
        return places.of(type(folder)(name, "out", folder.rest))

    assert place("east") == place("east_again") and place("proxied") == place("proxied_again")
    assert len({*map(place, ["direct", "east", "west", "proxied", "neighbour"])}) == 5


def test_a_jump_hosts_limit_holds_for_the_sessions_through_it(rulebook, gate, partner):
    def limit(**at_gate):
        far = options(partner, via="gate", max_connections="16")
        hops = rulebook(partner=far, gate=options(gate, **at_gate))
        return hops.connections["partner"].max_connections

    assert (limit(), limit(max_connections="2")) == (16, 2)


@pytest.mark.parametrize(
    ("at_partner", "at_gate", "told"),
    [
        ({"via": "gat"}, {}, "did you mean 'gate'"),
        ({"via": "partner"}, {}, "loop: partner via partner"),
        ({}, {"via": "partner"}, "loop: gate via partner via gate"),
        ({"via": "web"}, {}, "name a connection of type sftp"),
        ({"via": ["gate"]}, {}, "for a chain"),
        ({"proxy": "socks5://127.0.0.1"}, {}, "move `proxy` to 'gate'"),
        ({}, {"password": "${env:NO_SUCH_PASSWORD}"}, "NO_SUCH_PASSWORD is not set"),
    ],
)
def test_a_wrong_via_is_one_error(rulebook, gate, partner, at_partner, at_gate, told):
    with pytest.raises(RulesError) as caught:
        rulebook(
            partner=options(partner, via="gate") | at_partner,
            gate=options(gate, **at_gate),
            web={"type": "http", "url": "http://127.0.0.1:1"},
        )
    (problem,) = caught.value.problems
    assert told in str(problem)
