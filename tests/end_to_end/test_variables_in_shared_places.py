"""A run with one customer's `--set` values removes nothing that another customer still needs."""

from contextlib import nullcontext

import pytest

from filemover.config.loader import load
from filemover.config.problems import RulesError
from tests.end_to_end.forked_commands import once

ANN, BOB = ("--set", "customer=ann"), ("--set", "customer=bob")
USUAL = {"settle": "0s", "remove_source": True, "vars": {"customer": "ann"}}


def test_keep_last_counts_for_each_customer_in_a_shared_folder(project):
    to = {"path": "out", "keep_last": 1}
    project.rule(source="in/{var.customer}", to=to, **USUAL)
    for path, values in (("ann/a1", ()), ("bob/b1", BOB), ("bob/b2", BOB)):
        project.put(f"in/{path}", path.encode())
        once(project, *values)
    assert project.tree("out").keys() == {"a1", "b2"}
    project.put("in/ann/a2", b"a2")
    once(project, *ANN)
    assert project.tree("out").keys() == {"a2", "b2"}


@pytest.mark.parametrize(
    "keys", [{"from": "in/{var.customer}"}, {"from": "in/ann", "match": "{var.customer}.*"}]
)
def test_a_source_waits_for_a_second_rule_with_the_same_values(project, keys):
    rules = {it: USUAL | keys | {"to": it + "/{var.customer}"} for it in ("bank", "books")}
    project.write_rules({"rules": rules})
    project.put("in/ann/ann.csv", b"pay")
    (project.folder / "in/bob").mkdir()
    once(project, "bank", *ANN)
    once(project, "bank", *BOB)
    once(project, "books", *ANN)
    assert project.tree("bank") == project.tree("books") == {"ann/ann.csv": b"pay"}
    assert project.tree("in") == {}


BY_FOLDER, BY_NAME = {"from": "in/{var.customer}"}, {"from": "in", "match": "{var.customer}*.csv"}


@pytest.mark.parametrize(
    ("taker", "other", "is_refused"),
    [
        (BY_FOLDER, {"from": "in/bob"}, True),
        (BY_FOLDER, {"from": "in/ann"}, True),
        (BY_FOLDER, {"from": "in", "recursive": True, "to": [], "older_than": "9d"}, True),
        (BY_FOLDER, {"from": "in", "recursive": True, "exclude": "*/**"}, False),
        (BY_FOLDER, {"from": "in"}, False),
        (BY_FOLDER, {"from": "in/misc"}, False),
        (BY_FOLDER, {"from": "in/bob", "remove_source": False}, False),
        (BY_NAME, {"from": "in"}, True),
        (BY_NAME, {"from": "in", "exclude": "{var.customer}.log"}, True),
        (BY_NAME, {"from": "in", "match": "*.CSV", "to": "other/{var.customer}"}, True),
        (BY_NAME, {"from": "in", "match": "*.xml", "with": "{stem}.csv"}, True),
        (BY_NAME, {"from": "in", "match": ["*.log", "report*"]}, False),
        (BY_NAME, {"from": "in", "exclude": "*.csv"}, False),
        (BY_NAME, {"from": "in", "remove_source": False}, True),
        (BY_NAME, {"from": "up", "to": {"path": "in", "keep_last": 1}}, True),
        (BY_FOLDER, {"from": "up", "to": {"path": "in", "keep_last": 1}}, True),
        (BY_FOLDER, {"from": "up", "to": {"path": "in/{var.customer}", "keep_last": 1}}, False),
        (BY_FOLDER, {"from": "up", "archive": {"keep_last": 1}}, False),
    ],
)
def test_set_is_refused_if_a_rule_without_it_could_remove_the_files(
    project, taker, other, is_refused
):
    rules = {"bank": USUAL | {"to": "bank"} | taker, "other": USUAL | {"to": "other"} | other}
    project.write_rules({"rules": rules})
    refusal = pytest.raises(RulesError, match="files that 'bank' takes with another --set customer")
    load(project.rules_file, variables={"customer": "ann"})
    with refusal if is_refused else nullcontext():
        load(project.rules_file, variables={"customer": "bob"})


@pytest.mark.parametrize(
    ("keys", "is_refused"),
    [
        (BY_FOLDER, True),
        (BY_NAME, True),
        ({"to": [{"path": "out/{var.customer}"}]}, True),
        ({"to": {"path": "out", "steps": {"rename": "{var.customer}{name}"}}}, False),
        (BY_NAME | {"vars": {"customer": ""}}, False),
    ],
)
def test_an_empty_value_may_not_widen_a_rule_to_all_customers(project, keys, is_refused):
    project.write_rules({"rules": {"bank": USUAL | {"from": "in", "to": "out"} | keys}})
    for value in ("", ".") if is_refused else ("",):
        refusal = pytest.raises(RulesError, match="--set customer names nothing")
        with refusal if is_refused else nullcontext():
            load(project.rules_file, variables={"customer": value})


def test_a_renamed_rule_is_recognised_whatever_values_its_last_run_had(project):
    rule = USUAL | BY_FOLDER | {"to": "out", "steps": {"rename": "{seq}-{name}"}}
    for name, customer in (("old", "bob"), ("new", "ann")):
        project.write_rules({"rules": {name: rule}})
        project.put(f"in/{customer}/{customer}", b"pay")
        once(project, "--set", f"customer={customer}")
    assert project.tree("out").keys() == {"1-bob", "2-ann"}
