"""Each file of a pair or bundle reaches each destination once, whichever rule finishes it."""

import re

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    id_of,
    kill_once,
    once,
    put_all,
    run,
    states,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_group_edits import BOTH, BUNDLE, send_to_one_of_two
from tests.end_to_end.test_group_history import PAIRS

XML = {"a.xml": PAIR["a.xml"]}
ELSEWHERE = {"match": "*.txt", "to": "other"}


def write_rules(project, **rules):
    usual = {"from": "in", "to": BOTH, "settle": "0s", "retries": 0}
    project.write_rules({"rules": {name: usual | keys for name, keys in rules.items()}})


def old_rule(project, **keys):
    """Write a second rule beside it, which can later take its files without being its new name."""
    write_rules(project, old=keys, new=ELSEWHERE)


def settle(project):
    once(project, status=None)
    return once(project, status=None)


@pytest.mark.parametrize(
    "rules",
    [
        {"old": {"match": "*.pdf"}},
        {"old": {"match": "*.pdf"}, "new": {"match": "*.xml"}},
        {"old": {"match": "*.xml"}, "new": {"match": "*.pdf"}},
    ],
)
def test_half_a_pair_is_finished_once_after_with_is_taken_out(project, rules):
    old_rule(project, **PAIRS)
    send_to_one_of_two(project, PAIR)
    consume(project)
    write_rules(project, **rules)
    once(project, status=None)
    second = consume(project, "second")
    once(project)
    late = project.tree("second")
    assert project.tree("out") == {}
    assert second | late == PAIR and not second.keys() & late.keys()


@pytest.mark.parametrize("keys", [{"match": "a.*"}, PAIRS], ids=["plain", "pair"])
def test_half_a_pair_is_finished_only_by_its_own_rule(project, keys):
    after = {"after": noting_names(project)}
    old_rule(project, **PAIRS, **after)
    send_to_one_of_two(project, PAIR)
    consume(project)
    write_rules(project, new=keys | after)
    assert "put that rule back" in once(project, status=1)
    assert project.tree("second") == {}
    write_rules(project, old=PAIRS | after, new=keys | after)
    once(project, "old")
    assert consume(project, "second") == PAIR
    write_rules(project, new=keys | after | {"remove_source": True})
    settle(project)
    assert project.tree("out") == project.tree("second") == project.tree("in") == {}
    assert project.files()["ran"].split() == [b"a.xml", b"a.pdf"]


def test_a_companion_that_may_have_arrived_is_not_sent_again_by_another_rule(project):
    old_rule(project, to="out", **PAIRS)
    put_all(project, "in", PAIR)
    kill_once(project, "after", "publish")
    assert consume(project) == XML
    write_rules(project, new={"match": "a.*", "to": "out"})
    run(project, *re.search(r"filemover (skip) (\d+)", settle(project)).groups())
    settle(project)
    assert "a.xml" not in project.tree("out")
    assert states(project, "--rule", "new")["a.xml"] == "in_doubt"


@pytest.mark.parametrize("first", ["out", [{"path": "second", "match": "*.pdf"}, "out"]])
def test_a_new_rule_sends_a_companion_to_just_the_places_that_lack_it(project, first):
    old_rule(project, to=first, **PAIRS)
    put_all(project, "in", PAIR)
    once(project)
    consume(project)
    write_rules(project, new={"match": "a.*", "remove_source": True})
    once(project)
    assert (project.tree("out"), project.tree("second"), project.tree("in")) == ({}, PAIR, {})


def test_a_new_rule_keeps_files_whose_bundle_one_of_its_destinations_did_not_take(project):
    old_rule(project, match="*.pdf", steps=BUNDLE, to=["out", {"path": "second", "match": "*.x"}])
    put_all(project, "in", FILES)
    once(project)
    write_rules(project, new={"steps": BUNDLE, "remove_source": True})
    log = once(project, status=None)
    assert project.tree("in") == FILES and "may have taken it to" in log


def test_a_shared_check_does_not_stand_for_another_rules_command(project):
    keys = {"match": "*.pdf", "steps": BUNDLE, "before": "true"}
    old_rule(project, **keys)
    put_all(project, "in", FILES)
    once(project)
    own = {"to": [], "after": ["cp", "{path}", str(project.folder / "imported.zip")]}
    write_rules(project, new=keys | own | {"remove_source": True})
    once(project)
    assert (project.folder / "imported.zip").exists()


def test_a_rewritten_companion_waits_for_its_own_lead_under_a_new_rule(project):
    old_rule(project, **PAIRS)
    put_all(project, "in", PAIR)
    once(project)
    consume(project)
    later = {"a.xml": b"<later/>", "a.pdf": b"a later scan"}
    project.put("in/a.xml", later["a.xml"])
    write_rules(project, new=PAIRS)
    settle(project)
    assert project.tree("out") == {}
    project.put("in/a.pdf", later["a.pdf"])
    once(project)
    assert project.tree("out") == later


def test_a_used_companion_does_not_go_with_the_next_lead_under_a_new_rule(project):
    old_rule(project, **PAIRS)
    send_to_one_of_two(project, PAIR)
    consume(project)
    project.put("in/a.pdf", b"a later scan")
    write_rules(project, new=PAIRS)
    settle(project)
    assert project.tree("out") == {}


@pytest.mark.parametrize("duplicates", ["hold", "skip"])
def test_a_new_rule_knows_the_content_that_the_old_one_has_delivered(project, duplicates):
    keys = {"match": "*.csv", "duplicates": duplicates}
    old_rule(project, **keys)
    for name in ("a.csv", "b.csv"):
        project.put(f"in/{name}", b"payment")
        once(project, status=None)
    consume(project)
    project.take("in/a.csv")
    project.put("in/c.csv", b"payment")
    write_rules(project, new=keys)
    settle(project)
    assert project.tree("out") == {}


def test_a_file_does_not_go_in_a_bundle_without_the_companion_that_an_edit_asks_for(project):
    project.rule(match="*.pdf", steps=BUNDLE)
    put_all(project, "in", PAIR)
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    project.rule(steps=BUNDLE, **PAIRS)
    settle(project)
    assert list(bundles(project).values()) == [PAIR]


def test_a_skipped_lead_is_not_resent_alone(project):
    project.rule(**PAIRS)
    put_all(project, "in", PAIR)
    run(project, "skip", "--rule", "job", "--all")
    log = run(project, "resend", id_of(project, "a.pdf"), status=None)
    assert project.tree("out") == {} and "would go alone" in log


def test_a_former_companion_is_resent_itself(project):
    to = {"path": "out", "manifest": "{seq}.csv"}
    project.rule(to=to, **PAIRS)
    put_all(project, "in", PAIR)
    once(project)
    consume(project)
    project.rule(to=to)
    run(project, "resend", id_of(project, "a.xml"))
    assert project.tree("out").keys() & PAIR.keys() == {"a.xml"}


@pytest.mark.parametrize("late", [[], ["Ab.xml"], ["aB.xml"]])
def test_leads_that_differ_in_letter_case_get_their_own_companions(project, late):
    project.rule(to="out/{source.name}", **PAIRS)
    files = {name: name.encode() for name in ("Ab.pdf", "Ab.xml", "aB.pdf", "aB.xml")}
    for names in (files.keys() - late, late):
        put_all(project, "in", {name: files[name] for name in sorted(names)})
        once(project)
    assert project.tree("out") == {f"{name[:2]}.pdf/{name}": it for name, it in files.items()}


def noting_names(project, then="true"):
    return ["sh", "-c", f'echo "$FILEMOVER_NAME" >> "$0"; {then}', str(project.folder / "ran")]


def test_a_command_does_not_get_a_file_again_in_a_bundle(project):
    keys = {"to": None, "after": noting_names(project), "archive": True}
    project.rule(**keys)
    block(project, "in/archive")
    project.put("in/a.pdf", b"payment")
    once(project, status=1)
    unblock(project, "in/archive")
    project.rule(steps=BUNDLE, **keys)
    log = once(project, status=None)
    assert project.files()["ran"] == b"a.pdf\n" and "gone out on its own" in log
