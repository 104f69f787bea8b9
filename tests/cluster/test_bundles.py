"""Bundles, pairs and numbers among several hosts."""

from tests.cluster.test_services import fill, shared_rule
from tests.end_to_end.test_bundles import unzipped
from tests.servers.site import tree, wait_until


def test_each_file_is_in_one_bundle_and_another_host_finishes_a_dead_hosts(hosts, share):
    bundle = {"name": "{seq}.zip", "max_files": 8, "quiet": "1s"}
    to = [{"path": share.path("out"), "manifest": "{seq}.csv"}, share.path("late")]
    keys = {"duplicates": "skip", "remove_source": True, "retries": 99, "schedule": "1s"}
    shared_rule(hosts, share, steps=[{"bundle": bundle}], to=to, **keys)
    contents = fill(share, 20)
    share.put("late", b"in the way")
    hosts.start("a")
    wait_until(lambda: len(list(share.folder.glob("out/*.zip"))) == 3, "the bundles")
    hosts.services["a"].kill()
    share.take("late")
    hosts.start("b")
    wait_until(lambda: not hosts.count("state <> 'done'"), "the end", 90)
    hosts.stop()
    zips = tree(share.folder / "late")
    assert zips == {name: it for name, it in tree(share.folder / "out").items() if name in zips}
    members = [each for data in zips.values() for each in unzipped(data).items()]
    assert sorted(members) == sorted(contents.items()) and not tree(share.folder / "in")


def test_a_bundle_closes_between_scans_and_no_host_keeps_its_file(hosts, share):
    to = [share.path("out"), share.path("late")]
    steps = [{"bundle": {"name": "{seq}.zip", "quiet": "2s"}}]
    shared_rule(hosts, share, steps=steps, to=to, schedule="1h", retries=99)
    fill(share, 2)
    share.put("late", b"in the way")
    hosts.start("a")
    wait_until(lambda: list(share.folder.glob("out/*.zip")), "the bundle")
    wait_until(lambda: hosts.count("state = 'failed' AND claim IS NULL"), "the failure")
    assert hosts["a"].tree(".filemover/bundles")
    wait_until(lambda: hosts["b"].run("skip", "--rule", "job", status=None).returncode == 0)
    wait_until(lambda: not list(hosts["a"].folder.glob(".filemover/bundles/*")), "the sweep")
    hosts.stop()
