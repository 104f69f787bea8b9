"""A file that its server handed out once lies on host a, and its rule is then given to host b."""

import os
from functools import partial
from unittest.mock import patch

import pytest

from filemover.engine.pipeline import attempt, only_copy
from filemover.engine.pipeline.deliver import publishing
from filemover.errors import Unreachable
from tests.end_to_end.forked_commands import kill_once, started
from tests.end_to_end.test_source_removal import SERVES_ONCE
from tests.servers.openssh import OpenSsh
from tests.servers.site import wait_until


@pytest.fixture
def pin_to_b(hosts, share, site_of):
    """Let host a rescue `pay.csv`, and return a function that gives the rule to host b."""
    site = site_of("sftp")
    site.put("in/pay.csv", b"pay")
    share.put("second", b"a file where the folder should be")
    # The step stands in for a server that removes a file once it is read.
    steps = [{"pipe": ["sh", "-c", f"cat; rm -f {site.folder}/in/pay.csv"]}]
    keys = {"source": site.location("far", "in"), "steps": steps}
    keys["to"] = [share.path("first"), share.path("second")]
    arguments = {"far": site}, {"shared_folders": share.root}
    hosts.rule(*arguments, **keys)
    assert "rescued" in hosts["a"].once(status=1)
    share.take("second")
    return lambda **more: hosts.rule(*arguments, **keys, host="b", **more)


def test_the_host_that_has_the_copy_delivers_it(hosts, share, pin_to_b):
    pin_to_b()
    hosts.start("b")
    hosts.services["b"].wait_for("the only copy of pay.csv (id 1)")
    hosts.start("a")
    hosts.services["a"].wait_for("delivered")
    wait_until(lambda: not hosts.database.run("SELECT 1 FROM troubles"))
    assert share.files() == {"first/pay.csv": b"pay", "second/pay.csv": b"pay"}


def test_it_is_reported_if_delivering_needs_the_other_host(hosts, share, pin_to_b):
    pin_to_b(after="true")
    hosts.start()
    wait_until(lambda: hosts.database.run("SELECT 1 FROM troubles"), "the trouble", 15)
    status = hosts["b"].run("status", status=1).stdout
    assert "rescued/1 on a" in status and "set host: a" in status
    assert "second/pay.csv" not in share.files()


def _die_once_the_server_has_hung_up():
    def download(batch, transfer, content, *rest, download=only_copy.download):
        with patch.object(content.pool, "stat", side_effect=Unreachable("the server has hung up")):
            download(batch, transfer, content, *rest)
        os._exit(1)

    only_copy.download = download


def _die_after_streaming():
    only_copy.CHEAP_TO_SPOOL = attempt.LARGE = 1
    publishing.sync = lambda _: os._exit(1)


def test_no_other_host_gives_up_a_file_whose_only_copy_a_killed_host_has(
    hosts, share, tmp_path_factory, fork_server
):
    def host_a_dies(how):
        with started(hosts["a"], "once", prepare=how) as command:
            assert command.finish() == 1

    deaths = {
        "small": partial(kill_once, hosts["a"], "before", "stage"),
        "unsure": partial(host_a_dies, _die_once_the_server_has_hung_up),
        "large": partial(host_a_dies, _die_after_streaming),
    }
    with OpenSsh(quirks=SERVES_ONCE) as server:
        site = server.site(tmp_path_factory.mktemp("far"))
        keys = {"source": site.location("far", "in"), "to": share.path("out")}
        hosts.rule({"far": site}, {"shared_folders": share.root}, **keys)
        for name, die in deaths.items():
            site.put(f"in/{name}", b"pay")
            die()
            hosts.database.run("DELETE FROM leases")  # This saves waiting for the lease to lapse.
            log = hosts["b"].once(status=None)
            assert "recovering" in log and "vanished" not in log, name
            hosts["a"].once()
    assert share.files() == {f"out/{name}": b"pay" for name in deaths}
