"""Illegal changes raise, the schema refuses impossible rows, and only `core` assigns fields."""

import re
import subprocess
import sys
from contextlib import closing

import pytest

from filemover.core.delivery import Delivery
from filemover.core.frozen import IllegalTransition
from filemover.core.records import Sighting
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.model import Entry
from tests.harness import REPOSITORY
from tests.servers import postgres


def new_delivery(transfer=1):
    return Delivery(transfer, "out", "", "output", 1, "", "/out/a", "token")


def add_transfer(journal):
    with journal.commit():
        journal.transfers.add(1, "", [Sighting(Entry("/in/a", "/in/a", 1, 0, "1"), "a", 0)], 0, "")
        transfer = journal.transfers.latest(1, "/in/a")
        journal.deliveries.save([new_delivery(transfer.id)])
    return transfer


@pytest.fixture
def transfer(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        return add_transfer(journal)


def test_a_later_error_does_not_change_the_outcome(transfer):
    transfer.decide("quarantined", "it is damaged", "unzip")
    transfer.fail("remove", "permission denied", "", 1, 5.0, in_doubt=False)
    assert (transfer.reason, transfer.cause) == ("it is damaged", "permission denied")
    with pytest.raises(IllegalTransition):
        transfer.decide("vanished")
    with pytest.raises(IllegalTransition):
        transfer.reopen()
    transfer.finish(9.0)
    assert (transfer.outcome, transfer.cause) == ("quarantined", "it is damaged")


def test_a_failure_does_not_end_the_wait_for_removal(transfer):
    transfer.decide("delivered")
    transfer.finish(1.0, "share", "the rule b has not delivered it yet")
    transfer.look_again(transfer.seen, 2.0)
    transfer.fail("remove", "permission denied", "", 1, 5.0, in_doubt=False)
    assert transfer.wants_removal(rule_removes=True)


def test_a_transfer_needs_an_outcome_to_finish_and_has_one_claim(transfer):
    with pytest.raises(IllegalTransition):
        transfer.finish(1.0)
    transfer.take("first", 1.0)
    with pytest.raises(IllegalTransition):
        transfer.take("second", 1.0)


@pytest.mark.parametrize("change", ["withdraw", "begin_publishing", "doubt", "leave", "break_off"])
def test_a_delivered_file_is_never_open_again(change):
    delivery = new_delivery()
    delivery.begin_publishing()
    delivery.deliver(1.0, ours=True)
    with pytest.raises(IllegalTransition):
        getattr(delivery, change)()


def test_nothing_is_published_without_an_intent():
    with pytest.raises(IllegalTransition):
        new_delivery().note_published()


IMPOSSIBLE = {
    "known_origin": "transfers SET origin = 'other'",
    "known_outcome": "transfers SET outcome = 'other'",
    "known_source_state": "transfers SET source_state = 'other'",
    "known_removal_wait": "transfers SET outcome = 'delivered', removal_wait = 'other'",
    "resend_has_original": "transfers SET origin = 'resend'",
    "done_has_no_work": "transfers SET state = 'done', outcome = 'empty', finished_at = 1",
    "claimed_is_due": "transfers SET claim = 'token', due = NULL",
    "failure_has_step": "transfers SET state = 'failed'",
    "outcome_comes_first": "transfers SET removal_wait = 'share'",
    "known_role": "deliveries SET role = 'other'",
    "known_state": "deliveries SET state = 'other'",
    "delivered_has_time": "deliveries SET state = 'delivered'",
    "delivered_has_no_progress": "deliveries SET state='pruned', delivered_at=1, progress='x'",
    "ours_is_delivered": "deliveries SET ours = 1",
    "partial_is_in_place": "deliveries SET state = 'partial'",
}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_schema_refuses_impossible_rows(tmp_path, kind):
    url = postgres.new_schema().secret if kind == "postgres" else None
    with closing(Journal(tmp_path, url)) as journal:
        add_transfer(journal)
        for constraint, change in IMPOSSIBLE.items():
            with pytest.raises(JournalError, match=constraint), journal.commit():
                journal.database.execute(f"UPDATE {change}")


def test_mypy_refuses_an_assignment_outside_core(tmp_path):
    (tmp_path / "outsider.py").write_text(
        "from filemover.core import delivery, transfer\n"
        "def change(a: transfer.Transfer, b: delivery.Delivery) -> None:\n"
        "    a.due = None\n"
        "    b.state = 'left'\n"
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "outsider.py"]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert re.findall(r'Property "(\w+)" .* is read-only', result.stdout) == ["due", "state"]


def files_with(pattern, folder="filemover"):
    sources = (REPOSITORY / folder).rglob("*.py")
    return sorted(each.name for each in sources if re.search(pattern, each.read_text()))


def test_only_the_records_turn_that_check_off():
    assert files_with(r"disable-error-code") == ["delivery.py", "transfer.py"]


def test_sql_changes_a_transfer_or_delivery_by_itself_only_to_carry_or_wake_it():
    assert files_with(r"UPDATE (transfers|deliveries)\b") == ["copy_to_postgres.py", "transfers.py"]
    assert (REPOSITORY / "filemover/journal/transfers.py").read_text().count("UPDATE ") == 1


def test_only_one_module_of_the_pipeline_commits_durably():
    durable = r"\.commit\((?![^)]*durable=False)"
    assert files_with(durable, "filemover/engine/pipeline") == ["process.py"]
