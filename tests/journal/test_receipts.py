"""The receipts that several hosts commit, one for each published file."""

from contextlib import closing

from filemover.core.delivery import Delivery
from filemover.journal import deliveries
from filemover.journal.journal import Journal
from filemover.journal.receipts import Receipts


def member(number, state):
    return Delivery(1, "out", str(number), "output", 1, "", f"/{number}", f"t{number}", state=state)


def test_a_receipt_reads_only_its_own_row_and_changes_only_an_open_one(tmp_path, monkeypatch):
    members = [member(0, "in_doubt"), *(member(number, "publishing") for number in range(1, 100))]
    rows_read, from_row = [], deliveries._from_row
    monkeypatch.setattr(deliveries, "_from_row", lambda row: rows_read.append(row) or from_row(row))
    with closing(Journal(tmp_path)) as journal:
        with journal.commit():
            journal.deliveries.save(members)
        for each in members[:2]:
            Receipts(journal.database).note("claim", each)
        assert len(rows_read) == 1
        states = {int(each.member): each.state for each in journal.deliveries.of([1])}
    assert [states[number] for number in range(3)] == ["in_doubt", "published", "publishing"]
