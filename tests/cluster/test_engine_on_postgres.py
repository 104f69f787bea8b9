"""A part of the other tests, again with the journal in PostgreSQL.

FILEMOVER_TEST_POSTGRES=1 runs all of them that way.
"""

# ruff: noqa: F401, F811
import pytest

from tests import harness
from tests.cli.test_history import test_filters_and_limit
from tests.cli.test_status import test_a_failure_holds_those_behind_it_and_says_how_to_go_on
from tests.end_to_end.test_before_and_after import (
    test_a_command_cut_short_is_in_doubt_until_an_operator_decides,
)
from tests.end_to_end.test_delivery import test_keep_for_removes_only_what_is_ours_unchanged_and_old
from tests.end_to_end.test_selection import (
    test_a_renamed_rule_keeps_its_history_and_a_new_destination_gets_only_new_files,
    test_a_source_goes_only_when_all_its_rules_have_finished_and_agree,
    test_names_stay_text,
)
from tests.promises import test_every_failure_point as failure_points
from tests.promises.test_every_failure_point import new_trial
from tests.service.test_pruning import test_retention_holds_a_transfer_until_its_file_has_gone


@pytest.fixture(autouse=True)
def on_postgres(monkeypatch):
    monkeypatch.setattr(harness, "ON_POSTGRES", True)


def test_no_death_breaks_a_promise(new_trial):
    failure_points.test_no_failure_breaks_a_promise(new_trial, "local", "plain", True, "death")
