"""A connection's last error goes to the rules of all groups, so it names no file."""

import pytest

from filemover.engine.connection_pool import ConnectionPool
from filemover.errors import Unreachable
from tests.servers.ftp import Pyftpdlib
from tests.servers.google.trials import stage
from tests.servers.site import free_port

NAME = "dismissal.pdf"


def shared_cause(connection, act):
    """Return what other rules learn when `act` breaks the connection."""
    pool = ConnectionPool("partner", connection)
    with pytest.raises(Unreachable) as raised, pool.store() as store:
        act(store)
    assert NAME in raised.value.cause
    return pool.last_error.cause


@pytest.mark.parametrize("replaces", [True, False], ids=["trashing", "giving the name back"])
def test_a_failure_after_a_file_has_its_name_in_drive(site_of, replaces):
    site = site_of("shared-drive")

    def publish(store):
        upload = stage(store, site.path(NAME), replace=replaces)
        if replaces:
            site.put(NAME, b"old")
        else:
            site.google.before("files.update", lambda: site.put(NAME, b"theirs"))
        site.google.fail("files.update", 403, skip=replaces)
        store.publish(upload)

    cause = shared_cause(site.connection(), publish)
    assert cause.startswith("cannot use partner: ") and NAME not in cause


def test_a_break_while_a_source_gets_its_name_back(tmp_path):
    with Pyftpdlib(tmp_path) as server:
        server.site().put(".filemover-token.gone", b"x")
        server.script["RNFR"] = "421 Closing."
        connection = server.site().connection()
        cause = shared_cause(connection, lambda store: store.put_back(NAME, "token"))
    assert cause == "cannot use partner: the server says '421 Closing.'"


def test_an_s3_server_that_is_down_is_still_said_to_be(site_of):
    url = f"http://127.0.0.1:{free_port()}"
    cause = shared_cause(site_of("s3").connection(endpoint_url=url), lambda store: store.stat(NAME))
    assert cause == f'cannot use partner: Could not connect to the endpoint URL: "{url}"'
