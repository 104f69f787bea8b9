"""Buckets for tests: in moto (kind "s3"), or a contributor's own (kind "own-s3").

From a script: `with ExitStack() as servers: site = open_site("s3", servers, None)`.
"""

import os
import uuid
from functools import cache

import boto3
from botocore.config import Config

from tests.servers.site import Site

_OWN_OPTIONS = ("bucket", "endpoint_url", "region", "access_key", "secret_key")
_moto = {}


def open_site(kind, servers, folder):
    if kind == "own-s3":
        return _own_site(servers)
    # moto takes a second to import, which users of the other kinds are spared.
    from tests.servers.s3_front import ACCESS_KEY, SECRET_KEY, Front

    if servers not in _moto:
        _moto[servers] = servers.enter_context(Front())
        servers.callback(_moto.pop, servers)
    site = new_bucket(_moto[servers].url, ACCESS_KEY, SECRET_KEY)
    site.faults = _moto[servers].faults[site.bucket]
    return site


def new_bucket(endpoint_url, access_key, secret_key):
    options = {
        "bucket": f"test-{uuid.uuid4().hex[:12]}",
        "endpoint_url": endpoint_url,
        "region": "us-east-1",
        "access_key": access_key,
        "secret_key": secret_key,
    }
    site = BucketSite(options, "site")
    site.client.create_bucket(Bucket=site.bucket)
    return site


def _own_site(servers):
    given = {name: os.environ.get(f"FILEMOVER_TEST_S3_{name.upper()}") for name in _OWN_OPTIONS}
    assert given["access_key"] and given["secret_key"], (
        "set FILEMOVER_TEST_S3_ACCESS_KEY and FILEMOVER_TEST_S3_SECRET_KEY too"
    )
    options = {name: value for name, value in given.items() if value}
    site = BucketSite(options, f"filemover-test-{uuid.uuid4().hex}")
    servers.callback(site.clear)
    return site


@cache
def _client(endpoint_url, region, access_key, secret_key):
    return boto3.Session(access_key, secret_key, region_name=region).client(
        "s3",
        endpoint_url=endpoint_url,
        config=Config(
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            user_agent_extra="test-site",
        ),
    )


class BucketSite(Site):
    faults = None
    """The bucket's `Faults`, in moto only. They never apply to this site's own requests."""

    def __init__(self, options, root):
        self.options = {"type": "s3", **options}
        self.root = root
        self.bucket = options["bucket"]
        self.client = _client(*map(options.get, _OWN_OPTIONS[1:]))

    def put(self, path, content, **options):
        self.client.put_object(Bucket=self.bucket, Key=self.path(path), Body=content, **options)

    def take(self, path):
        self.client.delete_object(Bucket=self.bucket, Key=self.path(path))

    def paths(self):
        keys = (each["Key"] for each in self._all("list_objects_v2", "Contents"))
        return [key.removeprefix(self.root + "/") for key in keys]

    def get(self, path):
        return self.client.get_object(Bucket=self.bucket, Key=self.path(path))["Body"].read()

    def files(self):
        return {path: self.get(path) for path in self.paths()}

    def leftovers(self):
        uploads = self._all("list_multipart_uploads", "Uploads")
        return [(each["Key"], each["UploadId"]) for each in uploads]

    def clear(self):
        for path in self.paths():
            self.take(path)
        for key, upload_id in self.leftovers():
            self.client.abort_multipart_upload(Bucket=self.bucket, Key=key, UploadId=upload_id)

    def _all(self, operation, field):
        pages = self.client.get_paginator(operation).paginate(
            Bucket=self.bucket, Prefix=self.root + "/"
        )
        return [each for page in pages for each in page.get(field, ())]
