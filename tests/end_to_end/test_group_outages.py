"""Bundles and pairs after an outage, an edit, or a server that hands each file out once."""

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    events,
    id_of,
    once,
    put_all,
    run,
    service,
    states,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_bundles import rule as bundle_rule
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_companions import rule as pair_rule
from tests.end_to_end.test_source_removal import SERVES_ONCE

DAY = 86400
NUMBERED_ZIP = [{"bundle": "all{seq}.zip"}]


def fail_at_the_second_destination(project, files):
    put_all(project, "in", files)
    block(project, "other")
    once(project, status=1)
    unblock(project, "other")


def test_two_days_bundles_with_the_same_number_do_not_replace_each_other(project):
    clock, to = Clock(), {"path": "out", "if_exists": "replace"}
    bundle_rule(project, "all{seq}.zip", to=to, sequence={"reset": "daily"})
    block(project, "out")
    for name in ("a.pdf", "b.pdf"):
        project.put(f"in/{name}", name.encode())
        once(project, status=1, clock=clock)
        clock.advance(DAY)
    unblock(project, "out")
    once(project, status=None, clock=clock)
    assert {*project.tree("in"), *bundles(project)["all1.zip"]} == {"a.pdf", "b.pdf"}


def test_a_companion_is_not_removed_unsent_after_with_and_bundle_are_taken_out(project):
    quiet = [{"bundle": {"name": "all{seq}.zip", "quiet": "1h"}}]
    pair_rule(project, steps=quiet)
    put_all(project, "in", PAIR)
    with service(project) as running:
        running.wait_for("it waits for its bundle")
    pair_rule(project, **{"with": None})
    once(project, status=None)
    once(project, status=None)
    assert "a.xml" in project.tree("in") | project.tree("out")


@pytest.mark.parametrize("next_day", [{}, {"3.csv": b"shop,total\nc,3\n"}])
def test_a_file_with_another_header_stays_held_until_an_operator_acts(project, next_day):
    bundle_rule(project, {"name": "sales{seq}.csv", "header": True})
    usual = {"1.csv": b"shop,total\na,1\n", "2.csv": b"shop,total\nb,2\n"}
    put_all(project, "in", usual | {"0.csv": b"total,shop\n9,z\n"})
    once(project, status=1)
    consume(project)
    put_all(project, "in", next_day)
    once(project, status=None)
    assert list(consume(project).values()) == list(next_day.values())
    assert states(project)["0.csv"] == "failed"


def test_a_rewritten_companion_does_not_go_alone_where_its_pair_has_been(project):
    pair_rule(project, to=["out", "other"])
    fail_at_the_second_destination(project, PAIR)
    assert consume(project) == PAIR
    project.put("in/a.xml", b"<second/>")
    once(project, status=None)
    assert set(consume(project)) in (set(), set(PAIR))


def test_a_pair_that_cannot_be_finished_is_reported(project):
    pair_rule(project, to=["out", "other"])
    fail_at_the_second_destination(project, PAIR)
    project.take("in/a.xml")
    log = once(project, status=None) + once(project, status=None)
    assert events(log, "failed") or events(log, "vanished")


def test_a_file_cannot_be_skipped_once_its_bundle_has_gone_somewhere(project):
    bundle_rule(project, to=["out", "other"])
    fail_at_the_second_destination(project, FILES)
    run(project, "skip", id_of(project, "a.pdf"), status=None)
    once(project)
    assert (states(project)["a.pdf"] == "skipped") != ("a.pdf" in bundles(project)["all.zip"])


def test_the_archive_keeps_a_pair_whole(project):
    pair_rule(project, archive={"name": "{name}", "keep_last": 1})
    for files in (PAIR, {"b.pdf": b"next", "b.xml": b"<b/>"}, {"c.pdf": b"last"}):
        put_all(project, "in", files)
        once(project)
    assert set(project.tree("in/archive")) == {"b.pdf", "b.xml"}


def test_a_companion_is_not_left_waiting_by_an_empty_file_that_is_skipped(project):
    pair_rule(project, empty="skip")
    put_all(project, "in", PAIR | {"a.pdf": b""})
    once(project)
    once(project)
    assert states(project)["a.xml"] != "waiting"


def test_a_rescued_member_stays_in_its_bundle(project, serve):
    _, source = serve(quirks=SERVES_ONCE)
    put_all(source, ".", FILES)
    bundle_rule(project, "all{seq}.zip", sites={"far": source}, source=source.location("far"))
    block(project, "out")
    for _ in range(2):
        once(project, status=1)
    unblock(project, "out")
    once(project)
    assert bundles(project) == {"all1.zip": FILES}


def test_no_rescued_companion_is_left_in_the_state_folder(project, serve):
    _, source = serve(quirks=SERVES_ONCE)
    put_all(source, ".", PAIR)
    far = {"sites": {"far": source}, "source": source.location("far")}
    pair_rule(project, schedule="manual", steps=NUMBERED_ZIP, remove_source=None, **far)
    once(project)
    assert bundles(project) == {"all1.zip": PAIR}
    assert not project.tree(".filemover/rescued")


def test_a_manifest_is_not_dropped_as_unwanted_when_its_destination_moves(project):
    project.rule(to={"path": "out", "manifest": "list.csv"})
    project.put("out/list.csv", b"in the way")
    put_all(project, "in", FILES)
    once(project, status=1)
    project.rule(to={"path": "new", "manifest": "list.csv"})
    assert "has no manifest" not in once(project, status=None)
