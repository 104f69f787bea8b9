"""Histories that long sweeps of fresh seeds have found, cut down to the steps that matter."""

from tests.simulator.contents import KEY_FILE
from tests.simulator.test_rare_histories import assert_passes, rule

PAIRS = {"with": "{stem}.xml"}


def test_a_former_companion_has_its_turn_under_order():
    rules = {"first": rule("near:in", "near:out1", order="oldest", **PAIRS)}
    steps = [("new_file", 1), ("work", 1), ("drop_with", 1), ("wait", 1), ("new_version", 1)]
    assert_passes(rules, steps, "remove with")


def test_an_edit_applies_to_a_file_that_was_found_before_the_clock_was_set_back():
    steps = [("new_file", 1), ("outage", 1), ("work", 1), ("set_clock_back", 0), ("typo", 1)]
    rules = {"first": rule("disk/in", "near:out1", match="*")}
    assert_passes(rules, steps, "the rule no longer takes it")


def test_a_duplicate_is_still_skipped_after_a_kill_while_it_is_archived():
    rules = {"first": rule("disk/in", "disk/out1", duplicates="skip", archive="true")}
    steps = [("new_file", 1), ("work", 1), ("take_all", 1), ("put_back", 1), ("kill", 25)]
    assert_passes(rules, steps, "as far as publish number 1")


def test_a_command_does_not_count_as_run_because_a_deleted_rule_has_run_the_same():
    first = rule("disk/in", "near:out1", after="after {name}")
    rules = {"first": first, "second": first | {"to": []}}
    steps = [("new_file", 1), ("outage", 1), ("work", 1), ("delete_rule", 0)]
    assert_passes(rules, steps, "second may have taken it to the after command")


def test_a_resend_finds_its_encrypted_copy_after_the_destination_is_divided():
    to = {"path": "disk/out1", "if_exists": "rename"}
    rules = {"first": rule("disk/in", to, steps=[{"encrypt": {"key_file": str(KEY_FILE)}}])}
    steps = [("new_file", 1), ("work", 1), ("divide_destination", 1), ("resend", 1)]
    assert_passes(rules, steps, "resend id=2")


def test_a_failed_file_that_a_new_since_leaves_out_is_not_removed_by_another_rule():
    rules = {
        "first": rule("disk/in", "far:out1", match="*"),
        "second": rule("disk/in", "near:out3", schedule="manual", remove_source="true", match="*"),
    }
    steps = [("outage", 2286737171), ("old_date", 1), ("work", 1397791094), ("toggle", 47109309)]
    assert_passes(rules, steps, "older than the rule's since", features=["service"])


def test_an_old_marker_stays_stale_after_an_abandoned_upload_of_unknown_size():
    steps = [("new_file", 1), ("work", 1), ("slow_writer", 1), ("work", 1)]
    steps += [("abandon_upload", 1), ("work", 1), ("upload_again", 1)]
    rules = {"first": rule("near:in", "disk/out1", wait_for="{name}.done")}
    telltale = "id=3 file=pay_1.csv cause=pay_1.csv.done is still"
    assert_passes(rules, steps, telltale, near=["no_sizes"], features=["new_version"])
