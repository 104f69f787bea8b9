"""Histories with the rarer features of `additions.py` that once failed."""

from tests.simulator.test_rare_histories import assert_passes, rule

TWO_DAYS_BACK = ("set_clock_back", 0)


def test_a_source_stays_no_longer_because_the_clock_is_set_back():
    steps = [("new_file", 1), ("work", 2), TWO_DAYS_BACK]
    assert_passes({"first": rule("near:in", "disk/out1", remove_source="true")}, steps, "172800")


def test_the_next_bundle_in_order_goes_after_the_clock_is_set_back():
    bundle = {"name": "first-{seq}.zip", "quiet": "20s", "max_files": "3"}
    rules = {"first": rule("disk/in", "near:out1", order="name", steps=[{"bundle": bundle}])}
    steps = [("burst", 1), ("interrupt", 0), TWO_DAYS_BACK]
    assert_passes(rules, steps, "172800", features=["service"])


def test_a_file_is_not_quarantined_for_the_line_of_one_in_another_letter_case():
    keys = {"quarantine": "near:in/quarantine", "verify_against": "MD5SUMS"}
    steps = [("new_file", 1), ("other_case", 0), ("work", 1)]
    rules = {"first": rule("near:in", "disk/out1", **keys)}
    assert_passes(rules, steps, "only in another letter case", features=["late_sidecar"])


def test_a_lead_waits_for_its_own_companion_beside_one_in_another_letter_case():
    rules = {"first": rule("disk/in", "near:out1", **{"with": "{stem}.xml"})}
    steps = [("new_file", 1), ("take_away", 1), ("other_case", 1)]
    assert_passes(rules, steps, "to=near:out1/Pay_1.xml", features=["with"])


def test_a_manifest_that_some_recipients_have_ends_when_its_destination_is_edited_away():
    rules = {"first": rule("disk/in", {"path": "far:out1", "manifest": "{rule}-{seq}.mft"})}
    steps = [("burst", 1), ("interrupt", 0), ("refuse_recipient", 1), ("work", 1)]
    steps += [("divide_destination", 1)]
    assert_passes(rules, steps, ".mft step=publish", far=["no_rename", "posts", "mails"])
