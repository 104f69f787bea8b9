"""Histories in which a bundle or manifest meets a later edit, run or resend."""

from tests.simulator.test_group_histories import BUNDLES, steps
from tests.simulator.test_rare_histories import assert_passes, rule


def test_half_a_bundle_is_held_once_the_rule_does_not_take_its_files():
    to = [{"path": "far:out1"}, {"path": "near:out2"}]
    rules = {"first": rule("disk/in", "", match="*.*", **BUNDLES) | {"to": to}}
    assert_passes(rules, steps("new_file outage work typo", 1), "is in this bundle, but the rule")


def test_a_resend_does_not_reach_the_command_in_a_new_bundle():
    rules = {"first": rule("disk/in", "far:out1", retries="0", after="after {name}")}
    actions = "new_file work add_bundle resend work"
    assert_passes(rules, steps(actions, 1), "resend 1\n    exit status 1")


def test_a_held_manifest_ends_when_its_files_are_cleared_away():
    to = {"path": "far:out1", "clear": "true", "manifest": "list.mft"}
    rules = {"first": rule("disk/in", to, schedule="manual", retries="0", wait_for="{name}.done")}
    actions = steps("new_file new_file work finish work new_file work", 4)
    assert_passes(rules, actions, "clear has removed the files", features=["late_sidecar"])
