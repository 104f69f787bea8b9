"""One rule prunes a folder from which another rule delivers."""

from tests.end_to_end.forked_commands import block, unblock
from tests.end_to_end.test_group_takeovers import write_rules


def test_retention_spares_a_file_until_the_next_rule_has_delivered_it(project):
    fetch = {"to": {"path": "mid", "keep_last": 1}, "remove_source": True}
    write_rules(project, fetch=fetch, forward={"from": "mid", "to": "out"})
    block(project, "out")
    files = {"1.csv": b"one", "2.csv": b"two"}
    for name, content in files.items():
        project.put(f"in/{name}", content)
        project.once("fetch")
        project.once("forward", status=1)
    assert project.tree("mid") == files
    unblock(project, "out")
    project.once("forward")
    project.once("fetch")
    assert (project.tree("mid"), project.tree("out")) == ({"2.csv": b"two"}, files)
