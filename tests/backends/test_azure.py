"""What is particular to Azure Blob, against Azurite. The contract suite has the rest."""

import base64
import gzip
import hashlib
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import azure.identity
import pytest
from azure.core.exceptions import ClientAuthenticationError
from azure.storage.blob import ContentSettings
from pydantic import ValidationError

from filemover.backends.azure import AzureConnection, blocks, container
from filemover.backends.azure.failures import Denied, NotConnected, ServerBusy
from filemover.backends.base import StartOver, Upload
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    NameTaken,
    NeedsOperator,
    ReplyLost,
    TryLater,
    Unreachable,
)
from filemover.model import Entry
from filemover.testing.site import make_connection
from tests.backends.client_calls import connect, fetch
from tests.servers.azure_front import Exchange, Front, refuse
from tests.servers.azurite import KEY
from tests.servers.site import free_port

BLOCK, COMMIT = "comp=block&", "comp=blocklist&"
CONTENT = random.Random(0).randbytes(2500)


@pytest.fixture(autouse=True)
def no_real_chain(monkeypatch):
    """Stand in for Azure's own chain of logins, which would ask a metadata address."""

    class NoLogin:
        def __init__(self, **_):
            pass

        def get_token(self, *_, **__):
            raise ClientAuthenticationError("nothing\nworks")

    monkeypatch.setattr(azure.identity, "DefaultAzureCredential", NoLogin)
    yield
    container._own_logins.cache_clear()


@pytest.fixture
def site(site_of):
    return site_of("azurite")


@pytest.fixture
def front(site):
    with Front(site) as front:
        yield front


@pytest.fixture
def store(site, front):
    with connect(site, endpoint_url=front.options["endpoint_url"]) as store:
        yield store


@pytest.fixture
def staged(site, tmp_path, monkeypatch):
    """Return a function that stages content in blocks of 1,000 bytes, and returns the upload."""
    monkeypatch.setattr(blocks, "_USUAL_BLOCK", 1000)
    numbers = count()

    def staged(store, path, content, token=None, **options):
        token = token or f"t{next(numbers)}"
        upload = Upload(site.path(path), token, lambda: tmp_path / str(next(numbers)), **options)
        store.stage(upload, iter([content]))
        return upload

    return staged


def after_a_crash(upload):
    return Upload(upload.path, upload.token, handle=upload.handle)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"account": "acme.blob.core.windows.net"}, "just the storage account's name"),
        ({"container": "Backups/sql"}, "folders go in the rule"),
        ({"tier": "col"}, "did you mean 'co"),
        ({"sas": "sig=x"}, "either key or sas"),
        ({"key": f"AccountName=acme;AccountKey={KEY}"}, "give only its AccountKey"),
        ({"key": KEY[:-3]}, "copy it again"),
        ({"key": "sv=2025&sig=abc"}, "put it in sas"),
        ({"key": None, "sas": "sv=2025-05-05&sp=r"}, "not a whole SAS"),
        ({"key": None, "endpoint_url": "http://127.0.0.1"}, "need https"),
        ({"endpoint_url": "http://127.0.0.1/sql/"}, "end it before /sql"),
        ({"endpoint_url": "http://127.0.0.1/acme/sql/2027"}, "end it before /sql"),
    ],
)
def test_mistaken_options_are_refused(changes, words):
    with pytest.raises(ValidationError, match=words):
        make_connection(
            AzureConnection, **{"account": "acme", "container": "sql", "key": KEY} | changes
        )


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "?{}\n",
        '"{}"',
        "{}&snew=1",
        "http://127.0.0.1/acme/sql?restype=container&comp=list&{}",
        "SharedAccessSignature={};BlobEndpoint=http://127.0.0.1/acme",
    ],
)
def test_a_sas_works_as_the_portal_gives_it(site, staged, form):
    with connect(site, key=None, sas=form.format(site.sas())) as store:
        store.publish(staged(store, "a", CONTENT))
        assert fetch(store, site.root) == {site.path("a"): CONTENT}
        store.delete(store.stat(site.path("a")))
    assert site.files() == {}


def test_a_wrong_login_or_place_names_its_cause_and_remedy(site):
    nowhere = f"127.0.0.1:{free_port()}/acme"
    for changes, kind, words in (
        ({"key": base64.b64encode(b"wrong").decode()}, LoginRefused, "check account, and key"),
        ({"key": None, "sas": site.sas(expiry="2001-01-01")}, LoginRefused, "may have expired"),
        ({"key": None, "sas": site.sas("w")}, Denied, "the permissions rwdl"),
        ({"container": "other"}, LoginRefused, "ContainerNotFound; correct container"),
        ({"endpoint_url": f"http://{nowhere}", "timeout": "0.1s"}, NotConnected, "refused; check"),
        ({"key": None, "endpoint_url": f"https://{nowhere}"}, LoginRefused, "; give key or sas"),
    ):
        with connect(site, **changes) as store:
            for call in (lambda: store.stat("a"), lambda: fetch(store, "")):
                with pytest.raises(kind) as raised:
                    call()
                line = f"{raised.value.cause}; {raised.value.remedy}"
                assert type(raised.value) is kind and re.search(words, line) and "\n" not in line


def test_a_new_blob_has_its_tier_type_and_md5(site, staged):
    md5 = hashlib.md5(CONTENT)
    with connect(site, tier="archive") as store:
        store.publish(upload := staged(store, "a.csv", CONTENT, md5=md5.hexdigest()))
        found = site.blob("a.csv").get_blob_properties()
        assert found.blob_tier == "Archive"
        assert found.content_settings.content_type == "text/csv"
        assert found.content_settings.content_md5 == md5.digest()
        assert store.is_published(after_a_crash(upload))
        with pytest.raises(NeedsOperator, match="BlobArchived"):
            fetch(store, site.root)


def test_a_blobs_own_md5_is_not_trusted_and_its_encoding_is_not_undone(site, store):
    packed = gzip.compress(CONTENT)
    site.put("a", packed)
    site.blob("a").set_http_headers(ContentSettings(content_encoding="gzip", content_md5=b"x" * 16))
    assert store.stat(site.path("a")).md5 is None
    assert fetch(store, site.root) == {site.path("a"): packed}


def test_a_block_that_is_damaged_on_the_way_is_refused(site, front, store, staged):
    def damage(exchange):
        exchange.body = exchange.body[::-1]
        exchange.pass_on()

    front.faults[BLOCK] = [damage]
    with pytest.raises(NeedsOperator, match="InvalidOperation"):  # Azure says Md5Mismatch.
        staged(store, "a", CONTENT)
    assert site.files() == {}


def test_a_passing_failure_is_repeated_but_a_commit_never_is(site, front, store, staged):
    front.faults[BLOCK] = [refuse(503, "ServerBusy"), refuse(400, "Md5Mismatch"), lambda _: None]
    upload = staged(store, "a", CONTENT)
    front.faults[COMMIT] = [refuse(500, "OperationTimedOut"), lambda _: None]
    for kind in (AmbiguousReply, ReplyLost):
        with pytest.raises(kind):
            store.publish(upload)
        assert site.files() == {}
    assert store.staged(upload).size == len(CONTENT)
    store.publish(after_a_crash(upload))
    assert site.files() == {"a": CONTENT}


@pytest.mark.parametrize("content", [b"", CONTENT], ids=["empty", "blocks"])
def test_a_commit_whose_reply_was_lost_is_recognised(site, front, store, staged, content):
    upload = staged(store, "a", content)
    assert not store.is_published(upload)
    front.faults[COMMIT] = [Exchange.forward]
    with pytest.raises(ReplyLost):
        store.publish(upload)
    upload = after_a_crash(upload)
    assert store.staged(upload) is None and store.is_published(upload)
    store.publish(upload)  # The first commit may land just after a recovery has found the blocks.
    assert site.files() == {"a": content}


def test_one_of_many_small_files_takes_one_request(site, front, store, staged):
    def small(name, store=store):
        return staged(store, name, b"small", size=5, memory=99, batch_size=16)

    def damage(exchange):
        exchange.body = b"smell"
        exchange.pass_on()

    site.put("taken", b"theirs")
    front.faults = {BLOCK: [refuse(403, "")], "PUT": [Exchange.pass_on, damage]}
    front.faults["PUT"] += [refuse(503, "ServerBusy"), refuse(500, ""), Exchange.forward]
    store.publish(small("a"))
    for kind in (NeedsOperator, ServerBusy, AmbiguousReply, ReplyLost):
        upload = small("b")
        assert store.staged(upload)
        with pytest.raises(kind) as raised:
            store.publish(upload)
        assert type(raised.value) is kind and store.staged(upload) is None
        assert store.is_published(after_a_crash(upload)) == (kind is ReplyLost)
    with pytest.raises(NameTaken):
        store.publish(small("taken"))
    nowhere = f"http://127.0.0.1:{free_port()}/acme"
    with connect(site, endpoint_url=nowhere) as down, pytest.raises(NotConnected):
        down.publish(small("c", down))
    assert site.files() == {"a": b"small", "b": b"small", "taken": b"theirs"}


def test_blocks_that_another_writer_has_wiped_do_not_count_as_published(site, store, staged):
    ours = staged(store, "a", CONTENT, replace=True)
    store.publish(staged(store, "a", b"theirs"))
    assert store.staged(ours) is None and not store.is_published(ours)
    with pytest.raises(TryLater) as raised:
        store.publish(ours)
    assert not isinstance(raised.value, ReplyLost)
    assert site.files() == {"a": b"theirs"}


def test_only_the_version_that_was_seen_is_replaced(site, store, staged):
    site.put("a", b"seen")
    stamp = store.stat(site.path("a")).stamp
    site.put("a", b"newer")
    with pytest.raises(NameTaken):
        store.publish(staged(store, "a", b"ours", replace=True, replaces_stamp=stamp))
    assert site.files() == {"a": b"newer"}
    site.take("a")
    store.publish(staged(store, "a", b"ours", replace=True, replaces_stamp=stamp))
    stamp = store.stat(site.path("a")).stamp
    store.publish(staged(store, "a", b"ours again", replace=True, replaces_stamp=stamp))
    assert site.files() == {"a": b"ours again"}


def test_an_upload_goes_on_after_its_last_full_block(site, store, staged):
    broken = staged(store, "a", CONTENT, token="same")
    assert [store.resume_point(broken, limit) for limit in (999, 1999, 9999)] == [0, 1000, 2000]
    assert store.resume_point(Upload(broken.path, "other"), 9999) == 0
    with pytest.raises(StartOver):
        staged(store, "a", b"rest", offset=2000)
    store.publish(staged(store, "a", b"rest", token="same", offset=2000))
    assert site.files() == {"a": CONTENT[:2000] + b"rest"}


def test_any_file_that_azure_can_hold_fits_in_its_blocks():
    assert sum(blocks.block_size(number, None) for number in range(50_000)) > 30 * 2**40
    assert blocks.block_size(0, 5 * 2**40) * 50_000 >= 5 * 2**40
    with pytest.raises(NeedsOperator, match="too large"):
        blocks.block_size(0, 200 * 2**40)


def test_a_frozen_server_ends_each_wait_at_the_timeout(site, front, staged):
    thaw = threading.Event()

    def stall_midway(exchange):
        status, headers, body = exchange.forward()
        exchange.answer(status, headers, body[:100])
        thaw.wait()

    site.put("a", CONTENT)
    with connect(site, endpoint_url=front.options["endpoint_url"], timeout="5s") as store:
        entry, upload = store.stat(site.path("a")), staged(store, "b", b"b")
        # Each request stalls only once, so a repeat would succeed.
        front.faults |= {it: [lambda _: thaw.wait()] for it in (BLOCK, COMMIT, "comp=list")}
        front.faults["GET"] = [stall_midway]
        with ThreadPoolExecutor(4) as threads:
            waits = [
                threads.submit(next, store.read(entry)),
                threads.submit(fetch, store, site.root),
                threads.submit(staged, store, "c", b"c"),
                threads.submit(store.publish, upload),
            ]
            try:
                errors = [each.exception(60) for each in waits]
            finally:
                thaw.set()
    assert list(map(type, errors)) == [Unreachable] * 3 + [ReplyLost]
    assert all("no answer for 5s" in each.cause for each in errors), errors


@pytest.mark.parametrize("name", ["a\\b", "a.", "a./b", "a\nb", "caf\udce9", "n" * 1025])
def test_a_name_that_azure_would_change_or_refuse_gets_a_cause(site, store, staged, name):
    with pytest.raises(NeedsOperator, match="Azure does not allow"):
        staged(store, name, b"x")
    assert site.files() == {}


def test_a_name_that_leads_to_another_blob_neither_reads_nor_removes_it(site, store):
    site.put("b", b"x")
    path = site.path("a/../b")
    entry = Entry(path, path, 1, 0, store.stat(site.path("b")).stamp)
    for call in (lambda: next(store.read(entry)), lambda: store.delete(entry)):
        with pytest.raises(NeedsOperator, match="Azure does not allow"):
            call()
    assert site.files() == {"b": b"x"}


@pytest.mark.parametrize("folder", ["../other", "out./a"])
def test_a_folder_that_azure_would_change_is_refused_with_the_rules(site, folder):
    with pytest.raises(ValueError, match="ends with a dot"):
        site.connection().normalize(folder)


def test_a_check_tells_a_wrong_server_from_a_lack_of_rights(site, front, store):
    front.faults["HEAD"] = [refuse(403, "AuthorizationPermissionMismatch"), refuse(404, "")]
    assert not store.diagnose(site.root, writes=True, removes=False)
    with pytest.raises(NeedsOperator, match="HTTP status 404"):
        store.diagnose(site.root, writes=True, removes=False)


def test_a_proxy_that_ignores_ranges_is_named(site, front, store):
    site.put("a", CONTENT)
    front.faults["GET"] = [lambda it: it.answer(200, [("x-ms-request-id", "1")], CONTENT)]
    with pytest.raises(NeedsOperator, match="range was ignored"):
        next(store.read(store.stat(site.path("a"))))


def test_names_with_the_marks_of_a_url_stay_text(site, store, staged):
    files = {name: name.encode() for name in ("a?b=c", "a#b", "a%2Fb", "a+b&c", "<a>")}
    for name, content in files.items():
        store.publish(staged(store, name, content))
    assert fetch(store, site.root) == {site.path(name): it for name, it in files.items()}


def test_the_folders_of_a_hierarchical_namespace_are_no_files(site, store):
    site.put("folder", b"", metadata={"hdi_isfolder": "true"})
    site.put("folder/a", b"")
    assert [each.path for each in store.list(site.root, True)] == [site.path("folder/a")]
    with pytest.raises(NameTaken, match="is a folder"):
        store.stat(site.path("folder"))


def test_a_listing_of_several_pages_is_whole(site, front):
    def one_blob(exchange):
        exchange.path += "&maxresults=1"
        exchange.pass_on()

    for name in "abc":
        site.put(name, b"")
    front.faults["comp=list"] = [one_blob, one_blob]
    url = front.options["endpoint_url"]
    with connect(site, endpoint_url=url, key=None, sas=site.sas()) as store:
        assert fetch(store, site.root) == {site.path(name): b"" for name in "abc"}
    assert front.faults["comp=list"] == []


@pytest.mark.parametrize("kind", ["text/html", "application/xml"])
def test_a_web_page_is_taken_for_neither_a_listing_nor_a_blob(site, front, store, kind):
    def page(exchange):
        exchange.answer(200, [("Content-Type", kind)], b"<html><p>Please log in</p></html>")

    site.put("a", b"x")
    entry = store.stat(site.path("a"))
    front.faults |= {"GET": [page] * 9, "HEAD": [page] * 9}
    for call in (fetch, lambda *_: store.stat(entry.path), lambda *_: next(store.read(entry))):
        with pytest.raises(NeedsOperator, match="not Azure's"):
            call(store, site.root)
