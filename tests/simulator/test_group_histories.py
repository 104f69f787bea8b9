"""Histories of bundles that once failed, and that few seeds draw."""

from tests.simulator.test_rare_histories import assert_passes, rule

BUNDLES = {"retries": "0", "steps": [{"bundle": {"name": "first-{seq}.zip"}}]}


def steps(actions, first_seed):
    return [(action, seed) for seed, action in enumerate(actions.split(), first_seed)]


def test_a_split_rule_inherits_the_files_of_a_forgotten_bundle():
    actions = "new_file work new_file work grow_old take_all split work"
    rules = {"first": rule("disk/in", "far:out1", **BUNDLES)}
    assert_passes(rules, steps(actions, 0), "history_pruned", features=["keep_history"])


def test_a_kept_bundle_is_made_again_with_the_new_password():
    to = [{"path": "far:out1"}, {"path": "near:out2"}]
    rules = {"first": rule("disk/in", "", **BUNDLES) | {"to": to}}
    assert_passes(rules, steps("new_file outage work password", 1), "password: open sesame")
