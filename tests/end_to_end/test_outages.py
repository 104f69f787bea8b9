"""What others do to sources and destinations between a failure and the next attempt."""

import hashlib

import pytest

from tests.promises import saboteur
from tests.servers.relay import Relay
from tests.servers.site import wait_until


@pytest.fixture
def broken_upload(project, serve):
    """A site whose server died in the middle of an `atomic: false` upload, and is back."""
    server, site = serve()
    with Relay(site) as relay:
        to = {"path": site.location("far"), "atomic": False}
        project.rule({"far": relay}, to=to, remove_source=True)
        project.put("in/pay.csv", bytes(30 * 2**20))
        relay.hold_at("up", 2**20)
        once = project.start("once")
        assert relay.is_holding.wait(30)
        server.stop()
        relay.cut()
        assert once.process.wait(30) == 1
        relay.go_on()
        server.start()
        yield site


def test_a_copy_delivered_by_hand_outlasts_skip_delivered(project, broken_upload):
    broken_upload.put("pay.csv", project.tree("in")["pay.csv"])
    project.run("skip", "--delivered", 1)
    assert (list(broken_upload.files()), list(project.tree("in"))) == (["pay.csv"], [])


def test_their_file_is_not_taken_for_our_partial_one(project, broken_upload):
    broken_upload.take("pay.csv")
    broken_upload.put("pay.csv", b"theirs")
    project.once(status=None)
    assert broken_upload.files()["pay.csv"][:10] == b"theirs"


def test_our_own_fragment_is_replaced(project, broken_upload):
    assert 0 < len(broken_upload.files()["pay.csv"]) < 30 * 2**20
    project.once()
    assert broken_upload.files() == {"pay.csv": bytes(30 * 2**20)}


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
        assert saboteur.run(project.folder, "once", "a").status == 0

    with killed_at("unlink", prepare) as project:
        for name in "ab":
            project.take(f"{name}/pay.csv")
        project.put("in/pay.csv", b"tuesday!")
        saboteur.run(project.folder, "once", "a")
        project.start()
        wait_until(lambda: project.tree("b") == {"pay.csv": b"tuesday!"}, "the new version", 5)
        wait_until(lambda: project.tree("in") == {}, "the removals", 5)


def test_recovery_does_not_replace_what_came_during_the_outage(killed_at):
    def prepare(project):
        project.rule()
        project.put("in/pay.csv", b"monday")
        assert saboteur.run(project.folder, "once").status == 0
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
