"""A history with an interrupted run that the seeded ones seldom draw."""

from tests.simulator.test_rare_histories import assert_passes, rule


def test_a_rule_that_is_disabled_during_its_scan_prunes_nothing():
    rules = {"first": rule("near:in", {"path": "far:out1", "keep_for": "1h"})}
    steps = [("new_file", 1), ("work", 2), ("disable_during_scan", 5)]
    assert_passes(rules, steps, "the listing hangs", features=["service"])
