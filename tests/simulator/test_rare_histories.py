"""Histories that once failed, and are too rare for the seeded ones to guard against.

Each names a line of its story, which shows that its steps' seeds still lead to the same events.
"""

from tests.simulator.contents import KEY_FILE
from tests.simulator.history import History, Step
from tests.simulator.simulation import simulation
from tests.simulator.story import format_story


def rule(source, destination, **keys):
    to = destination if isinstance(destination, dict) else {"path": destination}
    return {"from": source, "to": [to], **keys}


def assert_passes(rules, steps, telltale, *, seed=0, near=(), far=(), features=(), sessions=1):
    rules = {name: {"description": name, **keys} for name, keys in rules.items()}
    habits = {"disk": ["local"], "near": list(near), "far": list(far)}
    steps = tuple(Step(*it) for it in steps)
    history = History(seed, frozenset(features), habits, sessions, rules, steps)
    with simulation() as running:
        result = running.run(history)
    story = format_story(history, result)
    assert not result.violations, story
    assert telltale in story, story


def test_the_half_of_a_disabled_rule_takes_over_from_its_killed_worker():
    steps = [("new_file", 370), ("kill", 371), ("split", 372), ("disable", 373)]
    assert_passes({"first": rule("near:in", "far:out1")}, steps, "still at work on it")


def test_a_removal_is_finished_after_another_rule_has_found_the_name_gone():
    rules = {
        "first": rule("near:in", "disk/out1", remove_source="true", match="*"),
        "second": rule("near:in", "near:out3", remove_source="true", match="*.csv"),
    }
    steps = [
        *(("new_file", 4185592099), ("work", 2702539051), ("cut", 4188385269)),
        *(("wait", 2958046275), ("interrupt", 4216440713), ("resolve", 540412577)),
    ]
    assert_passes(rules, steps, "step=remove cause=the session with near was cut", seed=5556)


def test_a_second_resend_takes_up_the_one_that_failed():
    rules = {"first": rule("disk/in", {"path": "near:out2", "if_exists": "rename"})}
    steps = [
        *(("new_file", 2148876428), ("work", 4166391183), ("new_file", 848739502)),
        *(("outage", 3140705031), ("resend", 208018966), ("take_all", 2660756196)),
        ("resend", 1236264633),
    ]
    assert_passes(rules, steps, "retry id=3", seed=7833)


def test_a_file_that_is_resent_under_a_new_name_gets_a_marker_of_that_name():
    link = {"path": "disk/mid", "if_exists": "rename", "marker": "{name}.ok"}
    rules = {
        "first": rule("disk/in", link, archive="true"),
        "next": rule("disk/mid", "disk/out5", archive="true", wait_for="{name}.ok"),
    }
    # The second version is resent when the first one has just had its name and its marker.
    steps = [("new_file", 1), ("work", 2), ("new_version", 3), ("work", 4)]
    steps += [("resend", 1), ("resend", 7)]
    assert_passes(rules, steps, "_1.csv.ok", features=["eager_consumer"])


def test_objects_that_were_refused_before_a_kill_are_not_in_doubt():
    rules = {"first": rule("near:in", "near:out1", wait_for="{name}.done")}
    steps = [("outage", 1838292170), ("kill", 3036604790)]
    habits = ["no_rename", "one_request"]
    assert_passes(rules, steps, "recovering files=4", seed=27081, near=habits, features=["burst"])


def test_a_rule_runs_its_own_command_though_another_rule_has_run_the_same():
    rules = {
        "first": rule("disk/in", "far:out1", before="before {name}", remove_source="true"),
        "second": rule("disk/in", "far:out3", before="before {name}", match="*.csv"),
    }
    steps = [("new_file", 1158708503), ("outage", 312219922), ("kill", 2410472767)]
    assert_passes(rules, [*steps, ("typo", 360252400)], "no longer takes it", seed=27129)


def test_a_file_is_held_while_a_rule_that_no_longer_takes_it_may_remove_it():
    rules = {
        "first": rule("disk/in", "near:out1", remove_source="true", match="*.csv"),
        "second": rule("disk/in", "far:out3", match="*.csv"),
    }
    steps = [
        *(("slow_writer", 1590531551), ("work", 3326296026), ("typo", 1648364865)),
        *(("interrupt", 2177228239), ("finish", 531389870), ("work", 3531207421)),
        ("typo", 2446027595),
    ]
    assert_passes(rules, steps, "second superseded", seed=28395, features=["service"])


def test_a_rule_that_is_renamed_and_respelled_at_once_archives_nothing_again():
    rules = {"first": rule("disk/in", {"path": "near:out2", "marker": "{name}.ok"}, archive="true")}
    steps = [("new_file", 893646692), ("interrupt", 3028311218), ("respell", 1597999857)]
    steps += [("rename_rule", 1556183582)]
    assert_passes(rules, steps, "inherited", seed=24534, features=["burst", "service"])


def test_an_unverified_copy_on_a_local_disk_outlasts_a_power_cut():
    blind = {"path": "disk/out1", "if_exists": "replace", "verify": "none"}
    rules = {"first": rule("near:in", blind, remove_source="true", settle="0s")}
    assert_passes(rules, [("new_file", 1), ("work", 2), ("power_cut", 3)], "The power fails")


def test_a_marker_that_is_data_stays_for_a_file_that_is_held_after_a_typo():
    keys = {"archive": "true", "wait_for": "{stem}.xml", "match": ["*.csv", "*.pdf", "*.xml"]}
    steps = [("stop", 3604485674), ("typo", 1782042882), ("work", 609581795), ("typo", 2323840556)]
    rules, features = {"first": rule("near:in", "far:out1", **keys)}, ("burst", "xml_marker")
    assert_passes(rules, steps, "no longer takes it", seed=108560, features=features)


def test_a_replaced_file_in_doubt_gets_its_checksum_without_its_source():
    to = {"path": "disk/out1", "checksum": "{name}.out.md5", "atomic": "false"}
    steps = [("new_file", 2615555015), ("work", 1978166614), ("new_version", 1631628419)]
    rules = {"first": rule("near:in", to, order="oldest")}
    assert_passes(rules, steps, "accepted id=1", seed=119539, features=("eager_consumer",))


def test_a_power_cut_brings_back_nothing_that_was_pruned():
    keys = {"retries": "0", "recursive": "true", "exclude": "inv_*"}
    keys["archive"] = {"keep_for": "1h", "keep_last": "2"}
    rules = {"first": rule("near:in", {"path": "disk/out1", "keep_last": "1"}, **keys)}
    steps = [
        *(("new_file", 3586090614), ("work", 1300421843), ("cut", 294910030)),
        *(("power_cut", 1637399017), ("power_cut", 461133716)),
    ]
    options = {"seed": 124695, "near": ["no_rename"], "features": ("burst", "recursive", "cut")}
    assert_passes(rules, steps, "pruned id=1", **options)


def test_an_unflushed_copy_is_not_counted_as_delivered_by_skip():
    keys = {"after": "after {name}", "archive": {"path": "archive"}, "wait_for": "{name}.done"}
    steps = [
        *(("new_file", 537717051), ("kill", 2563779350), ("outage", 41)),
        *(("give_up", 2093302077), ("give_up", 4262790749), ("power_cut", 3493810979)),
    ]
    assert_passes({"first": rule("disk/in", "disk/out1", **keys)}, steps, "undone", seed=139208)


def test_a_from_that_is_respelled_and_back_between_two_scans_repeats_nothing():
    rules = {"first": rule("disk/in", "disk/out1", before="before {name}")}
    steps = [
        *(("new_file", 1530686651), ("mishap", 2129530079), ("kill", 1299113964)),
        *(("respell", 737246543), ("resolve", 3386863570), ("respell", 1256863944)),
    ]
    assert_passes(rules, steps, "accepted id=1", seed=144398)


def test_a_version_does_not_rely_on_the_marker_that_the_one_before_is_writing():
    rules = {
        "first": {
            "from": "disk/in",
            "to": [
                {"path": "far:mid", "marker": "{name}.ok"},
                {"path": "disk/out2", "marker": "{name}.ok"},
            ],
            "wait_for": "{name}.done",
        },
        "next": rule("far:mid", "disk/out5", wait_for="{name}.ok"),
    }
    steps = [
        *(("new_file", 2883574818), ("outage", 2780109759), ("new_version", 2072163457)),
        *(("work", 1275339550), ("heal", 2460044744), ("interrupt", 7)),
    ]
    assert_passes(rules, steps, "is being written", seed=171734, sessions=2)


def test_the_half_of_a_rule_does_not_wait_for_a_marker_that_the_rule_has_removed():
    rules = {
        "first": rule(
            "near:in",
            "disk/out1",
            retries="0",
            remove_source="true",
            wait_for="{stem}.xml",
            match=["*.csv", "*.pdf", "*.xml"],
            verify_against="{name}.md5",
        )
    }
    steps = [
        *(("new_file", 3211824270), ("cut", 358830545), ("work", 2427596730)),
        ("split", 162759255),
    ]
    assert_passes(rules, steps, "half8 removed", seed=176664)


def test_a_command_is_inherited_only_by_the_half_with_the_same_destinations():
    rules = {
        "first": rule("disk/in", "near:out1", after="after {name}", enabled="false", match="*"),
        "second": rule(
            "disk/in", "disk/out3", after="after {name}", match=["*.csv", "*.pdf", "*.gz", "*.zip"]
        ),
    }
    steps = [
        *(("interrupt", 74182164), ("split", 659255940), ("split", 3358200485)),
        ("disable", 3915554786),
    ]
    assert_passes(rules, steps, "half9 ran", seed=182765, features=["burst"])


def test_a_marker_that_is_served_once_is_not_read_before_its_file():
    rules = {
        "first": rule(
            "near:in", "far:out1", archive={"path": "far:archive"}, wait_for="{name}.done"
        )
    }
    steps = [
        *(("new_file", 1687024421), ("edit_destinations", 2758477958), ("outage", 2938975296)),
        ("stop", 2367185425),
    ]
    assert_passes(rules, steps, "rescued", seed=207663, near=["read_once"])


def test_a_removal_that_is_finished_late_does_not_end_another_rules_next_version():
    rules = {
        "first": rule(
            "near:in", "near:out1", archive="true", verify_against="{name}.md5", match="*"
        ),
        "second": rule(
            "near:in",
            "disk/out3",
            archive="true",
            match=["*.csv", "*.pdf", "*.gz", "*.zip"],
            verify_against="{name}.md5",
        ),
    }
    steps = [
        *(("new_file", 3875549490), ("new_file", 3641040934), ("work", 3124568916)),
        *(("wait", 1862740174), ("new_version", 2656967256), ("take_all", 415513989)),
        *(("put_back", 594282836), ("kill", 2646260209), ("new_version", 567448886)),
    ]
    assert_passes(rules, steps, "recovering", seed=218513, features=["service"], sessions=4)


def test_an_older_version_does_not_write_its_marker_beside_the_newer_one():
    rules = {
        "first": rule(
            "near:in",
            {"path": "far:mid", "if_exists": "replace", "marker": "{name}.ok"},
            wait_for="{name}.done",
        ),
        "next": rule("far:mid", {"path": "disk/out5", "marker": "{name}.ok"}, wait_for="{name}.ok"),
    }
    steps = [
        *(("new_file", 1335629501), ("new_file", 2281051014), ("outage", 3227365619)),
        *(("outage", 1316277339), ("new_version", 1612126323), ("new_file", 1745089097)),
        *(("outage", 2223325944), ("work", 317748437), ("heal", 176812902)),
        *(("interrupt", 37432611), ("stop", 972158318)),
    ]
    assert_passes(rules, steps, "is being written", seed=220644, near=["read_once"], sessions=4)


def test_two_files_do_not_keep_each_other_from_two_folders_that_are_cleared():
    rules = {
        "first": {
            "from": "disk/in",
            "retries": "0",
            "to": [
                {"path": "far:out1", "verify": "size"},
                {"path": "far:out2", "verify": "size", "clear": "true"},
            ],
            "steps": [{"encrypt": {"key_file": str(KEY_FILE)}}],
            "schedule": "0 3 * * *",
            "archive": "true",
        },
        "second": {
            "from": "disk/in",
            "retries": "0",
            "to": [{"path": "disk/out3", "clear": "true"}, {"path": "far:out4", "clear": "true"}],
            "schedule": "0 3 * * *",
            "archive": "true",
        },
    }
    steps = [
        *(("outage", 1016636433), ("work", 1749008835), ("slow_writer", 973482980)),
        *(("slow_writer", 2993478801), ("outage", 2976790697), ("work", 790317292)),
        *(("slow_writer", 2340523805), ("finish", 1048069750), ("new_file", 184440294)),
        *(("work", 3810764210), ("finish", 2901938648), ("slow_writer", 2227253295)),
    ]
    assert_passes(rules, steps, "cannot be cleared", seed=251936)


def test_skip_all_does_not_count_a_new_version_as_delivered():
    rules = {
        "first": rule("near:in", "disk/out1", archive="true", wait_for="{stem}.xml"),
        "second": rule("near:in", "far:out3", archive="true", match="*.xml"),
    }
    steps = [
        *(("new_file", 1959515197), ("work", 4188885529), ("new_version", 794051801)),
        ("skip_all", 2679556744),
    ]
    assert_passes(rules, steps, "skipped id=3", seed=264859)


def test_a_source_that_skip_has_put_back_outlasts_a_power_cut():
    rules = {"first": rule("disk/in", "far:out1", remove_source="true")}
    steps = [
        *(("new_file", 1449129045), ("new_file", 388455034), ("power_cut", 2941396300)),
        *(("skip_all", 2131600949), ("power_cut", 390578608)),
    ]
    assert_passes(rules, steps, "skipped id=2", seed=298198)


def test_a_file_that_took_a_copys_name_before_its_recovery_is_not_pruned():
    rules = {"first": rule("disk/in", {"path": "far:out1", "keep_for": "1h"})}
    steps = [("new_file", 1), ("kill", 23), ("take_all", 1), ("foreign", 1), ("work", 2)]
    assert_passes(rules, [*steps, ("wait", 0), ("work", 2)], "a file of its own")


def test_a_new_copy_that_is_not_yet_confirmed_is_not_pruned_as_the_old_one():
    to = {"path": "far:out1", "keep_for": "1h"}
    rules = {"first": rule("disk/in", to, remove_source="true", retries="0")}
    steps = [("new_file", 1), ("work", 2), ("take_all", 1), ("wait", 0), ("put_back", 1)]
    assert_passes(rules, [*steps, ("cut", 2), ("work", 2)], "failed id=2")


def test_an_unread_file_that_was_delivered_by_hand_goes_though_a_rename_redates_it():
    keys = {"wait_for": "{name}.done", "remove_source": "true", "retries": "0"}
    steps = [("new_file", 1), ("outage", 0), ("work", 2), ("by_hand", 1)]
    rules = {"first": rule("near:in", "disk/out1", **keys)}
    assert_passes(rules, steps, "accepted id=1", near=["redating_rename"])


def test_a_fragment_does_not_count_as_a_copy_after_an_edit():
    to = {"path": "disk/out1", "atomic": "false"}
    rules = {"first": rule("disk/in", to, remove_source="true", retries="0")}
    steps = [("new_file", 1), ("kill", 261), ("work", 2)]
    assert_passes(rules, [*steps, ("divide_destination", 1), ("resolve", 1)], "delivered id=1")
    assert_passes(rules, [*steps, ("edit_destinations", 5), ("resolve", 1)], "unrouted id=1")


def expiring(path, **keys):
    to = {"path": path, "keep_for": "1h", **keys}
    return {"first": rule("disk/in", to, remove_source="true", retries="0")}


EXPIRED = [("new_file", 1), ("work", 2), ("wait", 0)]


def test_a_copy_that_is_found_again_under_another_spelling_is_not_pruned():
    steps = [*EXPIRED, ("put_back", 1), ("respell_destination", 1), ("work", 2)]
    assert_passes(expiring("disk/out1"), steps, "to=link/out1")
    assert_passes(expiring("near:out1"), steps, "to=alias:out1")


def test_retention_spares_a_copy_that_another_process_finds_or_replaces():
    steps = [*EXPIRED, ("put_back", 1), ("interrupt", 867), ("work", 821)]
    assert_passes(expiring("far:out1"), steps, "delivered id=2", features=["two_workers"])
    steps = [*EXPIRED, ("interrupt", 461), ("put_back", 1), ("interrupt", 228), ("work", 536)]
    rules = expiring("far:out1", verify="size", if_exists="replace")
    assert_passes(rules, steps, "delivered id=2", features=["two_workers"])


def test_a_file_of_unknown_size_that_has_become_young_again_goes_once_it_is_old():
    rules = {"first": rule("near:in", "disk/out1", older_than="3600s", verify_against="{name}.md5")}
    steps = [("slow_writer", 1286834819), ("grow_old", 1), ("work", 4265544667)]
    assert_passes(rules, steps, "it is still changing", seed=677, near=["no_sizes"])


def test_an_account_that_gets_a_second_name_gets_no_second_copy():
    keys = {"to": [{"path": "near:out1"}, {"path": "far:out2"}], "retries": "0"}
    steps = [("new_file", 1), ("outage", 1), ("work", 2), ("take_all", 1)]
    habits = {"near": ["one_address"], "far": ["one_address"]}
    rules = {"first": {"from": "disk/in", **keys}}
    assert_passes(rules, [*steps, ("respell_destination", 1)], "to: alias:out1", **habits)


def test_a_marker_stays_stale_when_two_versions_have_been_skipped():
    rules = {"first": rule("near:in", "disk/out1", wait_for="{name}.done")}
    steps = [("new_file", 5), ("skip_all", 0), ("new_version", 2), ("skip_all", 0)]
    steps += [("slow_writer", 0), ("work", 0)]
    features = ["late_sidecar", "new_version"]
    assert_passes(rules, steps, "still the one that came with", features=features)


def test_a_catch_all_takes_and_removes_what_only_another_accounts_rule_matches():
    rules = {
        "first": rule("near:in", "disk/out1", remove_source="true"),
        "second": rule("far:in", "disk/out3", match="*"),
    }
    habits = {"near": ["one_address"], "far": ["one_address"]}
    assert_passes(rules, [("new_file", 1), ("work", 2)], "first removed id=1", **habits)


def test_a_companion_is_not_skipped_because_its_lead_was_taken_over_first():
    rules = {"first": rule("disk/in", "near:out1", match="*", **{"with": "{stem}.xml"})}
    steps = [
        *(("new_file", 659900375), ("outage", 276495155), ("interrupt", 634945170)),
        *(("split", 147761429), ("wait", 3306183761), ("stop", 2042398228)),
    ]
    assert_passes(rules, steps, "half8 inherited id=3", seed=17744, features=["with"])


def test_a_bundle_of_late_files_does_not_clear():
    keys = {"steps": [{"bundle": "first-{seq}.zip"}], "wait_for": "{name}.done"}
    to = {"path": "disk/out1", "clear": "true"}
    rules = {"first": rule("disk/in", to, schedule="manual", remove_source="true", **keys)}
    steps = [("burst", 0), ("work", 1), ("finish", 2), ("work", 3)]
    assert_passes(rules, steps, "first-2.zip", features=["late_sidecar", "wait_for", "bundle"])
