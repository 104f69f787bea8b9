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
