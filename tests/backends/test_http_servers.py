"""Web servers that ask for pauses, describe files wrongly, or sign their own certificates."""

import base64
import gzip
import hashlib
import time

import pytest

from filemover.backends.http import client
from filemover.errors import LoginRefused, TryLater
from tests.backends.client_calls import connect, fetch
from tests.servers import certificates
from tests.servers.web import Answer, ScriptedWeb

LONG_AGO = "Mon, 01 Jan 2024 06:00:00 GMT"
TEXT = b"id,rate\n" * 100


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_not_before", {})
    with ScriptedWeb(tmp_path) as web:
        yield web


def test_an_object_that_google_cloud_storage_unpacks_is_delivered(web):
    packed = gzip.compress(TEXT)
    stored = {
        "Last-Modified": LONG_AGO,
        "X-Goog-Stored-Content-Encoding": "gzip",
        "X-Goog-Hash": "md5=" + base64.b64encode(hashlib.md5(packed).digest()).decode(),
    }
    web.answer = lambda request: Answer(packed if request.method == "HEAD" else TEXT, stored)
    with connect(web.site()) as source:
        assert fetch(source, "a.csv") == {"a.csv": TEXT}
        # The hash still counts where the bytes come as they are stored.
        web.answer = Answer(packed[:-1] + b"?", stored | {"Content-Encoding": "gzip"})
        with pytest.raises(TryLater, match="another md5"):
            fetch(source, "a.csv.gz")


def test_a_wrong_length_from_head_fails_only_the_first_attempt(web):
    web.answer = lambda request: Answer(TEXT * (1 + (request.method == "HEAD")), {"ETag": '"1"'})
    with connect(web.site()) as source:
        with pytest.raises(TryLater, match="sent 800 bytes where 1600 were expected"):
            fetch(source, "a.csv")
        assert fetch(source, "a.csv") == {"a.csv": TEXT}


def test_a_short_pause_is_waited_for(web):
    times = []

    def answer(_request):
        times.append(time.monotonic())
        return Answer(TEXT) if times[1:] else Answer(headers={"Retry-After": "1"}, status=429)

    web.answer = answer
    with connect(web.site()) as source:
        assert fetch(source, "a.csv") == {"a.csv": TEXT}
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    "headers",
    [{"Retry-After": "600"}, {"Retry-After": "Mon, 01 Jan 2024 06:10:00 GMT", "Date": LONG_AGO}],
)
def test_no_client_asks_again_during_a_long_pause(web, headers):
    web.answer = Answer(headers=headers, status=503)
    for _ in range(2):
        with connect(web.site()) as source, pytest.raises(TryLater, match="Retry-After") as caught:
            fetch(source, "a.csv")
        assert 500 < caught.value.retry_after <= 600
    assert len(web.requests) == 1


def test_only_the_very_certificate_in_ca_file_need_not_name_the_host(tmp_path):
    elsewhere = certificates.issue(tmp_path / "keys", "127.0.0.2")
    with ScriptedWeb(tmp_path, Answer(TEXT), tls=True, certificate=elsewhere) as web:
        with connect(web.site()) as source, pytest.raises(LoginRefused, match="not trusted"):
            fetch(source, "a.csv")
        assert web.requests == []
        with connect(web.site(), ca_file=str(elsewhere.cert_file)) as source:
            assert fetch(source, "a.csv") == {"a.csv": TEXT}
