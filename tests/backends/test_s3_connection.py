"""The options of an S3 connection, and where its keys come from."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from filemover.errors import LoginRefused, NeedsOperator
from tests.servers.s3_front import ACCESS_KEY, SECRET_KEY


@pytest.fixture
def site(site_of):
    return site_of("s3")


def listing(connection):
    return list(connection.connect().list("site", False))


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"bucket": "s3://lake/in"}, "just the bucket's name"),
        ({"bucket": "lake--usw2-az1--x-s3"}, "directory bucket"),
        ({"region": "EU (Ireland)"}, "like eu-west-1"),
        ({"endpoint_url": "s3.example.com"}, "like https://"),
        ({"endpoint_url": "https://me:hunter2@s3.example.com"}, "use access_key"),
        ({"secret_key": None}, "both or neither"),
        ({"profile": "work"}, "either a profile"),
        ({"endpoint_url": None, "storage_class": "GLACEIR"}, "did you mean 'glacier'"),
    ],
)
def test_a_mistaken_option_gets_advice(site, changes, advice):
    with pytest.raises(ValidationError, match=advice) as caught:
        site.connection(**changes)
    assert "hunter2" not in str(caught.value)


def test_the_address_names_the_place_and_not_the_login(site):
    url = site.options["endpoint_url"]
    same = site.connection(endpoint_url=url + "/", access_key="other", region="eu-west-1")
    assert same.address() == site.connection().address() == f"{url}/{site.bucket}"


def test_a_rotated_secret_is_used_by_the_next_client(site, tmp_path):
    (tmp_path / "key").write_text("outdated")
    connection = site.connection(secret_key=f"${{file:{tmp_path}/key}}")
    first = connection.connect()
    (tmp_path / "key").write_text(SECRET_KEY + " \r\n")
    assert listing(connection) == []
    with pytest.raises(LoginRefused):
        first.stat("a")


def test_a_profile_is_read_anew_for_each_client(site, tmp_path, monkeypatch):
    def save(secret):
        keys = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {secret}"
        (tmp_path / "credentials").write_text(f"[work]\n{keys}\n")

    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    connection = site.connection(access_key=None, secret_key=None, profile="work")
    with pytest.raises(LoginRefused, match="work"):
        connection.connect()
    save(SECRET_KEY)
    first = connection.connect()
    save("outdated")
    with pytest.raises(LoginRefused):
        listing(connection)
    assert first.stat("a") is None
    (tmp_path / "credentials").write_text("nonsense")
    with pytest.raises(NeedsOperator, match="parse"):
        connection.connect()


def test_without_keys_the_aws_variables_are_used(site, monkeypatch):
    connection = site.connection(access_key=None, secret_key=None)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    assert listing(connection) == []
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(LoginRefused, match="AWS_SECRET_ACCESS_KEY"):
        connection.connect()


@pytest.mark.parametrize("key", [" ", "two\nlines", "clé"])
def test_a_garbled_key_is_refused_before_it_is_sent(site, key):
    with pytest.raises(LoginRefused, match="access_key or secret_key"):
        site.connection(access_key=key).connect()


def test_the_clients_of_a_pool_share_their_sockets(site):
    def note_port(exchange):
        ports.add(exchange.client_address)
        exchange.serve()

    ports = set()
    site.faults.add("HeadObject", note_port, times=3)
    connection = site.connection()
    for store in [connection.connect() for _ in range(3)]:
        store.stat("a")
    assert len(ports) == 1


def test_reading_the_options_does_not_import_boto3():
    script = "import sys, filemover.backends.s3; sys.exit('botocore' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
