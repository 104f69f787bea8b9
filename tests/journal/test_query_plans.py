"""Queries that run often or under the write lock must not read a rule's whole history."""

from contextlib import closing

import pytest

from filemover.journal.journal import Journal
from filemover.model import Entry


def plans_of(ask, tmp_path, monkeypatch):
    plans = []

    def explain(sql, values):
        plans.extend(row[3] for row in query(f"EXPLAIN QUERY PLAN {sql}", values))
        return ()

    with closing(Journal(tmp_path)) as journal:
        query = journal.database.query
        monkeypatch.setattr(journal.database, "query", explain)
        ask(journal.transfers)
    return plans


@pytest.mark.parametrize("method", ["reconsider_removals", "reconsider_quiet"])
def test_sources_that_await_removal_are_found_by_their_own_index(tmp_path, monkeypatch, method):
    plans = plans_of(lambda it: getattr(it, method)(1, 0.0), tmp_path, monkeypatch)
    assert "INDEX transfers_awaiting_removal" in plans[0]


def test_a_rescan_finds_each_file_by_its_key(tmp_path, monkeypatch):
    entries = [Entry(name, name, 1, 0.0, "stamp") for name in "ab"]
    plans = plans_of(lambda it: it.are_finished(1, "local", entries), tmp_path, monkeypatch)
    assert any("(rule=? AND key=?)" in each for each in plans)
