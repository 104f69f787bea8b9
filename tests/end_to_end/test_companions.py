"""`with`: files that travel together."""

import os
import time

import pytest

from filemover.backends.s3.multipart import FIRST_PART
from tests.end_to_end.forked_commands import (
    consume,
    events,
    history,
    kill_once,
    once,
    put_all,
    run,
    states,
)
from tests.end_to_end.test_bundles import bundles

PAIR = {"a.pdf": b"scan", "a.xml": b"<a/>"}


def rule(project, **keys):
    project.rule(**{"match": "*.pdf", "with": "{stem}.xml", "remove_source": True} | keys)


@pytest.mark.parametrize("order", [None, "name"])
@pytest.mark.parametrize("first", PAIR)
def test_neither_goes_until_both_are_there_and_the_matched_file_goes_last(project, first, order):
    rule(project, archive={"name": "{name}"}, order=order)
    project.put(f"in/{first}", PAIR[first])
    once(project)
    assert not project.tree("out") and states(project) == {first: "waiting"}
    put_all(project, "in", {name: data for name, data in PAIR.items() if name != first})
    delivered = events(once(project), "delivered")
    assert ["out/a.xml" in line for line in delivered] == [True, False]
    assert project.tree("out") == project.tree("in/archive") == PAIR
    assert len(project.tree("in")) == 2


def test_letter_case_does_not_matter_and_a_catch_all_leaves_companions(project):
    keys = {"from": "in", "settle": "0s", "remove_source": True}
    pairs = keys | {"match": "scan*.pdf", "with": "{stem}.xml", "to": "out"}
    project.write_rules({"rules": {"pairs": pairs, "rest": keys | {"to": "rest"}}})
    put_all(project, "in", {"SCAN1.PDF": b"1", "SCAN1.XML": b"2", "scan2.xml": b"3", "b.xml": b"4"})
    assert "is not there yet" not in once(project)
    assert sorted(project.tree("out")) == ["SCAN1.PDF", "SCAN1.XML"]
    assert (list(project.tree("rest")), list(project.tree("in"))) == (["b.xml"], ["scan2.xml"])


def test_nothing_is_published_if_one_of_them_cannot_be(project):
    rule(project)
    put_all(project, "in", PAIR)
    project.put("out/a.pdf", b"another")
    once(project, status=1)
    assert project.tree("out") == {"a.pdf": b"another"} and project.tree("in") == PAIR


def test_they_are_quarantined_together(project):
    rule(project, **{"with": "{stem}.xml.gz"}, steps=["gunzip"], quarantine="bad")
    files = {"a.pdf": b"scan", "a.xml.gz": b"\x1f\x8b damaged"}
    put_all(project, "in", files)
    once(project, status=1)
    assert project.tree("bad") == files and not project.tree("in") and not project.tree("out")


def test_a_companion_that_changes_after_its_delivery_is_not_removed(project):
    rule(project)
    put_all(project, "in", PAIR)
    kill_once(project, "before", "remove_source")
    project.put("in/a.xml", b"<corrected/>")
    once(project)
    assert project.tree("out") == PAIR and project.tree("in") == {"a.xml": b"<corrected/>"}


def test_a_kept_pair_goes_again_when_both_are_written_again(project):
    rule(project, remove_source=False, steps=[{"rename": "{seq}{ext}"}])
    put_all(project, "in", PAIR)
    once(project)
    assert sorted(consume(project)) == ["1.pdf", "1.xml"]
    project.put("in/a.pdf", b"second scan")
    once(project)
    assert not consume(project)
    os.utime(project.folder / "in/a.xml", (time.time(), time.time()))
    once(project)
    assert consume(project) == {"2.pdf": b"second scan", "2.xml": b"<a/>"}


def test_either_file_resends_both(project):
    rule(project, archive=True)
    put_all(project, "in", PAIR)
    once(project)
    for transfer in history(project):
        consume(project)
        run(project, "resend", transfer["id"])
        assert project.tree("out") == PAIR


def test_only_whole_pairs_join_a_bundle(project):
    rule(project, schedule="manual", steps=[{"bundle": "all.zip"}])
    put_all(project, "in", PAIR | {"b.pdf": b"alone", "c.xml": b"alone"})
    once(project)
    assert bundles(project) == {"all.zip": PAIR}
    assert sorted(project.tree("in")) == ["b.pdf", "c.xml"]


def test_a_small_companion_reaches_s3_before_its_large_lead(project, site_of):
    site = site_of("s3")
    rule(project, sites={"far": site}, to=site.location("far", "out"))
    put_all(project, "in", PAIR | {"a.pdf": bytes(FIRST_PART + 1)})
    first, second = events(once(project), "delivered")
    assert "out/a.xml" in first and "out/a.pdf" in second
