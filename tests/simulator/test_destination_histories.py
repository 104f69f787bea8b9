"""Histories about a destination's names that once failed."""

from tests.simulator.test_rare_histories import assert_passes, rule


def test_a_marker_does_not_replace_a_file_after_the_clock_is_set_back():
    to = {"path": "disk/out1", "if_exists": "replace", "marker": "{name}.ok"}
    rules = {"first": rule("disk/in", to, steps=["unzip"])}
    steps = [
        *(("new_file", 3435915366), ("work", 3280636743)),
        *(("new_version", 995746170), ("set_clock_back", 2521851990)),
    ]
    features = ["marker", "unzip", "if_exists", "set_clock_back"]
    assert_passes(rules, steps, "the marker file would replace", seed=501395, features=features)
