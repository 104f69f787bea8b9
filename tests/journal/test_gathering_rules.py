"""Hosts poll a bundling rule only while it has files for its next bundle."""

from contextlib import closing

import pytest

from filemover.journal.journal import Journal
from filemover.journal.schedules import Schedules


@pytest.mark.usefixtures("on_sqlite")
def test_only_a_rule_with_free_members_gathers(project):
    rule = {"to": "out", "settle": "0s", "steps": [{"bundle": {"name": "{rule}{seq}.zip"}}]}
    project.write_rules({"rules": {it: rule | {"from": it} for it in ("idle", "busy")}})
    project.put("idle/a", b"a")
    project.put("busy/b", b"b")
    project.once()
    ((busy,),) = project.journal("SELECT id FROM rules WHERE name = 'busy'")
    project.journal("UPDATE members SET parent = 0 WHERE rule = ?", busy)
    with closing(Journal(project.folder / ".filemover")) as journal:
        assert Schedules(journal.database).rules_that_gather() == {busy}
