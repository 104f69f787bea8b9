"""A rule takes over another's files, and does only some of the same work, or does it later."""

import pytest

from tests.end_to_end.forked_commands import block, consume, put_all, unblock
from tests.end_to_end.test_group_edits import BUNDLE
from tests.end_to_end.test_group_takeovers import ELSEWHERE, noting_names, write_rules

CSV = {"match": "*.csv", "to": "out"}


@pytest.mark.parametrize("way", ["in a bundle", "by hand"])
def test_a_file_is_not_removed_without_a_command_that_only_the_new_rule_has(project, way):
    keys = CSV | ({"steps": BUNDLE} if way == "in a bundle" else {})
    project.put("in/a.csv", b"pay")
    write_rules(project, old=keys, new=ELSEWHERE)
    if way == "by hand":
        block(project, "out")
        project.once(status=1)
        project.run("skip", "--delivered", 1)
    else:
        project.once()
    write_rules(project, new=keys | {"after": noting_names(project), "remove_source": True})
    assert "may have taken it to" in project.once(status=1)
    assert project.tree("in") == {"a.csv": b"pay"}


@pytest.mark.parametrize("old", [{"match": "*.none"}, {"enabled": False}])
def test_content_that_the_old_rule_sent_goes_again_after_another_version(project, old):
    project.put("in/a.csv", b"open")
    write_rules(project, old=CSV)
    project.once()
    write_rules(project, old=CSV | old, new=CSV)
    for content in (b"shut", b"open"):
        consume(project)
        project.put("in/a.csv", content)
        project.once()
        assert project.tree("out") == {"a.csv": content}


def test_a_destination_that_comes_back_after_a_takeover_gets_nothing_again(project):
    project.put("in/a.csv", b"pay")
    block(project, "out")
    both = {"to": ["out", "second"]}
    write_rules(project, old=both)
    project.once(status=1)
    consume(project, "second")
    for new in (CSV, CSV | both):
        write_rules(project, old={"to": "out"}, new=new)
        project.once(status=1)
    assert project.tree("second") == {}


def test_a_command_that_moves_to_a_rule_of_its_own_does_not_run_again(project):
    project.put("in/a.csv", b"pay")
    after = {"after": noting_names(project)}
    write_rules(project, old=CSV | after)
    project.once()
    write_rules(project, old=CSV, new=CSV | after | {"to": []})
    assert "to the after command already" in project.once(status=1)
    assert project.files()["ran"] == b"a.csv\n"


@pytest.mark.parametrize("order", [1, -1], ids=["split", "merged"])
def test_a_subfolders_own_rule_shares_its_destination_with_the_recursive_rule(project, order):
    project.put("in/sub/a.csv", b"pay")
    old, new = [{"to": "out", "recursive": True}, {"from": "in/sub", "to": "out/sub"}][::order]
    write_rules(project, old=old)
    project.once()
    consume(project, "out/sub")
    write_rules(project, new=new)
    assert "may have taken it to" in project.once(status=1)
    assert project.tree("out") == {}


@pytest.mark.parametrize("options", [["--set", "customer=ann"], []], ids=["set", "default"])
def test_a_rule_that_comes_to_share_a_file_takes_its_values(project, options):
    project.put("in/a.csv", b"ann's")
    first = CSV | {"to": "out/{var.customer}", "vars": {"customer": "ann"}}
    second = {"to": "copy/{var.customer}/{var.day}", "vars": {"customer": "ann", "day": "0"}}
    write_rules(project, first=first, second=second | {"match": "*.none"})
    project.once(*options)
    write_rules(project, first=first, second=CSV | second)
    project.once("--set", "customer=bob", "--set", "day=1")
    assert project.tree("copy") == {}
    project.once("--set", "customer=ann", "--set", "day=1")
    assert project.tree("copy") == {"ann/1/a.csv": b"ann's"}


def test_a_lead_that_has_begun_to_go_alone_does_not_take_its_former_companion(project):
    put_all(project, "in", {"a.pdf": b"scan", "a.xml": b"<a/>"})
    for folder in ("out", "second"):
        block(project, folder)
    write_rules(project, old={"match": "*.pdf", "with": "{stem}.xml", "before": "true"})
    project.once(status=1)
    write_rules(project, old={"match": "*.pdf", "before": "true"}, new={"match": "*.xml"})
    unblock(project, "out")
    for rule in ("new", "old"):
        project.once(rule, status=1)
    assert consume(project).keys() == {"a.pdf", "a.xml"}
    project.once("old", status=1)
    assert project.tree("out") == {}
