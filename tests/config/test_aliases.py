"""Two connections that name one server in two ways."""

import re
import socket
import threading
from contextlib import suppress

import pytest

from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine import aliases
from filemover.engine.places import Places
from tests.harness import REPOSITORY

SFTP = {"type": "sftp", "user": "me", "password": "letmein9"}
FTP = {"type": "ftp", "user": "me"}
KEYS = {"access_key": "one", "secret_key": "letmein9"}


def s3(url, **keys):
    return {"type": "s3", "bucket": "lake", "endpoint_url": url, **keys}


class Resolver(dict):
    """A fake resolver, so that no made-up name is looked up."""

    def __init__(self):
        self.asked = []

    def __call__(self, name, *_, **__):
        self.asked.append(name)
        if name not in self:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        address = self[name]() if callable(self[name]) else self[name]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0))]


@pytest.fixture(autouse=True)
def resolver(monkeypatch):
    resolver = Resolver()
    resolver.update({"localhost": "127.0.0.1", "a.test": "127.0.0.1", "b.test": "127.0.0.1"})
    resolver["clone.test"] = "127.0.0.2"
    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    monkeypatch.setattr(aliases, "_look_ups", {})
    return resolver


def rules_with(one, other):
    rules = {"job": {"from": "one:in", "to": "other:in"}}
    return {"connections": {"one": one, "other": other}, "rules": rules}


def is_shared(rulebook):
    places, rule = Places(rulebook), rulebook.rules["job"]
    one, other = places.of(rule.source), places.of(rule.to[0].path)
    return places.may_overlap(one, other) and places.below(one, other) == ""


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (SFTP | {"host": "127.0.0.1"}, SFTP | {"host": "localhost"}),
        (SFTP | {"host": "Unknown.Test."}, SFTP | {"host": "unknown.test"}),
        (SFTP | {"host": "::1"}, SFTP | {"host": "0:0:0:0:0:0:0:1"}),
        (FTP | {"host": "a.test"}, FTP | {"host": "b.test", "port": "21"}),
        (s3("http://127.0.0.1:9000", **KEYS), s3("http://localhost:9000")),
        (s3("https://a.test", **KEYS), s3("https://b.test:443", **KEYS)),
        (s3("https://unknown.test."), s3("https://unknown.test", **KEYS)),
    ],
)
def test_one_server_under_two_names_is_one_place(refused, one, other):
    (line,) = refused(rules_with(one, other))
    assert "own source" in line


@pytest.mark.parametrize(
    ("one", "other", "looks_up"),
    [
        (SFTP | {"host": "a.test"}, SFTP | {"host": "clone.test"}, True),
        (SFTP | {"host": "a.test"}, SFTP | {"host": "b.test", "user": "you"}, False),
        (SFTP | {"host": "a.test"}, SFTP | {"host": "b.test", "port": "2222"}, False),
        (SFTP | {"host": "a.test"}, FTP | {"host": "b.test", "port": "22"}, False),
        (SFTP | {"host": "127.0.0.1"}, SFTP | {"host": "127.0.0.2"}, False),
        (s3("https://a.test"), s3("https://b.test", bucket="pond"), False),
        (s3("https://a.test", profile="one"), s3("https://b.test", profile="two"), True),
        (s3("https://a.test", **KEYS), s3("https://b.test", **KEYS | {"access_key": "2"}), True),
    ],
)
def test_other_servers_and_accounts_are_other_places(read, resolver, one, other, looks_up):
    assert not is_shared(read(rules_with(one, other)))
    assert looks_up or not resolver.asked


def test_a_name_that_fails_is_no_error_and_is_shared_until_it_resolves(read, resolver, monkeypatch):
    rulebook = read(rules_with(SFTP | {"host": "a.test"}, SFTP | {"host": "late.test"}))
    places, rule = Places(rulebook), rulebook.rules["job"]
    one, other = places.of(rule.source), places.of(rule.to[0].path)
    assert places.may_overlap(one, other)
    assert places.below(one, other) == ""
    resolver["late.test"] = "127.0.0.2"
    monkeypatch.setattr(aliases, "_RETRY_AFTER", 0)
    assert places.below(one, other) is None


def test_a_resolver_that_hangs_does_not_hold_a_load(read, resolver, monkeypatch):
    released = threading.Event()
    resolver["slow.test"] = lambda: released.wait(60) and "127.0.0.2"
    monkeypatch.setattr(aliases, "_TIMEOUT", 0.1)
    try:
        assert is_shared(read(rules_with(SFTP | {"host": "a.test"}, SFTP | {"host": "slow.test"})))
        assert resolver.asked.count("slow.test") == 1
    finally:
        released.set()


def test_no_rules_in_the_examples_or_the_docs_cause_a_look_up(tmp_path, resolver):
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]
    texts = [it for page in pages for it in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    files = [REPOSITORY / "rules.example.yaml", *REPOSITORY.glob("examples/*/rules.yaml")]
    for text in (*texts, *(file.read_text() for file in files)):
        text = re.sub(r"\$\{(env|file|secret):[^}]*\}", "stand-in", text)
        (tmp_path / "rules.yaml").write_text(text)
        with suppress(RulesError):  # An imported table has gaps to fill in.
            load(tmp_path / "rules.yaml", needs_secrets=False)
    assert resolver.asked == []
