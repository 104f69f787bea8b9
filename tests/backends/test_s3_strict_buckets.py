"""Buckets whose policy, storage class or keys allow less than usual."""

import random

import pytest
from pydantic import ValidationError

from filemover.backends.base import Upload
from filemover.backends.s3.multipart import FIRST_PART
from filemover.errors import LoginRefused, NeedsOperator
from tests.backends.client_calls import connect
from tests.servers.s3_front import Exchange, refuse

LARGE = random.Random(3).randbytes(FIRST_PART + 5)
DENY = refuse(403, "AccessDenied")
READS = ("ListObjectsV2", "HeadObject", "GetObject", "ListParts", "ListMultipartUploads")
CREATIONS = ("PutObject", "CreateMultipartUpload")
OTHERS = ("UploadPart", "CompleteMultipartUpload", "AbortMultipartUpload", "DeleteObject")


@pytest.fixture
def site(site_of):
    return site_of("s3")


@pytest.fixture
def deliver(site, tmp_path):
    def deliver(store, name, content):
        paths = (tmp_path / f"{name}-{number}" for number in range(9))
        upload = Upload(site.path(name), "token", paths.__next__)
        store.stage(upload, iter([content]))
        store.publish(upload)

    return deliver


def demand(site, operations, header, value):
    def check(exchange):
        (Exchange.serve if exchange.headers[header] == value else DENY)(exchange)

    for operation in operations:
        site.faults.add(operation, check, times=99)


@pytest.mark.parametrize(
    ("key", "written", "operations", "header", "value"),
    [
        ("acl", "bucket-owner-full-control", CREATIONS, "x-amz-acl", "bucket-owner-full-control"),
        ("encryption", "aes256", CREATIONS, "x-amz-server-side-encryption", "AES256"),
        ("requester_pays", "true", READS + CREATIONS + OTHERS, "x-amz-request-payer", "requester"),
    ],
)
def test_a_demand_of_the_bucket_is_named_and_met(
    site, deliver, key, written, operations, header, value
):
    demand(site, operations, header, value)
    with connect(site) as store, pytest.raises(NeedsOperator) as caught:
        deliver(store, "a", b"x")
    assert key in caught.value.remedy
    with connect(site, **{key: written}) as store:
        deliver(store, "small", b"x")
        deliver(store, "large", LARGE)
        small = store.stat(site.path("small"))
        assert list(store.read(small)) == [b"x"]
        store.delete(small)
        assert [entry.size for entry in store.list(site.root, True)] == [len(LARGE)]


def test_keys_that_contradict_each_other(site):
    with pytest.raises(ValidationError, match="no kms_key is used"):
        site.connection(encryption="AES256", kms_key="alias/payroll")


def test_an_object_gets_the_type_of_its_name(site, deliver):
    types = {
        "a.CSV": "text/csv",
        "a.html": "text/html",
        "a.csv.gz": "application/gzip",
        "a": "application/octet-stream",
        "large.pdf": "application/pdf",
    }
    with connect(site) as store:
        for name, expected in types.items():
            deliver(store, name, LARGE if "large" in name else b"x")
            found = site.client.head_object(Bucket=site.bucket, Key=site.path(name))
            assert (found["ContentType"], found.get("ContentEncoding")) == (expected, None)


@pytest.mark.parametrize("policy", ["replace", "rename"])
def test_an_archived_object_of_the_same_size_need_not_be_read(project, site, policy):
    site.put("a", b"old", StorageClass="DEEP_ARCHIVE")
    site.options["storage_class"] = "deep_archive"
    project.put("in/a", b"new")
    project.rule({"s": site}, to={"path": site.location("s"), "if_exists": policy})
    project.once()
    notes = [site.client.head_object(Bucket=site.bucket, Key=site.path(n)) for n in site.paths()]
    is_ours = sorted("md5" in each["Metadata"] for each in notes)
    assert is_ours == {"replace": [True], "rename": [False, True]}[policy]


def test_keys_that_may_only_write_pass_the_check_and_deliver(project, site):
    for operation in (*READS, "AbortMultipartUpload", "DeleteObject"):
        site.faults.add(operation, DENY, times=99)
    files = {"small": b"x", "large": LARGE}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    to = {"path": site.location("s"), "verify": "none", "if_exists": "replace"}
    project.rule({"s": site}, to=to)
    assert "ok" in project.run("check", "--connect").stdout
    assert "PutObject" not in site.faults.requests
    project.once()
    assert site.files() == files


@pytest.mark.parametrize(
    ("mistake", "error"),
    [({"secret_key": "wrong"}, LoginRefused), ({"bucket": "no"}, NeedsOperator)],
)
def test_a_check_that_reads_nothing_still_finds_wrong_keys_and_buckets(site, mistake, error):
    with connect(site, **mistake) as store, pytest.raises(error):
        store.diagnose(site.root, writes=True, removes=False)
