"""S3 as a source and a destination, on moto and on Ceph."""

import hashlib
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import count, repeat

import pytest

from filemover.backends.base import Upload
from filemover.backends.s3 import bucket, multipart
from filemover.backends.s3.multipart import FIRST_PART, LARGEST_PART, MOST_PARTS, part_size
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    NameTaken,
    NeedsOperator,
    NotFound,
    ReplyLost,
    SourceChanged,
    TryLater,
    Unreachable,
)
from filemover.model import CHUNK_SIZE, Subfolder
from tests.servers.dead_end import WAYS, dead_end
from tests.servers.s3_front import (
    answer,
    corrupt,
    error_reply,
    fail_afterwards,
    lose_reply,
    refuse,
    stall,
)

SMALL = b"payroll"
LARGE = random.Random(3).randbytes(FIRST_PART + 5)

on_both_servers = pytest.mark.parametrize("kind", ["s3", "radosgw"])
both_sizes = pytest.mark.parametrize("content", [SMALL, LARGE], ids=["small", "large"])


def final_request(content):
    return "PutObject" if content == SMALL else "CompleteMultipartUpload"


class Crash(BaseException):
    pass


class Driver:
    """An S3 client, with the scratch files and the journal that the engine would give it."""

    def __init__(self, site, scratch):
        self.site, self.scratch, self.faults = site, scratch, site.faults
        self.journal = []
        self._numbers = count()
        self.connect()

    def connect(self, **changes):
        self.store = self.site.connection(**changes).connect()

    def upload(self, path="a", **options):
        return Upload(
            self.site.path(path),
            "token",
            scratch=lambda: self.scratch / str(next(self._numbers)),
            remember=lambda upload: self.journal.append(after_a_crash(upload)),
            **options,
        )

    def stage(self, content, path="a", **options):
        upload = self.upload(path, **options)
        self.store.stage(upload, iter([content]))
        return upload

    def deliver(self, content, path="a", **options):
        self.store.publish(self.stage(content, path, **options))

    def stat(self, path="a"):
        return self.store.stat(self.site.path(path))

    def read(self, entry):
        return b"".join(self.store.read(entry))

    def listing(self, recursive=True):
        return list(self.store.list(self.site.root, recursive))

    def begin_foreign_upload(self, path="a"):
        where = {"Bucket": self.site.bucket, "Key": self.site.path(path)}
        return where | {"UploadId": self.site.client.create_multipart_upload(**where)["UploadId"]}

    def open_ids(self):
        return {upload_id for _, upload_id in self.site.leftovers()}


def after_a_crash(upload):
    return Upload(upload.path, upload.token, upload.scratch, upload.remember, upload.handle)


@pytest.fixture
def kind():
    return "s3"


@pytest.fixture
def driver(kind, site_of, tmp_path):
    return Driver(site_of(kind), tmp_path)


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("filemover.backends.s3.bucket._PAUSES", (0, 0, 0))


class TestListing:
    @on_both_servers
    def test_folder_markers_are_skipped_and_empty_files_kept(self, driver):
        assert driver.listing() == []
        driver.site.client.put_object(Bucket=driver.site.bucket, Key="site/")
        driver.site.put("sub/", b"")
        driver.site.put("empty", b"")
        driver.site.client.put_object(Bucket=driver.site.bucket, Key="site2/other")
        (empty,) = driver.listing()
        assert (empty.path, empty.size) == ("site/empty", 0)
        assert driver.listing(recursive=False) == [empty, Subfolder("site/sub")]
        assert list(driver.store.list("", False)) == [Subfolder("site"), Subfolder("site2")]

    def test_every_page_is_read_and_a_failed_one_fails_the_listing(self, driver):
        paths = [f"{number:04}" for number in range(1001)]
        for path in paths:
            driver.site.put(path, b"")
        assert [entry.path for entry in driver.listing()] == list(map(driver.site.path, paths))
        driver.faults.add("ListObjectsV2", refuse(403, "AccessDenied"), after=1)
        with pytest.raises(NeedsOperator):
            driver.listing()

    def test_an_empty_page_does_not_end_the_listing(self, driver):
        def first_page(exchange):
            token = "<NextContinuationToken>site/0</NextContinuationToken>"
            page = f"<IsTruncated>true</IsTruncated>{token}"
            exchange.reply(200, {}, f"<ListBucketResult>{page}</ListBucketResult>".encode())

        def second_page(exchange):
            exchange.path = exchange.path.replace("continuation-token=", "start-after=")
            exchange.serve()

        driver.site.put("a", b"x")
        driver.faults.add("ListObjectsV2", first_page)
        driver.faults.add("ListObjectsV2", second_page)
        assert [entry.path for entry in driver.listing()] == ["site/a"]

    @pytest.mark.parametrize(
        "page",
        [
            b"",
            b"<html></html>",
            b"<R><IsTruncated>true</IsTruncated></R>",
            b"<R><IsTruncated>false</IsTruncated><Contents><Key>site/a</Key></Contents></R>",
        ],
    )
    def test_a_reply_that_is_no_listing_is_not_an_empty_one(self, driver, page):
        driver.faults.add("ListObjectsV2", lambda exchange: exchange.reply(200, {}, page))
        with pytest.raises(NeedsOperator, match="not a whole listing"):
            driver.listing()

    @pytest.mark.parametrize("kind", ["radosgw"])
    def test_keys_that_are_no_clean_paths_stay_as_they_are(self, driver):
        paths = ["a//b", "../x", "./y", "line\nbreak", "a+b %41", "ctrl\x01", "content/"]
        for path in paths:
            driver.site.put(path, path.encode())
        entries = driver.listing()
        assert {entry.path: driver.read(entry) for entry in entries} == {
            f"site/{path}": path.encode() for path in paths
        }
        for entry in entries:
            driver.store.delete(entry)
        assert driver.site.files() == {}

    @on_both_servers
    @both_sizes
    def test_only_a_sure_md5_is_given(self, driver, content):
        driver.deliver(content)
        driver.site.put("foreign", b"x")
        driver.site.put("lying", b"x", Metadata={"md5": "0" * 32})
        sure = hashlib.md5(content).hexdigest() if content == SMALL else None
        found = [driver.stat(path) for path in ("a", "foreign", "lying")]
        assert [entry.md5 for entry in found] == [sure, None, None]
        assert driver.listing() == [entry._replace(md5=None) for entry in found]


class TestReading:
    def test_an_archived_object_is_held_with_the_remedy(self, driver):
        driver.site.put("a", b"x", StorageClass="GLACIER")
        with pytest.raises(NeedsOperator, match="InvalidObjectState") as caught:
            driver.read(driver.stat())
        assert "restore" in caught.value.remedy

    def test_a_body_cut_short_is_an_error(self, driver):
        def cut(exchange):
            status, headers, content = exchange.carry_out()
            exchange.reply(status, headers, content[:-1])
            exchange.hang_up()

        driver.site.put("a", SMALL)
        driver.faults.add("GetObject", cut)
        with pytest.raises(Unreachable):
            driver.read(driver.stat())

    def test_a_compressed_object_is_read_as_it_is_stored(self, driver):
        driver.site.put("a", b"not really gzip", ContentEncoding="gzip")
        assert driver.read(driver.stat()) == b"not really gzip"


class TestStaging:
    def test_small_content_waits_on_disk_and_goes_in_one_request(self, driver):
        upload = driver.stage(SMALL, replace=True, blind=True)
        assert upload.deferred
        assert [file.read_bytes() for file in driver.scratch.iterdir()] == [SMALL]
        assert driver.store.staged(after_a_crash(upload)) is None
        with pytest.raises(NotFound):
            driver.store.publish(after_a_crash(upload))
        driver.store.publish(upload)
        assert driver.faults.requests == ["PutObject"]
        assert driver.store.staged(upload) is None
        assert list(driver.scratch.iterdir()) == []

    def test_a_blind_upload_needs_only_the_right_to_write(self, driver):
        driver.deliver(LARGE, replace=True, blind=True)
        assert driver.faults.requests == [
            "CreateMultipartUpload",
            *["UploadPart"] * 2,
            "CompleteMultipartUpload",
        ]

    @pytest.mark.parametrize("size", [FIRST_PART, FIRST_PART + 1, 2 * FIRST_PART])
    def test_pieces_of_any_size_are_cut_right(self, driver, size):
        content = (LARGE * 2)[:size]
        upload = driver.upload()
        driver.store.stage(upload, iter([b"", content[:3], b"", content[3:-1], content[-1:], b""]))
        assert bool(upload.deferred) == (size == FIRST_PART)
        assert driver.store.staged(upload).size == size
        driver.store.publish(upload)
        assert driver.site.files() == {"a": content}

    @pytest.mark.parametrize("kind", ["radosgw"])
    def test_memory_and_scratch_space_stay_flat(self, driver):
        def chunks():
            for chunk in repeat(LARGE[:CHUNK_SIZE], 80):
                assert len(list(driver.scratch.iterdir())) <= 1
                yield chunk

        driver.stat()
        upload = driver.upload()
        tracemalloc.start()
        try:
            driver.store.stage(upload, chunks())
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < FIRST_PART
        assert driver.store.staged(upload).size == 80 * CHUNK_SIZE
        driver.store.discard(upload)

    def test_parts_are_large_enough_for_five_tebibytes(self):
        growing = [part_size(number, None) for number in range(1, MOST_PARTS + 1)]
        assert sum(growing) > 5 * 2**40
        assert max(growing) <= LARGEST_PART
        assert part_size(1, 5 * 2**40) * MOST_PARTS >= 5 * 2**40
        for number, total in ((MOST_PARTS + 1, None), (1, LARGEST_PART * MOST_PARTS + 1)):
            with pytest.raises(NeedsOperator, match="too large"):
                part_size(number, total)

    @on_both_servers
    @both_sizes
    def test_atomic_false_writes_at_once_and_still_keeps_what_is_there(self, driver, content):
        upload = driver.stage(content, in_place=True)
        assert not upload.deferred
        assert upload.proof.method == "content-md5"
        second = driver.upload(in_place=True)
        with pytest.raises(NameTaken):
            driver.store.stage(second, iter([content + b"!"]))
        driver.store.discard(second)
        assert (driver.site.files(), driver.site.leftovers()) == ({"a": content}, [])

    @both_sizes
    def test_storage_class_and_kms_key_reach_the_object(self, driver, content):
        driver.connect(storage_class="standard_ia", kms_key="alias/payroll")
        driver.deliver(content)
        head = driver.site.client.head_object(Bucket=driver.site.bucket, Key="site/a")
        assert (head["StorageClass"], head["SSEKMSKeyId"]) == ("STANDARD_IA", "alias/payroll")

    @both_sizes
    def test_an_etag_that_is_no_md5_is_no_mismatch(self, driver, content):
        def as_under_kms(exchange):
            status, headers, body = exchange.carry_out()
            exchange.reply(status, headers | {"ETag": f'"{"f" * 32}"'}, body)

        driver.faults.add(final_request(content), as_under_kms)
        driver.deliver(content)
        driver.faults.add("HeadObject", as_under_kms)
        assert driver.stat().md5 is None

    @pytest.mark.parametrize(
        ("name", "cause"), [("\udcff", "UTF-8"), ("é" * 512, "1,024"), ("\x01", "control")]
    )
    def test_a_name_that_s3_cannot_hold_fails_with_the_cause(self, driver, name, cause):
        assert driver.stat(name) is None
        upload = driver.upload(name)
        with pytest.raises(NeedsOperator, match=cause):
            driver.store.stage(upload, iter([LARGE]))
        driver.store.discard(upload)

    @on_both_servers
    @pytest.mark.parametrize("name", ["a b+c%41 é&<", "line\nbreak"])
    def test_large_content_goes_under_an_awkward_name(self, driver, name):
        upload = driver.stage(LARGE, name)
        assert driver.store.staged(upload).size == len(LARGE)
        driver.store.publish(upload)
        assert driver.site.files() == {name: LARGE}

    def test_a_full_scratch_disk_means_try_later(self, driver):
        upload = replace(driver.upload(), scratch=lambda: "/dev/full")
        with pytest.raises(TryLater, match="No space"):
            driver.store.stage(upload, iter([SMALL]))


@pytest.mark.usefixtures("no_pauses")
class TestDamage:
    @both_sizes
    def test_content_damaged_on_the_way_is_sent_again(self, driver, content):
        driver.faults.add("PutObject", corrupt)
        driver.faults.add("UploadPart", corrupt)
        driver.deliver(content)
        assert driver.site.files() == {"a": content}

    @on_both_servers
    def test_content_damaged_on_the_scratch_disk_is_never_published(self, driver):
        upload = driver.stage(SMALL)
        next(driver.scratch.iterdir()).write_bytes(SMALL.upper())
        with pytest.raises(TryLater, match="BadDigest") as caught:
            driver.store.publish(upload)
        assert not isinstance(caught.value, Unreachable)
        assert driver.site.files() == {}

    def test_a_part_whose_reply_is_lost_is_sent_again(self, driver):
        driver.faults.add("UploadPart", lose_reply)
        driver.deliver(LARGE)
        assert driver.site.files() == {"a": LARGE}

    def test_a_refused_part_ends_an_endless_upload(self, driver):
        driver.faults.add("UploadPart", refuse(403, "AccessDenied"))
        upload = driver.upload()
        with pytest.raises(NeedsOperator, match="AccessDenied"):
            driver.store.stage(upload, repeat(LARGE))
        driver.store.discard(upload)
        assert driver.site.leftovers() == []


@pytest.mark.usefixtures("no_pauses")
class TestPublishing:
    @both_sizes
    @pytest.mark.parametrize(
        "error", [None, (500, "InternalError"), (503, "ServiceUnavailable"), (503, ""), (504, "")]
    )
    def test_a_write_that_may_have_happened_is_never_repeated(self, driver, content, error):
        upload = driver.stage(content)
        driver.faults.add(final_request(content), fail_afterwards(*error) if error else lose_reply)
        with pytest.raises(ReplyLost) as caught:
            driver.store.publish(upload)
        assert type(caught.value) is (AmbiguousReply if error else ReplyLost)
        assert driver.faults.requests.count(final_request(content)) == 1
        assert driver.site.files() == {"a": content}
        assert driver.store.staged(upload) is None

    def test_a_failure_inside_a_200_is_a_failure(self, driver):
        upload = driver.stage(LARGE)
        driver.faults.add("CompleteMultipartUpload", refuse(200, "InternalError"))
        with pytest.raises(ReplyLost):
            driver.store.publish(upload)
        assert driver.store.staged(upload)
        driver.store.publish(upload)
        assert driver.site.files() == {"a": LARGE}

    @pytest.mark.parametrize("answer", [(503, "SlowDown"), (409, "ConditionalRequestConflict")])
    def test_a_write_that_was_turned_away_is_repeated_and_never_in_doubt(self, driver, answer):
        driver.faults.add("PutObject", refuse(*answer), times=5)
        upload = driver.stage(SMALL)
        with pytest.raises(TryLater) as caught:
            driver.store.publish(upload)
        assert not isinstance(caught.value, Unreachable)
        assert driver.store.staged(upload)
        driver.store.publish(upload)
        assert driver.site.files() == {"a": SMALL}

    def test_a_completion_in_conflict_is_left_to_a_new_upload(self, driver):
        driver.faults.add("CompleteMultipartUpload", refuse(409, "ConditionalRequestConflict"))
        with pytest.raises(TryLater) as caught:
            driver.deliver(LARGE)
        assert not isinstance(caught.value, Unreachable)

    @pytest.mark.parametrize("way", WAYS)
    def test_a_request_that_was_never_sent_is_not_in_doubt(self, driver, monkeypatch, way):
        uploads = [
            driver.stage(b"", replace=True),
            driver.stage(SMALL, replace=True, size=len(SMALL), memory=CHUNK_SIZE),
            driver.upload(replace=True, handle='{"upload_id": "id", "etags": ["1"]}'),
        ]
        with dead_end(way, monkeypatch) as url:
            driver.connect(endpoint_url=url, timeout="100ms")
            for upload in uploads:
                with pytest.raises(Unreachable) as caught:
                    driver.store.publish(upload)
                assert type(caught.value) is Unreachable

    def test_a_proxy_that_took_the_request_and_hung_up_leaves_it_in_doubt(
        self, driver, monkeypatch
    ):
        with dead_end("cutting proxy", monkeypatch) as url:
            monkeypatch.setenv("http_proxy", url.replace("https", "http"))
            driver.connect(timeout="9s")
            with pytest.raises(ReplyLost):
                driver.deliver(b"", replace=True)

    def test_a_write_that_broke_off_midway_is_not_in_doubt(self, driver):
        def reset(exchange):
            exchange.close_connection = True
            exchange.rfile.close()
            exchange.connection.close()

        driver.faults.add("PutObject", reset)
        driver.deliver(LARGE[:FIRST_PART])
        assert driver.faults.requests.count("PutObject") == 2

    def test_a_silent_server_is_given_up_on_without_a_second_wait(self, driver):
        driver.connect(timeout="500ms")
        driver.faults.add("HeadObject", stall)
        driver.faults.add("PutObject", stall)
        with pytest.raises(Unreachable):
            driver.stat()
        with pytest.raises(ReplyLost):
            driver.deliver(SMALL, replace=True)
        assert driver.faults.requests == ["HeadObject", "PutObject"]

    def test_a_lost_removal_is_not_repeated(self, driver):
        driver.site.put("a", SMALL)
        driver.faults.add("DeleteObject", lose_reply)
        with pytest.raises(ReplyLost):
            driver.store.delete(driver.stat())
        assert driver.faults.requests.count("DeleteObject") == 1

    @on_both_servers
    def test_of_many_writers_to_one_name_one_wins(self, driver):
        def wins(upload):
            try:
                with closing(driver.site.connection().connect()) as store:
                    store.publish(upload)
            except NameTaken:
                return False
            return True

        uploads = [driver.stage(bytes([number])) for number in range(8)]
        with ThreadPoolExecutor(8) as pool:
            outcomes = list(pool.map(wins, uploads))
        assert outcomes.count(True) == 1
        assert driver.site.files() == {"a": bytes([outcomes.index(True)])}


PAGE = {"Content-Type": "text/html", "ETag": '"page"'}
FALSE_SUCCESSES = {
    "empty": answer(b""),
    "blank": answer(b" \n "),
    "empty-etag": answer(b"<Result><ETag></ETag></Result>", {"ETag": ""}),
    "cut": answer(b"<?xml version='1.0'?><Result><ETag>"),
    "error": answer(error_reply(200, "InternalError")[2], {"ETag": '"1"'}),
    "html": answer(b"<!doctype html><p>Sign in<br>", PAGE),
    "xhtml": answer(b"<html><body>Maintenance</body></html>", PAGE),
}


@pytest.mark.usefixtures("no_pauses")
@pytest.mark.parametrize("fault", FALSE_SUCCESSES.values(), ids=FALSE_SUCCESSES)
class TestFalseSuccess:
    def test_a_put_is_ambiguous_and_can_be_repeated(self, driver, fault):
        driver.deliver(SMALL, "first", size=len(SMALL), memory=CHUNK_SIZE)
        for name, memory in (("spooled", 0), ("tiny", CHUNK_SIZE)):
            upload = driver.stage(SMALL, name, size=len(SMALL), memory=memory)
            driver.faults.add("PutObject", fault)
            with pytest.raises(AmbiguousReply):
                driver.store.publish(upload)
            assert driver.store.staged(upload) is None
            driver.store.publish(upload)
            assert driver.site.get(name) == SMALL

    def test_no_step_of_a_large_upload_is_taken_for_done(self, driver, fault):
        driver.faults.add("CreateMultipartUpload", fault)
        with pytest.raises(Unreachable):
            driver.stage(LARGE)
        for operation in ("UploadPart", "CompleteMultipartUpload", "ListParts"):
            driver.faults.add(operation, fault)
        upload = driver.stage(LARGE)
        with pytest.raises(AmbiguousReply):
            driver.store.publish(upload)
        assert driver.store.staged(upload)
        driver.store.publish(upload)
        assert driver.site.files() == {"a": LARGE}

    def test_an_upload_is_not_taken_for_aborted(self, driver, fault):
        where = driver.begin_foreign_upload()
        driver.site.client.upload_part(**where, PartNumber=1, Body=b"x")
        driver.faults.add("AbortMultipartUpload", fault, times=4)
        with pytest.raises(TryLater):
            driver.store.discard(driver.upload(handle=f'{{"upload_id": "{where["UploadId"]}"}}'))

    def test_an_object_is_not_taken_for_absent_empty_or_removed(self, driver, fault):
        driver.site.put("a", SMALL)
        for operation in ("HeadObject", "GetObject", "DeleteObject"):
            driver.faults.add(operation, fault)
        entry = driver.stat()
        assert driver.read(entry) == SMALL
        with pytest.raises(TryLater):
            driver.store.delete(entry)
        driver.faults.add("ListObjectsV2", fault, times=8)
        with pytest.raises((NeedsOperator, TryLater)):
            driver.listing()


def test_a_store_may_answer_a_removal_with_200(driver):
    driver.site.put("a", SMALL)
    driver.faults.add("DeleteObject", lambda each: each.reply(200, *each.carry_out()[1:]))
    driver.store.delete(driver.stat())
    assert driver.site.files() == {}


def test_an_empty_body_under_the_right_etag_is_not_the_object(driver):
    driver.site.put("a", SMALL)

    def emptied(exchange):
        exchange.reply(200, exchange.carry_out()[1] | {"Content-Length": 0}, b"")

    driver.faults.add("GetObject", emptied)
    with pytest.raises(TryLater, match="0 of its 7 bytes"):
        driver.read(driver.stat())


def ignore_conditions(exchange):
    del exchange.headers["If-Match"], exchange.headers["If-None-Match"]
    exchange.serve()


def reject_conditions(exchange):
    if "If-Match" in exchange.headers or "If-None-Match" in exchange.headers:
        exchange.reply(*error_reply(501, "NotImplemented"))
    else:
        exchange.serve()


class TestTinyObjects:
    """Objects that are kept in memory, and not in a scratch file."""

    def deliver(self, driver, name):
        driver.deliver(SMALL, name, size=len(SMALL), memory=CHUNK_SIZE)
        assert list(driver.scratch.iterdir()) == []

    @on_both_servers
    def test_awkward_names_are_signed_right(self, driver):
        names = ["a b+c%41 é&<", "~*'()!?#=", "line\nbreak", "sub/./x"]
        for name in names:
            self.deliver(driver, name)
        assert driver.site.files() == dict.fromkeys(names, SMALL)
        assert driver.stat(names[0]).md5 == hashlib.md5(SMALL).hexdigest()

    def test_storage_class_and_kms_key_are_kept(self, driver):
        driver.connect(storage_class="STANDARD_IA", kms_key="alias/k")
        self.deliver(driver, "b")
        head = driver.site.client.head_object(Bucket=driver.site.bucket, Key=driver.site.path("b"))
        assert (head["StorageClass"], head["SSEKMSKeyId"]) == ("STANDARD_IA", "alias/k")

    @pytest.mark.parametrize("kind", ["radosgw"])
    def test_a_taken_name_is_kept(self, driver):
        self.deliver(driver, "first")
        driver.site.put("a", b"theirs")
        with pytest.raises(NameTaken):
            self.deliver(driver, "a")
        assert driver.site.get("a") == b"theirs"

    @pytest.mark.parametrize("fault", [lose_reply, refuse(500, "InternalError"), refuse(200, "X")])
    def test_one_that_may_have_arrived_is_not_sent_again(self, driver, fault):
        driver.faults.add("PutObject", fault)
        with pytest.raises(ReplyLost):
            self.deliver(driver, "a")
        assert driver.faults.requests.count("PutObject") == 1

    @pytest.mark.parametrize("fault", [corrupt, refuse(503, "SlowDown")])
    def test_one_that_was_refused_is_sent_again(self, driver, fault):
        driver.faults.add("PutObject", fault)
        self.deliver(driver, "a")
        assert driver.site.get("a") == SMALL


class TestConditions:
    def overtake(self, driver, operation):
        def overtaken(exchange):
            driver.site.put("a", b"theirs")
            exchange.serve()

        driver.faults.add(operation, overtaken)

    @both_sizes
    def test_a_name_taken_after_the_last_look_is_kept(self, driver, content):
        self.overtake(driver, final_request(content))
        with pytest.raises(NameTaken):
            driver.deliver(content)
        assert driver.site.files() == {"a": b"theirs"}

    @pytest.mark.parametrize("kind", ["radosgw"])
    def test_ceph_refuses_a_taken_name_by_itself(self, driver, monkeypatch):
        driver.site.put("a", b"theirs")
        assert driver.stat()
        monkeypatch.delattr(type(driver.store), "_require_free")
        with pytest.raises(NameTaken):
            driver.deliver(SMALL)
        assert driver.site.files() == {"a": b"theirs"}

    @pytest.mark.parametrize(
        ("host", "is_amazon"),
        [("s3", True), ("s3.eu-west-1", True), ("s3-proxy-1.eu-west-1.elb", False)],
    )
    def test_only_amazons_own_names_count_as_amazon(self, host, is_amazon):
        assert bool(bucket._AMAZON.fullmatch(f"https://{host}.amazonaws.com")) == is_amazon

    @on_both_servers
    @both_sizes
    def test_only_the_version_that_was_seen_is_replaced(self, driver, content):
        driver.site.put("a", b"earlier")
        seen = {"replace": True, "replaces_stamp": driver.stat().stamp}
        driver.deliver(content, **seen)
        with pytest.raises(NameTaken):
            driver.deliver(SMALL + b"!", **seen)
        assert driver.site.files() == {"a": content}
        driver.site.take("a")
        driver.deliver(SMALL, **seen)
        assert driver.site.files() == {"a": SMALL}

    @pytest.mark.parametrize(
        ("content", "memory"), [(SMALL, 0), (SMALL, 99), (LARGE, 0)], ids=["small", "tiny", "large"]
    )
    def test_a_version_that_comes_after_the_last_look_is_not_replaced(
        self, driver, content, memory
    ):
        driver.deliver(b"earlier", size=7, memory=memory)
        seen = {"replace": True, "replaces_stamp": driver.stat().stamp}
        self.overtake(driver, final_request(content))
        with pytest.raises(NameTaken):
            driver.deliver(content, size=len(content), memory=memory, **seen)
        assert driver.site.files() == {"a": b"theirs"}

    def test_a_source_replaced_after_the_last_look_is_kept(self, driver):
        driver.site.put("a", SMALL)
        self.overtake(driver, "DeleteObject")
        with pytest.raises(SourceChanged):
            driver.store.delete(driver.stat())
        assert driver.site.files() == {"a": b"theirs"}

    @both_sizes
    @pytest.mark.parametrize("manner", [ignore_conditions, reject_conditions])
    def test_a_store_without_conditions_works_and_is_still_checked(self, driver, content, manner):
        for operation in (final_request(content), "GetObject", "DeleteObject"):
            driver.faults.add(operation, manner, times=20)
        driver.deliver(content)
        old = driver.stat()
        assert driver.read(old) == content
        driver.site.put("a", b"theirs")
        with pytest.raises(NameTaken):
            driver.deliver(content)
        with pytest.raises(SourceChanged):
            driver.read(old)
        with pytest.raises(SourceChanged):
            driver.store.delete(old)
        assert driver.site.files() == {"a": b"theirs"}
        driver.store.delete(driver.stat())
        assert driver.site.files() == {}


class TestAborting:
    def crash_before_the_id_is_journalled(self, driver):
        def remember(upload):
            if driver.journal:
                raise Crash
            driver.journal.append(after_a_crash(upload))

        with pytest.raises(Crash):
            driver.store.stage(replace(driver.upload(), remember=remember), iter([LARGE]))

    @on_both_servers
    def test_an_upload_whose_id_was_never_journalled_is_told_from_others(self, driver):
        before = driver.begin_foreign_upload()
        self.crash_before_the_id_is_journalled(driver)
        longer_name, busy = driver.begin_foreign_upload("ab"), driver.begin_foreign_upload()
        driver.site.client.upload_part(**busy, PartNumber=1, Body=b"x")
        for _ in range(2):
            driver.store.discard(driver.journal[0])
            assert driver.open_ids() == {each["UploadId"] for each in (before, longer_name, busy)}

    def test_a_handle_from_journal_version_4_is_understood(self, driver):
        upload = driver.stage(LARGE)
        upload.handle = upload.handle[:-1] + ', "md5": "0", "written": true}'
        driver.store.discard(after_a_crash(upload))
        assert driver.site.leftovers() == []

    def test_in_doubt_no_upload_is_aborted(self, driver):
        self.crash_before_the_id_is_journalled(driver)
        driver.begin_foreign_upload()
        driver.store.discard(driver.journal[0])
        assert len(driver.open_ids()) == 2

    @pytest.mark.parametrize("kind", ["radosgw"])
    def test_an_upload_begun_too_late_to_be_ours_is_left(self, driver, monkeypatch):
        monkeypatch.setattr(multipart, "_BEGUN_WITHIN", -5)
        self.crash_before_the_id_is_journalled(driver)
        driver.store.discard(driver.journal[0])
        assert len(driver.open_ids()) == 1

    def test_a_lost_start_is_not_in_doubt_and_leaves_nothing(self, driver):
        driver.faults.add("CreateMultipartUpload", lose_reply)
        upload = driver.upload()
        with pytest.raises(Unreachable) as caught:
            driver.store.stage(upload, iter([LARGE]))
        assert not isinstance(caught.value, ReplyLost)
        driver.store.discard(upload)
        assert driver.site.leftovers() == []

    def test_uploads_work_without_the_right_to_list_them_and_check_says_so(self, driver):
        assert driver.store.diagnose("site", writes=True, removes=True) == []
        driver.faults.add("ListMultipartUploads", refuse(403, "AccessDenied"), times=2)
        driver.deliver(LARGE)
        assert driver.site.files() == {"a": LARGE}
        (finding,) = driver.store.diagnose("site", writes=True, removes=True)
        assert "s3:ListBucketMultipartUploads" in finding.message
        assert not finding.is_error


class TestRefusals:
    @on_both_servers
    @pytest.mark.parametrize("key", ["access_key", "secret_key"])
    def test_a_wrong_key_is_a_refused_login_whatever_is_asked(self, driver, key):
        driver.connect(**{key: "mistaken"})
        for attempt in (driver.listing, driver.stat, lambda: driver.deliver(SMALL, replace=True)):
            with pytest.raises(LoginRefused) as caught:
                attempt()
            assert "mistaken" not in caught.value.cause

    @on_both_servers
    def test_a_missing_bucket_is_not_a_missing_file(self, driver):
        driver.connect(bucket="no-such-bucket")
        for attempt in (
            driver.listing,
            lambda: driver.deliver(SMALL),
            lambda: driver.deliver(LARGE),
        ):
            with pytest.raises(NeedsOperator, match="NoSuchBucket") as caught:
                attempt()
            assert not isinstance(caught.value, NotFound)
            assert "create the bucket" in caught.value.remedy

    def test_a_denied_look_is_not_an_absent_file(self, driver):
        for operation in ("HeadObject", "GetObject"):
            driver.faults.add(operation, refuse(403, "AccessDenied"))
        with pytest.raises(NeedsOperator, match="AccessDenied") as caught:
            driver.stat()
        assert not isinstance(caught.value, LoginRefused | NotFound)
        assert "s3:GetObject and s3:ListBucket" in caught.value.remedy

    @pytest.mark.parametrize(
        ("status", "code", "remedy"),
        [
            (403, "AccessDenied", "s3:PutObject"),
            (400, "AuthorizationHeaderMalformed", "region"),
            (403, "RequestTimeTooSkewed", "clock"),
            (400, "KMS.NotFoundException", "kms_key"),
            (400, "InvalidStorageClass", "storage_class"),
        ],
    )
    def test_a_refusal_names_its_remedy(self, driver, status, code, remedy):
        driver.faults.add("PutObject", refuse(status, code))
        with pytest.raises(NeedsOperator, match=code) as caught:
            driver.deliver(SMALL)
        assert remedy in caught.value.remedy
