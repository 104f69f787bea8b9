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


def test_a_lead_stays_if_only_its_companion_has_a_destination():
    to, keys = {"path": "far:out1", "match": "*.xml*"}, {"with": "{stem}.xml"}
    rules = {"first": rule("disk/in", to, remove_source="true", **keys)}
    assert_passes(rules, steps("new_file work", 0), "which was left", features=["with"])


def test_files_stay_if_their_bundle_has_no_destination_though_a_command_has_seen_them():
    to = {"path": "far:out1", "match": "*pay*"}
    rules = {"first": rule("disk/in", to, before="before {name}", remove_source="true", **BUNDLES)}
    assert_passes(rules, steps("new_file work", 0), "which was left")


def test_a_withdrawn_file_is_not_delivered_by_hand_with_its_bundle():
    actions = "new_file new_file outage work withdraw by_hand give_up"
    rules = {"first": rule("disk/in", "far:out1", remove_source="true", **BUNDLES)}
    assert_passes(rules, steps(actions, 2), "first accepted")
