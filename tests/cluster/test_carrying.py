"""`carry-journal` after a crash, and beside another rules file."""

import pytest

from filemover.app import carry_journal
from filemover.config.loader import load
from tests.end_to_end.forked_commands import kill_once, once
from tests.servers import postgres

pytestmark = pytest.mark.usefixtures("on_sqlite")


def test_a_carried_journal_has_all_that_this_host_knew(project, monkeypatch):
    project.put("other.yaml", b"rules: {other: {from: more, to: far, settle: 0s}}")
    project.put("more/a", b"1")
    once(project, "--rules", "other.yaml")
    project.put("set.yaml", b"rules: {set: {from: more, to: 'far/{var.who}', settle: 0s}}")
    once(project, "--rules", "set.yaml", "--set", "who=ann")
    project.rule()
    project.put("in/a", b"1")
    project.put("in/b", b"2")
    kill_once(project, "before", "publish", 2)
    (taken,) = {"a", "b"} & project.tree("out").keys()
    project.take(f"out/{taken}")

    def copy_while_cron_starts_the_other_file(*arguments, copy=carry_journal._copy):
        files = copy(*arguments)
        assert "is being carried" in once(project, "--rules", "other.yaml", status=1)
        return files

    monkeypatch.setattr(carry_journal, "_copy", copy_while_cron_starts_the_other_file)
    project.database = postgres.new_schema()
    project.rule()
    project.put(".filemover/host", b"a")
    project.put(".filemover/rescued/3.fetched", b"1")  # No other host has this download.
    carry_journal.move_to_postgres(load(project.rules_file))
    # Otherwise the first host to start with the other file would take over its history.
    records = project.journal("SELECT name, host FROM rules ORDER BY id")
    assert records == [("other@a", "a"), ("set@a", "a"), ("job@a", "a")]
    assert project.journal("SELECT id FROM transfers WHERE host = 'a'") == [(3,)]
    assert "in_doubt" not in once(project)
    assert project.tree("out").keys() == {"a", "b"} - {taken}
