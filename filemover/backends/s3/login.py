"""A connection's keys, and the one boto3 client that all its sessions share."""

import threading
from functools import cache, partial
from weakref import WeakValueDictionary

import boto3
import botocore.session
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import RefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from filemover.backends.s3.bucket import Bucket
from filemover.backends.s3.descriptions import SHARED_LOADER
from filemover.backends.s3.failures import explain
from filemover.backends.s3.multipart import PARTS_IN_FLIGHT
from filemover.backends.s3.options import S3Options
from filemover.errors import LoginRefused, NeedsOperator
from filemover.model import CHUNK_SIZE
from filemover.system import secrets

_buckets: WeakValueDictionary[tuple[S3Options, object], Bucket] = WeakValueDictionary()
_buckets_lock = threading.Lock()


def open_bucket(connection: S3Options) -> Bucket:
    """Return the connection's bucket, with a new client if its keys have changed."""
    try:
        keys = _given_keys(connection)
        # A session takes as long to make as ten small uploads.
        session = cache(partial(_session, connection.profile, keys))
        identity = (connection, keys or _fixed_keys(session()))
        with _buckets_lock:
            bucket = _buckets.get(identity)
            if bucket is None or bucket.login_refused:
                bucket = _buckets[identity] = _new_bucket(connection, session())
        return bucket
    except (BotoCoreError, ClientError) as error:
        raise explain(error, f"log in to the bucket {connection.bucket}") from None
    except (ValueError, OSError) as error:
        raise NeedsOperator(
            f"cannot set up the bucket {connection.bucket}: {error}",
            "check endpoint_url, the AWS_ variables and the AWS configuration files",
        ) from None


def _given_keys(connection: S3Options) -> tuple[str, str] | None:
    if not (connection.access_key and connection.secret_key):
        return None
    keys = connection.access_key.reveal().strip(), connection.secret_key.reveal().strip()
    if not all(key and key.isascii() and key.isprintable() for key in keys):
        raise LoginRefused(
            "access_key or secret_key is empty, or holds a character that no key has",
            "copy the key again",
        )
    secrets.hide(keys[1])
    return keys


def _session(profile: str | None, keys: tuple[str, str] | None) -> boto3.Session:
    core = botocore.session.Session(profile=profile)
    if keys:
        core.set_credentials(*keys)
    session = boto3.Session(botocore_session=core)
    # Each boto3 session adds a search path to the loader it finds, so the shared one comes later.
    core.register_component("data_loader", SHARED_LOADER)
    return session


def _fixed_keys(session: boto3.Session) -> object:
    """Return the session's keys, or None for a role's keys, which renew themselves."""
    credentials = session.get_credentials()
    if credentials is None:
        raise NoCredentialsError
    if isinstance(credentials, RefreshableCredentials):
        return None
    keys = credentials.get_frozen_credentials()
    secrets.hide(keys.secret_key or "")
    return keys


def _new_bucket(connection: S3Options, session: boto3.Session) -> Bucket:
    config = Config(
        connect_timeout=connection.timeout,
        read_timeout=connection.timeout,
        tcp_keepalive=True,
        parameter_validation=False,
        max_pool_connections=connection.max_connections * PARTS_IN_FLIGHT,
        # botocore would also repeat a request that has taken effect.
        retries={"total_max_attempts": 1},
        # The signed Content-MD5 covers the content, and some stores reject the newer checksums.
        s3={"payload_signing_enabled": False},
        request_checksum_calculation="when_required",
        response_checksum_validation=(
            "when_required" if connection.endpoint_url else "when_supported"
        ),
    )
    client = session.client(
        "s3", region_name=connection.region, endpoint_url=connection.endpoint_url, config=config
    )
    client.meta.events.register("before-sign.s3.PutObject", _send_small_content_at_once)
    if connection.requester_pays:
        client.meta.events.register("before-sign.s3", _agree_to_pay)
    return Bucket(connection, client)


def _agree_to_pay(request: AWSRequest, **_: object) -> None:
    request.headers["x-amz-request-payer"] = "requester"


def _send_small_content_at_once(request: AWSRequest, **_: object) -> None:
    """Drop `Expect: 100-continue` for small content, where it would cost a round trip."""
    if len(request.data or "") < CHUNK_SIZE:
        del request.headers["Expect"]
