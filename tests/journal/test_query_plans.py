"""Queries that run under the journal's write lock must not read a rule's whole history."""

from contextlib import closing

import pytest

from filemover.journal.journal import Journal


@pytest.mark.parametrize("method", ["reconsider_removals", "reconsider_quiet"])
def test_sources_that_await_removal_are_found_by_their_own_index(tmp_path, monkeypatch, method):
    plans = []

    def explain(sql, values):
        plans.extend(row[3] for row in query(f"EXPLAIN QUERY PLAN {sql}", values))
        return ()

    with closing(Journal(tmp_path)) as journal:
        query = journal.database.query
        monkeypatch.setattr(journal.database, "query", explain)
        getattr(journal.transfers, method)(1, 0.0)
    assert "INDEX transfers_awaiting_removal" in plans[0]
