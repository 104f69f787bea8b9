"""What others do to sources and destinations between a failure and the next attempt."""

import hashlib
from itertools import count

import pytest

from tests.end_to_end.passes import route, write_rules, zipped
from tests.harness import Project
from tests.promises import fault_injection
from tests.servers.relay import Relay
from tests.servers.site import wait_until

BIG = bytes(30 * 2**20)


def break_upload(project, server, site, **options):
    """Stop the server in the middle of an `atomic: false` upload, and start it again."""
    to = {"path": site.location("far"), "atomic": False, **options}
    project.put("in/pay.csv", BIG)
    with Relay(site) as relay:
        project.rule({"far": relay}, to=to)
        relay.hold_at("up", 4 * 2**20)
        once = project.start("once")
        assert relay.is_holding.wait(30)
        server.stop()
        relay.cut()
        assert once.process.wait(30) == 1
    server.start()
    project.rule({"far": site}, to=to)


@pytest.fixture
def broken_upload(project, serve):
    server, site = serve()
    break_upload(project, server, site)
    return site


def test_a_copy_delivered_by_hand_outlasts_skip_delivered(project, broken_upload):
    broken_upload.put("pay.csv", BIG)
    project.run("skip", "--delivered", 1)
    assert broken_upload.files() == {"pay.csv": BIG}


def test_their_file_is_not_taken_for_our_fragment(project, broken_upload):
    broken_upload.put("pay.csv", b"theirs")
    project.once(status=1)
    assert broken_upload.files() == {"pay.csv": b"theirs"}


@pytest.mark.parametrize("denials", [(), ("-P", "read")], ids=["readable", "mailbox"])
def test_our_own_fragment_is_replaced(project, serve, denials):
    server, site = serve(*denials)
    break_upload(project, server, site, verify="size", if_exists="rename")
    assert 0 < len(site.files()["pay.csv"]) < len(BIG)
    project.once()
    assert site.files() == {"pay.csv": BIG}


def test_a_new_version_goes_after_a_failed_removal_is_called_off(project, serve):
    _, site = serve("-P", "remove")
    keys = {"source": site.location("far"), "to": {"path": "out", "if_exists": "rename"}}
    project.rule({"far": site}, remove_source=True, **keys)
    site.put("pay.csv", b"monday")
    project.once(status=1)
    site.put("pay.csv", b"tuesday!")
    project.rule({"far": site}, remove_source=False, **keys)
    project.once()
    project.once()
    assert b"tuesday!" in project.tree("out").values()


def test_a_new_version_goes_to_both_rules_after_a_crash_in_the_removal(killed_at):
    def prepare(project):
        common = {"from": "in", "settle": "0s", "remove_source": True, "schedule": "1s"}
        project.write_rules({"rules": {name: {**common, "to": name} for name in "ab"}})
        project.put("in/pay.csv", b"monday")
        assert fault_injection.run(project.folder, "once", "a").status == 0

    with killed_at("unlink", prepare) as project:
        for name in "ab":
            project.take(f"{name}/pay.csv")
        project.put("in/pay.csv", b"tuesday!")
        fault_injection.run(project.folder, "once", "a")
        project.start()
        wait_until(lambda: project.tree("b") == {"pay.csv": b"tuesday!"}, "the new version", 5)
        wait_until(lambda: project.tree("in") == {}, "the removals", 5)


def test_recovery_does_not_replace_what_came_during_the_outage(killed_at):
    def prepare(project):
        project.rule()
        project.put("in/pay.csv", b"monday")
        assert fault_injection.run(project.folder, "once").status == 0
        project.put("in/pay.csv", b"tuesday!")

    project = killed_at("publish", prepare)
    project.put("out/pay.csv", b"theirs")
    project.once(status=None)
    assert project.tree("out")["pay.csv"] == b"theirs"


def test_the_checksum_of_an_accepted_delivery_is_its_md5(killed_at):
    def prepare(project):
        project.rule(to={"path": "out", "atomic": False, "checksum": "{name}.md5"})
        project.put("in/pay.csv", b"monday")

    project = killed_at("sync", prepare)
    project.take("out/pay.csv")
    project.once(status=1)
    project.run("skip", "--delivered", 1)
    assert (
        project.tree("out")["pay.csv.md5"].split()[0] == hashlib.md5(b"monday").hexdigest().encode()
    )


def test_a_recovered_delivery_gets_its_marker_though_the_source_is_gone(killed_at):
    def prepare(project):
        project.rule(to={"path": "out", "marker": "{name}.done"})
        project.put("in/pay.csv", b"monday")

    project = killed_at("publish", prepare)
    project.take("in/pay.csv")
    log = project.once(status=None)
    assert sorted(project.tree("out")) == ["pay.csv", "pay.csv.done"], log


def test_a_marker_alone_needs_only_one_session(project, serve):
    _, site = serve(max_connections="1")
    to = {"path": site.location("far", "out"), "marker": "{name}.done"}
    project.rule({"far": site}, source=site.location("far", "in"), to=to)
    site.put("in/pay.csv", b"monday")
    (obstacle := site.folder / "out/pay.csv.done").mkdir(parents=True)
    project.once(status=1)
    obstacle.rmdir()
    project.once(timeout=60)
    assert site.files()["out/pay.csv.done"] == b""


def test_a_zip_that_arrived_in_part_gets_no_marker(tmp_path_factory):
    for number in count(1):
        project = Project(tmp_path_factory.mktemp("zip"))
        project.rule(steps="unzip", to={"path": "out", "marker": "{source.name}.done"})
        project.put("in/pay.zip", zipped({"a.csv": b"a", "b.csv": b"b"}))
        assert fault_injection.run(project.folder, "once", way="error", at=number).had_fault
        if list(project.tree("out")) == ["a.csv"]:
            break
    project.take("in/pay.zip")
    log = project.once(status=None)
    assert list(project.tree("out")) == ["a.csv"], log


def test_a_superseded_version_does_not_overwrite_the_newer_checksum(project):
    project.rule(to={"path": "out", "checksum": "{name}.md5"})
    (obstacle := project.folder / "out/pay.csv.md5").mkdir(parents=True)
    for content in (b"monday", b"tuesday!"):
        project.put("in/pay.csv", content)
        project.once(status=1)
    obstacle.rmdir()
    project.run("retry", 2)  # In the service, too, the newer version is retried first.
    log = project.once(status=None)
    out = project.tree("out")
    assert out["pay.csv.md5"].split()[0].decode() == hashlib.md5(out["pay.csv"]).hexdigest(), log


def test_skip_delivered_gets_past_a_checksum_written_by_hand(killed_at):
    to = {"path": "out", "atomic": False}

    def prepare(project):
        project.rule(to=to, steps="gzip")
        project.put("in/pay.csv", b"monday")

    project = killed_at("sync", prepare)
    digest = hashlib.sha256(project.tree("out")["pay.csv.gz"]).hexdigest()
    project.take("out/pay.csv.gz")
    project.rule(to={**to, "checksum": "{name}.sha256"}, steps="gzip")
    project.once(status=1)
    assert "by hand" in project.run("skip", "--delivered", 1, status=1).stderr
    project.put("out/pay.csv.gz.sha256", f"{digest}  pay.csv.gz\n".encode())
    project.run("skip", "--delivered", 1)


def test_retention_spares_a_copy_that_another_rule_delivered(project):
    rules = {"a": route("in", "out"), "b": route("also", {"path": "out", "keep_for": "1ms"})}
    write_rules(project, {}, **rules)
    for folder, rule in (("in", "a"), ("also", "b"), ("also", "b")):
        project.put(f"{folder}/pay.csv", b"monday")
        project.once(rule)
    assert project.tree("out") == {"pay.csv": b"monday"}


def test_a_shared_source_is_removed_after_an_outage(project, serve):
    server, site = serve()
    site.put("pay.csv", b"monday")
    common = {"from": site.location("far"), "settle": "0s", "remove_source": True, "retries": 0}
    rules = {name: {**common, "to": name} for name in "ab"}
    project.write_rules({"connections": {"far": site.options}, "rules": rules})
    project.once("a")
    del rules["b"]
    project.write_rules({"connections": {"far": site.options}, "rules": rules})
    server.stop()
    project.once(status=1)
    server.start()
    log = project.once()
    assert site.files() == {}, log
