"""Versions, whole bodies, redirects and secrets."""

import base64
import gzip
import hashlib
import logging
import os
import random
import time
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from filemover.backends.http import source as http_source
from filemover.backends.http.client import Forbidden
from filemover.errors import (
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import CHUNK_SIZE
from tests.backends.client_calls import connect, fetch
from tests.servers.site import free_port, wait_until
from tests.servers.web import Answer, Nginx, ScriptedWeb

BIG = random.Random(1).randbytes(CHUNK_SIZE + 17) * 30
LONG_AGO = "Mon, 01 Jan 2024 06:00:00 GMT"
CREDENTIALS = {"user": "ann", "password": "open-sesame", "headers": {"X-Api-Key": "key-1234"}}


@pytest.fixture
def site(site_of):
    return site_of("http")


@pytest.fixture
def web(tmp_path):
    with ScriptedWeb(tmp_path, Answer(b"content")) as web:
        yield web


@pytest.fixture
def source(web, monkeypatch):
    monkeypatch.setattr(http_source, "_PAUSE_WHILE_RECENT", 0)
    with connect(web.site()) as source:
        yield source


def redirect(location):
    return Answer(headers={"Location": location}, status=302)


def encoded(name, content):
    return base64.b64encode(hashlib.new(name, content).digest()).decode()


@pytest.mark.parametrize("content", [b"", BIG], ids=["empty", "big"])
def test_from_names_one_file(site, content):
    site.put("a.csv", content)
    with connect(site) as source:
        (entry,) = source.list(site.path("a.csv"), True)
        assert (entry.path, entry.size) == (site.path("a.csv"), len(content))
        assert entry.mtime == (site.folder / "a.csv").stat().st_mtime
        assert entry == source.stat(entry.path)
        assert b"".join(source.read(entry)) == content


def test_names_stay_text(site):
    with connect(site) as source:
        for name in ("a b", "100%", "%41", "a#b", "é 中", "a+b&c", "a\nb", os.fsdecode(b"\xe9")):
            site.put(name, os.fsencode(name))
            assert fetch(source, site.path(name)) == {site.path(name): os.fsencode(name)}


def test_a_missing_file(site):
    with connect(site) as source:
        assert source.stat(site.path("a")) is None
        with pytest.raises(NotFound, match="404"):
            fetch(source, site.path("a"))


def test_a_new_version_is_not_read_as_the_old_one(site):
    site.put("a", b"first")
    with connect(site) as source:
        entry = source.stat(site.path("a"))
        site.put("a", b"other")
        with pytest.raises(SourceChanged):
            next(source.read(entry))
        assert fetch(source, entry.path) == {entry.path: b"other"}


def test_a_file_rewritten_during_the_read(site):
    site.put("a", BIG)
    with connect(site) as source, closing(source.read(source.stat(site.path("a")))) as chunks:
        next(chunks)
        with (site.folder / "a").open("r+b") as file:
            file.write(b"new")
        with pytest.raises(SourceChanged):
            list(chunks)


def test_a_read_closed_early_never_confuses_the_next(site):
    site.put("big", BIG)
    site.put("small", b"small")
    with connect(site) as source:
        with closing(source.read(source.stat(site.path("big")))) as chunks:
            next(chunks)
        assert fetch(source, site.path("small")) == {site.path("small"): b"small"}


@pytest.mark.parametrize("refusal", [None, 403, 404, 405, 444, 501])
def test_an_unchanged_file_is_not_sent_again_with_or_without_head(tmp_path, refusal):
    directives = f"if ($request_method = HEAD) {{ return {refusal}; }}" if refusal else ""
    with Nginx(tmp_path, directives=directives) as server, connect(server.site()) as source:
        server.site().put("a", b"content")
        entry = source.stat("a")
        assert source.stat("a") == entry
        wait_until(lambda: '" 304 0' in server.access_log.read_text(), "a conditional request")
        assert list(source.read(entry)) == [b"content"]


def test_without_an_etag_a_new_file_with_an_older_date_is_noticed(tmp_path):
    directives = "etag off; if_modified_since before;"
    with Nginx(tmp_path, directives=directives) as server, connect(server.site()) as source:
        server.site().put("a", b"content")
        entry = source.stat("a")
        assert source.stat("a") == entry
        os.utime(tmp_path / "a", (1e9, 1e9))
        assert source.stat("a").stamp != entry.stamp


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"ETag": 'W/"weak"'},
        {"Last-Modified": "yesterday"},
        {"ETag": '"young"', "Last-Modified": LONG_AGO, "Date": LONG_AGO},
    ],
)
def test_without_a_trustworthy_validator_each_look_is_new(web, source, headers):
    web.answer = Answer(b"first", headers)
    entry = source.stat("a")
    assert entry.stamp != source.stat("a").stamp
    web.answer = Answer(b"the second", headers)
    assert list(source.read(entry)) == [b"the second"]


@pytest.mark.parametrize("varies_by", ["method", "request"])
def test_erratic_etags_do_not_block_the_file(web, source, varies_by):
    numbers = count()
    web.answer = lambda request: Answer(
        b"content", {"ETag": f'"{request.method if varies_by == "method" else next(numbers)}"'}
    )
    assert fetch(source, "a") == {"a": b"content"}


def serve_in_turn(web, *answers):
    """Answer each GET with the next reply, and repeat the last reply from then on."""
    left = list(answers)
    web.answer = lambda _: left.pop(0) if len(left) > 1 else left[0]


@pytest.mark.parametrize("headers", [{}, {"Last-Modified": LONG_AGO, "Date": LONG_AGO}])
@pytest.mark.parametrize(
    "bodies",
    [(b"oldNEW", b"NEWNEW"), (b"a", b"ab", b"abc"), (b"", b"a")],
    ids=["torn", "growing", "emptied"],
)
def test_without_a_validator_a_change_during_the_download_is_noticed(web, source, headers, bodies):
    entry = source.stat("a")
    serve_in_turn(web, *(Answer(each, headers) for each in bodies))
    with pytest.raises(SourceChanged):
        list(source.read(entry))
    assert fetch(source, "a") == {"a": bodies[-1]}


def test_a_file_that_its_writer_has_just_left_unfinished_is_not_delivered(tmp_path, monkeypatch):
    def go_on_writing(seconds):
        assert seconds >= 2
        (tmp_path / "a").write_bytes(b"half and half")

    monkeypatch.setattr(http_source, "time", SimpleNamespace(time=time.time, sleep=go_on_writing))
    with Nginx(tmp_path) as server, connect(server.site()) as source:
        (tmp_path / "a").write_bytes(b"half")
        os.utime(tmp_path / "a", (time.time() + 60,) * 2)
        with pytest.raises(SourceChanged):
            fetch(source, "a")


def test_a_report_that_is_made_anew_for_each_request_is_delivered(web, source):
    entry = source.stat("a")
    serve_in_turn(web, *(Answer(b"made at %d" % number) for number in range(9)))
    assert list(source.read(entry)) == [b"made at 0"]


@pytest.mark.parametrize("status", [403, 404, 429])
def test_a_file_that_is_handed_out_once_is_delivered(web, source, status):
    entry = source.stat("a")
    serve_in_turn(web, Answer(b"only copy"), Answer(status=status))
    assert list(source.read(entry)) == [b"only copy"]


def test_only_new_content_without_a_digest_is_fetched_twice(web, source):
    with_digest = Answer(b"new", {"Content-MD5": encoded("md5", b"new")})
    for web.answer, downloads in ((Answer(b"old"), 2), (Answer(b"old"), 1), (with_digest, 1)):
        web.requests.clear()
        fetch(source, "a")
        assert [request.method for request in web.requests] == ["HEAD", *["GET"] * downloads]


def test_only_the_latest_files_are_remembered(web, source, monkeypatch):
    monkeypatch.setattr(http_source, "_MOST_REMEMBERED", 2)
    web.answer = Answer(b"content", {"ETag": '"1"'})
    for name in "abcca":
        source.stat(name)
    asked = [request.headers["If-None-Match"] for request in web.requests]
    assert asked == [None, None, None, '"1"', None]


def test_a_head_that_states_no_length_is_not_an_empty_file(web, source):
    web.answer = lambda request: Answer(b"x" * (request.method == "GET"), {"ETag": '"1"'})
    assert fetch(source, "a") == {"a": b"x"}


@pytest.mark.parametrize(
    ("headers", "whole", "broken"),
    [
        ({"Content-Length": 3}, b"abc", b"ab"),
        (
            {"Content-Length": None, "Transfer-Encoding": "chunked"},
            b"3\r\nabc\r\n0\r\n\r\n",
            b"2\r\nab\r\n",
        ),
        ({"Content-MD5": encoded("md5", b"abc")}, b"abc", b"abX"),
        ({"Digest": "unixsum=1, SHA-256=" + encoded("sha256", b"abc")}, b"abc", b"abX"),
        ({"Repr-Digest": f"sha-512=:{encoded('sha512', b'abc')}:"}, b"abc", b"abX"),
    ],
)
def test_a_body_must_be_whole(web, source, headers, whole, broken):
    web.answer = Answer(whole, headers)
    assert fetch(source, "a") == {"a": b"abc"}
    web.answer = Answer(broken, headers)
    with pytest.raises(TryLater):
        fetch(source, "a")


def test_a_body_with_no_end_mark_is_measured_twice(web, source):
    entry = source.stat("a")
    bodies = iter([b"ab", b"abc", b"abc", b"abc"])
    web.answer = lambda _: Answer(next(bodies), {"Content-Length": None})
    with pytest.raises(TryLater, match="2 bytes where 3"):
        list(source.read(entry))
    assert list(source.read(entry)) == [b"abc"]


def test_compression_is_neither_asked_for_nor_undone(web, source):
    packed = gzip.compress(b"content")
    web.answer = Answer(packed, {"Content-Encoding": "gzip"})
    assert fetch(source, "a.csv.gz") == {"a.csv.gz": packed}
    with pytest.raises(NeedsOperator, match="compressed"):
        fetch(source, "a.csv")
    assert {request.headers["Accept-Encoding"] for request in web.requests} == {"identity"}
    with connect(web.site(), headers={"accept-encoding": "gzip"}) as willing:
        assert fetch(willing, "a.csv") == {"a.csv": packed}


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (401, LoginRefused),
        (403, Forbidden),
        (410, NotFound),
        (206, NeedsOperator),
        (304, NeedsOperator),
        (202, TryLater),
        (429, TryLater),
        (503, TryLater),
    ],
)
def test_statuses_and_no_secret_in_their_errors(web, caplog, status, error):
    caplog.set_level(logging.INFO)
    web.answer = Answer(status=status)
    options = {"url": web.url + "?token=hush-hush", **CREDENTIALS}
    with connect(web.site(), **options) as source, pytest.raises(MoverError) as caught:
        fetch(source, "a")
    assert type(caught.value) is error
    assert f"{web.url}/a answers {status}" in caught.value.cause
    connection = web.site().connection(**options)
    said = f"{vars(caught.value)} {caplog.text} {connection!r} {connection.address()}"
    assert not any(secret in said for secret in ("hush", "sesame", "key-1234"))


def test_credentials_follow_a_redirect_only_within_their_origin(web, tmp_path):
    with ScriptedWeb(tmp_path, redirect(web.url + "/back")) as other:
        answers = {"/a": redirect("/b"), "/b": redirect(other.url), "/back": Answer(b"content")}
        web.answer = lambda request: answers[request.target]
        with connect(web.site(), **CREDENTIALS) as source:
            assert fetch(source, "a") == {"a": b"content"}
    sent = {
        (request.target, request.headers["Authorization"], request.headers["X-Api-Key"])
        for request in web.requests + other.requests
    }
    ours = ("Basic " + base64.b64encode(b"ann:open-sesame").decode(), "key-1234")
    assert sent == {("/a", *ours), ("/b", *ours), ("/", None, None), ("/back", None, None)}


def test_https_is_not_redirected_to_http(web, tmp_path):
    secure = ScriptedWeb(tmp_path, redirect(web.url + "/a?signature=hush"), tls=True)
    with secure, connect(secure.site()) as source, pytest.raises(NeedsOperator) as caught:
        fetch(source, "a")
    assert f"redirects to {web.url}/a, which is not protected" in caught.value.cause
    assert web.requests == []


@pytest.mark.parametrize("location", ["/a", "file:///a", "http://127.0.0.1:x/?key=hush"])
def test_a_redirect_that_leads_nowhere(web, source, location):
    web.answer = redirect(location)
    with pytest.raises(MoverError, match=f"{web.url}/a") as caught:
        fetch(source, "a")
    assert "hush" not in caught.value.cause


def test_a_login_page_is_not_delivered_as_the_file(web, source):
    page = Answer(b"<form>", {"Content-Type": "text/html"})
    web.answer = lambda request: page if request.target == "/login" else redirect("/login")
    with pytest.raises(NeedsOperator, match="redirects to a web page"):
        fetch(source, "a.csv")


@pytest.mark.parametrize(
    ("url", "path", "target", "name"),
    [
        ("/files/a%20b.csv?v=1", "", "/files/a%20b.csv?v=1", "a b.csv"),
        ("/export/", "", "/export/", "export"),
        ("/?id=7", "", "/?id=7", "127.0.0.1"),
        ("/files/?v=1", "2027/a.csv", "/files/2027/a.csv?v=1", "2027/a.csv"),
        ("/files", "a.csv", "/files/a.csv", "a.csv"),
    ],
)
def test_how_url_and_from_are_joined(web, url, path, target, name):
    with connect(web.site(), url=web.url + url) as source:
        assert fetch(source, path) == {name: b"content"}
    assert {request.target for request in web.requests} == {target}


def test_a_query_in_from_is_refused(web, source):
    with pytest.raises(ValueError, match="put the query in the connection's url"):
        web.site().connection().normalize("a?key=hush")
    with pytest.raises(NeedsOperator, match="cannot hold a"):
        fetch(source, "2027/a?key=hush")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "example.com/?hush"}, "not a web address"),
        ({"url": "https://example.com:hush"}, "not a web address"),
        ({"url": "https://ann:hush@example.com"}, "to user and password"),
        ({"password": "hush"}, "needs a user"),
        ({"headers": {"X Key": "hush"}}, "header's name"),
    ],
)
def test_options_that_cannot_work(site, options, message):
    with pytest.raises(ValidationError, match=message) as caught:
        site.connection(**options)
    assert "hush" not in str(caught.value)


def test_a_header_is_one_line(web):
    with pytest.raises(NeedsOperator, match="X-Key has a line break"):
        connect(web.site(), headers={"X-Key": "hush\r\nX-Other: 1"})


def test_an_unknown_certificate_is_refused(tmp_path):
    with ScriptedWeb(tmp_path, tls=True) as web:
        del web.options["ca_file"]
        with connect(web.site()) as source, pytest.raises(LoginRefused) as caught:
            fetch(source, "a")
    assert "ca_file" in caught.value.remedy
    assert web.requests == []


def test_a_closed_port_is_unreachable(site):
    url = f"http://127.0.0.1:{free_port()}"
    with connect(site, url=url) as source, pytest.raises(Unreachable, match="refused"):
        source.stat("a")


def test_the_deadline_ends_a_download_from_a_frozen_server(tmp_path):
    with Nginx(tmp_path) as server, connect(server.site(), timeout="1s") as source:
        server.site().put("a", BIG)
        with pytest.raises(Unreachable, match="no answer for 1"):
            for _ in source.read(source.stat("a")):
                server.freeze()
        server.stop()
        server.start()
        assert fetch(source, "a") == {"a": BIG}
