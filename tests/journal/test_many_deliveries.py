"""The rows of a zip with very many members, of which no snapshots are held."""

from contextlib import closing

from filemover.core.delivery import Delivery
from filemover.journal.journal import Journal


def test_rows_without_snapshots_are_saved_again_whole_or_in_part(tmp_path):
    rows = [Delivery(1, "out", f"{n:05}", "output", 1, "", f"/{n}", "t") for n in range(10_001)]
    with closing(Journal(tmp_path)) as journal, journal.commit():
        journal.deliveries.save(rows)
        assert not any(each.stored for each in rows)
        for each in rows:
            each.note_content(1, "md5")
            each.begin_publishing()
        journal.deliveries.save(rows)
        rows[7].deliver(1.0, ours=True)
        journal.deliveries.save([rows[7]])
        assert sorted(journal.deliveries.of([1]), key=lambda each: each.member) == rows
