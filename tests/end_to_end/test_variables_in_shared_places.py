"""A run with one customer's `--set` values removes nothing that another customer still needs."""

import pytest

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
