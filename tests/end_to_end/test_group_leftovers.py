"""What a bundle or pair has left unfinished is neither lost nor repeated after an edit."""

import re

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    id_of,
    kill_once,
    once,
    put_all,
    run,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_group_edits import BOTH, BUNDLE, send_to_one_of_two
from tests.end_to_end.test_group_history import MONTH_OF_HISTORY, PAIRS, age
from tests.end_to_end.test_group_takeovers import noting_names, old_rule, settle, write_rules

BUNDLES = {"match": "*.pdf", "steps": BUNDLE}


def test_a_former_companion_is_not_a_duplicate_because_its_lead_is(project):
    keys = {"duplicates": "skip", "remove_source": True}
    project.rule(**keys, **PAIRS)
    put_all(project, "in", PAIR | {"b.pdf": PAIR["a.pdf"], "b.xml": b"<other/>"})
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    project.rule(**keys)
    settle(project)
    assert project.tree("out") == PAIR | {"b.xml": b"<other/>"}


def test_a_command_does_not_get_a_companion_again_after_with_is_taken_out(project):
    keys = {"to": None, "after": noting_names(project, then='[ $(wc -l < "$0") != 2 ]')}
    project.rule(**keys, **PAIRS)
    put_all(project, "in", PAIR)
    once(project, status=1)
    project.rule(**keys)
    settle(project)
    assert project.files()["ran"].split() == [b"a.xml", b"a.pdf", b"a.pdf"]


def test_a_recovered_lead_still_follows_its_companion_after_with_is_taken_out(project):
    project.rule(**PAIRS)
    put_all(project, "in", PAIR)
    kill_once(project, "before", "publish")
    project.rule()
    kill_once(project, "after", "publish")
    assert consume(project).keys() == {"a.xml"}


def test_merged_rules_do_not_send_an_unfinished_bundle_where_its_files_have_been(project):
    write_rules(project, first=BUNDLES | {"to": "out"}, second=BUNDLES | {"to": "second"})
    send_to_one_of_two(project, FILES)
    consume(project)
    write_rules(project, second=BUNDLES | {"remove_source": True})
    log = once(project, status=None)
    assert project.tree("out") == {} and "another rule has taken" in log
    assert project.tree("second").keys() == {"1.zip"}
    write_rules(project, second=BUNDLES | {"to": "second", "remove_source": True})
    once(project)
    assert project.tree("out") == project.tree("in") == {}


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_a_file_of_a_forgotten_half_delivered_bundle_is_not_bundled_again(project, is_taken_over):
    def write(**rules):
        usual = {"from": "in", "to": BOTH, "settle": "0s", "retries": 0} | BUNDLES
        rules = {name: usual | keys for name, keys in rules.items()}
        project.write_rules({"settings": MONTH_OF_HISTORY, "rules": rules})

    clock = Clock()
    write(old={})
    send_to_one_of_two(project, {"a.pdf": b"first"})
    run(project, "skip", "--rule", "old")
    project.put("in/b.pdf", b"second")
    once(project)
    age(project, clock)
    consume(project)
    if is_taken_over:
        write(old={"match": "b.pdf"}, new={"match": "a.pdf", "to": [*BOTH, "third"]})
    else:
        run(project, "retry", id_of(project, "a.pdf"), status=None, clock=clock)
    log = once(project, status=None, clock=clock)
    assert project.tree("out") == {} and (is_taken_over or "resend then" in log)
    number = id_of(project, "a.pdf")
    run(project, "skip", number, status=None, clock=clock)
    run(project, "resend", number, clock=clock)
    once(project, clock=clock)
    assert list(bundles(project).values()) == [{"a.pdf": b"first"}]


def test_a_deleted_rules_member_can_be_skipped_once_its_bundle_has_gone(project):
    keys = BUNDLES | {"to": "out", "archive": True}
    old_rule(project, **keys)
    project.put("in/a.pdf", b"first")
    kill_once(project, "before", "stage", 2)
    consume(project)
    project.put("in/a.pdf", b"another")
    write_rules(project, new=keys)
    assert "filemover skip 1" in once(project)
    run(project, "skip", 1)
    once(project)
    assert "a.pdf" not in project.tree("in")


@pytest.mark.parametrize("keys", [{"match": "*.pdf"}, PAIRS], ids=["plain", "pair"])
def test_a_file_keeps_its_values_under_the_rule_that_takes_it_over(project, keys):
    keys = keys | {"to": "out/{var.customer}", "vars": {"customer": "a"}}
    old_rule(project, **keys)
    put_all(project, "in", PAIR)
    block(project, "out")
    once(project, "--set", "customer=b", status=1)
    unblock(project, "out")
    write_rules(project, new=keys)
    settle(project)
    assert project.tree("out") == {}
    once(project, "--set", "customer=b")
    assert consume(project, "out/b").keys() == (PAIR.keys() if "with" in keys else {"a.pdf"})


def test_an_operator_can_correct_inherited_values(project):
    keys = {"match": "*.pdf", "to": "out/{var.customer}", "vars": {"customer": "a"}}
    old_rule(project, **keys)
    project.put("in/a.pdf", b"for c")
    block(project, "out")
    once(project, "--set", "customer=b", status=1)
    unblock(project, "out")
    write_rules(project, new=keys)
    once(project)
    run(project, "retry", id_of(project, "a.pdf"), "--set", "customer=c")
    assert project.tree("out") == {"c/a.pdf": b"for c"}


def test_a_failed_rule_does_not_repeat_the_command_of_one_that_had_the_file_meanwhile(project):
    keys = {"match": "*.pdf", "after": noting_names(project)}
    old_rule(project, **keys)
    send_to_one_of_two(project, {"a.pdf": b"payment"})
    write_rules(project, old=keys | {"match": "*.x"}, new=keys | {"to": "out"})
    once(project, "new")
    assert project.files()["ran"] == b"a.pdf\n"
    old_rule(project, **keys)
    once(project, "new")
    once(project, "old")
    assert project.files()["ran"] == b"a.pdf\n" and "a.pdf" in project.tree("second")


def test_one_rule_lists_a_file_and_by_its_name_below_the_destination(project):
    keys = {"match": "*.pdf", "to": {"path": "out", "manifest": "{rule}.csv"}}
    old_rule(project, remove_source=True, **keys)
    project.put("in/a.pdf", b"payment")
    kill_once(project, "before", "remove_source")
    (project.folder / "link").symlink_to("out")
    write_rules(project, new=keys | {"to": keys["to"] | {"path": "link"}})
    once(project)
    old_rule(project, **keys)
    once(project)
    assert project.tree("out").keys() == {"a.pdf", "new.csv"}
    assert project.tree("out")["new.csv"].split()[1].startswith(b"a.pdf,")


def test_a_half_delivered_pair_that_is_written_again_goes_in_the_next_run(project):
    project.rule(to=BOTH, **PAIRS)
    send_to_one_of_two(project, PAIR)
    later = {"a.xml": b"<later/>", "a.pdf": b"a later scan"}
    put_all(project, "in", later)
    once(project)
    assert project.tree("second") == later


@pytest.mark.parametrize("steps", [[], BUNDLE], ids=["plain", "bundle"])
@pytest.mark.parametrize("changed", ["old", "new"])
def test_a_split_with_a_new_step_holds_the_files_that_have_gone(project, steps, changed):
    write_rules(project, old={"steps": steps})
    put_all(project, "in", PAIR)
    once(project)
    consume(project)
    consume(project, "second")
    rules = {"old": {"match": "*.xml", "steps": steps}, "new": {"match": "*.pdf", "steps": steps}}
    rules[changed]["steps"] = [*steps, "gzip"]
    write_rules(project, **rules)
    assert re.search(r"the rule old\S* may have taken it to", once(project, status=1))
    run(project, "retry", "--rule", "new", status=None)
    assert project.tree("out") == {}
    run(project, "retry", id_of(project, "a.pdf"))
    once(project)
    assert len(project.tree("out")) == 1


def test_a_second_rule_puts_a_file_in_the_same_place_in_its_own_form(project):
    write_rules(project, old={"steps": ["gzip"]})
    project.put("in/a.pdf", b"scan")
    once(project)
    write_rules(project, old={"steps": ["gzip"]}, new={"to": "second"})
    once(project)
    assert project.tree("second").keys() == {"a.pdf.gz", "a.pdf"}
