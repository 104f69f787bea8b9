"""The `proxy` option, and sockets through real proxies."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from pydantic import TypeAdapter, ValidationError

from filemover.backends.proxy import ProxyUrl
from filemover.errors import LoginRefused, NeedsOperator, Unreachable
from filemover.options import Scope
from filemover.system.secrets import Vault, mask
from tests.servers.proxies import PASSWORD, PROXIES, USER, Tinyproxy
from tests.servers.site import free_port

GREETING = b"SSH-2.0-partner\r\n"


@pytest.fixture(scope="module", params=PROXIES)
def proxy(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture
def parse(tmp_path):
    def parse(text, needs_secrets=True):
        scope = Scope(Vault(tmp_path, tmp_path / "secrets.ini"), needs_secrets=needs_secrets)
        return TypeAdapter(ProxyUrl).validate_python(text, context=scope)

    return parse


@contextmanager
def sending(*pieces):
    """Yield the port of a server that sends these pieces, and waits for its client to leave."""

    def serve():
        with listener.accept()[0] as client, suppress(ConnectionError):
            for piece in pieces:
                client.sendall(piece)
            while client.recv(1024):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def greeting(option, port):
    with option.connect("127.0.0.1", port, 30) as connected, connected.makefile("rb") as stream:
        return stream.readline()


def failure(kind, option, port=None, timeout=30):
    with pytest.raises(kind) as caught:
        option.connect("127.0.0.1", port or free_port(), timeout)
    assert type(caught.value) is kind
    assert f"the proxy {option}" in caught.value.cause and caught.value.remedy
    return caught.value.cause


def test_the_password_is_a_secret_that_is_read_at_each_use(proxy, parse, tmp_path):
    (tmp_path / "password").write_text("p@ss:%41/")
    option = parse(proxy.url_with(USER, "${file:password}"))
    assert "refused its user and password" in failure(LoginRefused, option)
    (tmp_path / "password").write_text(PASSWORD)
    with sending(GREETING) as port:
        assert greeting(option, port) == GREETING
    assert mask(f"p@ss:%41/ {PASSWORD}") == "*** ***"
    assert str(option) == proxy.address
    assert PASSWORD not in repr(parse(proxy.url))


def test_the_whole_url_may_be_a_reference_with_percent_escapes(proxy, parse, monkeypatch):
    assert str(parse("${env:TEST_PROXY}", needs_secrets=False)) == "unresolved"
    monkeypatch.setenv("TEST_PROXY", proxy.url.replace("-", "%2D"))
    with sending(GREETING) as port:
        assert greeting(parse("${env:TEST_PROXY}"), port) == GREETING


def test_each_refusal_has_its_own_cause(proxy, parse):
    assert "wants a user and a password" in failure(LoginRefused, parse(proxy.address))
    assert "cannot connect to 127.0.0.1:" in failure(Unreachable, parse(proxy.url))
    absent = parse(f"{proxy.scheme}://127.0.0.1:{free_port()}")
    assert "Connection refused" in failure(Unreachable, absent)
    with sending(GREETING) as port:
        other = parse(f"{proxy.scheme}://127.0.0.1:{port}")
        assert "does not speak that protocol" in failure(Unreachable, other)
    with sending() as port:
        mute = parse(f"{proxy.scheme}://127.0.0.1:{port}")
        assert "within 0.1s" in failure(Unreachable, mute, timeout=0.1)


def test_a_forbidden_port_is_named(parse, tmp_path):
    with Tinyproxy(tmp_path, login=False, config=["ConnectPort 443"]) as proxy:
        assert "does not allow connections" in failure(NeedsOperator, parse(proxy.url))


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.1 200 OK\r\nVia: x\r\n\r\n" + GREETING],
        [b"HTTP/1.0 200 OK\n\n" + GREETING],
        [b"HTTP/1.1 2", b"00 OK\r\n", b"Via: x\r\n\r\n", GREETING],
    ],
)
def test_the_greeting_survives_however_the_reply_is_cut_into_packets(parse, pieces):
    with sending(*pieces) as port:
        assert greeting(parse(f"http://127.0.0.1:{port}"), free_port()) == GREETING


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("socks5://Gate.example", "socks5://gate.example:1080"),
        (" SOCKS5H://gate:9050/ ", "socks5://gate:9050"),
        ("http://me@corp:p@ss/w:rd@[::1]:3128", "http://[::1]:3128"),
    ],
)
def test_usual_spellings_are_read(parse, text, address):
    assert str(parse(text)) == address


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("me:hunter2@gate:3128", "not a proxy's address"),
        ("http://me:hunter2", "not a proxy's address"),
        ("http://gate:70000", "not a proxy's address"),
        ("http://gate/proxy.pac", "not a proxy's address"),
        ("https://me:hunter2@gate", "https:// proxies are not supported"),
        ("socks5://hunter2@gate", "a user and a password"),
        ("socks5://me:hunter2é@gate", "ASCII"),
        ("socks5://me:${env:NO_SUCH_PASSWORD}@gate", "is not set"),
    ],
)
def test_a_wrong_url_is_refused_without_being_quoted(parse, text, told):
    with pytest.raises(ValidationError) as caught:
        parse(text)
    message = caught.value.errors()[0]["msg"]
    assert told in message and "hunter2" not in message
