"""Bundles, pairs, manifests, numbers and old files, where they meet edits and each other."""

import stat
import zipfile

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    id_of,
    numbered,
    once,
    put_all,
    put_dated,
    run,
    states,
    unblock,
)
from tests.end_to_end.test_bundles import bundles
from tests.end_to_end.test_bundles import rule as bundle_rule
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_companions import rule as pair_rule

DAY = 86400
LONG_AGO = 1_000_000_000


def contents(project, *folders):
    return [data for folder in folders for data in project.tree(folder).values()]


def mode_of(project, path):
    return stat.S_IMODE((project.folder / path).stat().st_mode)


def test_a_companion_is_not_removed_unsent_after_with_is_taken_out(project):
    pair_rule(project)
    put_all(project, "in", PAIR)
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    pair_rule(project, **{"with": None})
    once(project, status=None)
    once(project, status=None)
    assert PAIR["a.xml"] in contents(project, "in", "out")


def test_a_companion_that_no_destination_takes_stays(project):
    pair_rule(project, to={"path": "out", "match": "*.pdf"})
    put_all(project, "in", PAIR)
    once(project, status=None)
    assert PAIR["a.xml"] in contents(project, "in", "out")


def test_half_a_pair_is_not_published_when_the_other_name_is_taken(project):
    pair_rule(project, to={"path": "out", "if_exists": "leave"})
    project.put("out/a.xml", b"<another/>")
    put_all(project, "in", PAIR)
    once(project, status=None)
    assert project.tree("out") == {"a.xml": b"<another/>"}


def test_check_refuses_to_number_the_files_of_a_pair_apart(project):
    pair_rule(project, to={"path": "out", "if_exists": "rename"})
    assert "could get different numbers" in run(project, "check", status=2)


@pytest.mark.parametrize("copy", ["a.xml", "all.zip"])
def test_a_private_companion_stays_private(project, copy):
    pair_rule(project, schedule="manual", steps=[{"bundle": copy}] if "zip" in copy else None)
    put_all(project, "in", PAIR)
    (project.folder / "in/a.pdf").chmod(0o644)
    (project.folder / "in/a.xml").chmod(0o600)
    once(project)
    assert mode_of(project, f"out/{copy}") == 0o600


def test_a_companion_keeps_its_own_time(project):
    pair_rule(project, to={"path": "out", "preserve_mtime": True})
    put_dated(project, "in/a.pdf", b"scan", LONG_AGO)
    put_dated(project, "in/a.xml", b"<a/>", LONG_AGO + DAY)
    once(project)
    assert (project.folder / "out/a.xml").stat().st_mtime == LONG_AGO + DAY


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        ({"empty": "fail"}, {"a.pdf": b""}),
        ({"verify_against": "{name}.md5"}, {"a.pdf": b"scan", "a.pdf.md5": b"0" * 32}),
    ],
)
def test_the_companion_of_a_bad_file_is_quarantined_with_it(project, keys, files):
    pair_rule(project, quarantine="bad", **keys)
    put_all(project, "in", PAIR | files)
    once(project, status=None)
    once(project, status=None)
    assert states(project) == dict.fromkeys(PAIR, "quarantined")


def test_a_hidden_companion_is_found(project):
    pair_rule(project, **{"with": ".{name}.crc"})
    files = {"a.pdf": b"scan", ".a.pdf.crc": b"sum"}
    put_all(project, "in", files)
    once(project)
    assert project.tree("out") == files


@pytest.mark.parametrize("name", ["{stem}.pdf", "{name}"])
def test_check_refuses_a_file_as_its_own_companion(project, name):
    pair_rule(project, **{"with": name})
    run(project, "check", status=2)


def test_duplicates_learns_the_pairs_of_the_history(project):
    pair_rule(project)
    put_all(project, "in", PAIR)
    once(project)
    consume(project)
    pair_rule(project, duplicates="hold")
    put_all(project, "in", PAIR)
    once(project, status=None)
    assert not project.tree("out")


def test_a_duplicate_at_the_head_of_the_order_does_not_wait_for_a_file_behind_it(project):
    project.rule(order="name", duplicates="skip", remove_source=True)
    project.put("in/b.csv", b"same")
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    put_all(project, "in", {"a.csv": b"same", "c.csv": b"other"})
    for _ in range(3):
        once(project, status=None)
    assert sorted(contents(project, "out")) == [b"other", b"same"]


def test_a_bundle_whose_name_is_taken_goes_once_seq_is_put_in_it(project):
    for name, status in (("a.pdf", 0), ("b.pdf", 1)):
        bundle_rule(project, to={"path": "out", "if_exists": "replace"})
        project.put(f"in/{name}", name.encode())
        log = once(project, status=status)
    assert "{seq} in the bundle's name" in log
    bundle_rule(project, "all{seq}.zip", to={"path": "out", "if_exists": "replace"})
    once(project)
    assert bundles(project)["all1.zip"] == {"b.pdf": b"b.pdf"}


def test_a_manifest_whose_name_is_taken_goes_once_seq_is_put_in_it(project):
    for name, status in (("a.pdf", 0), ("b.pdf", 1)):
        project.rule(to={"path": "out", "manifest": "list.csv"})
        project.put(f"in/{name}", name.encode())
        once(project, status=status)
    project.rule(to={"path": "out", "manifest": "list{seq}.csv"})
    once(project)
    assert b"b.pdf" in project.tree("out")["list1.csv"]


def test_a_file_that_has_waited_can_have_its_bundles_number_in_its_name(project):
    bundle_rule(project, before=[{"rename": "{seq}_{name}"}], wait_for="{name}.done")
    project.put("in/a.pdf", b"first")
    once(project)
    project.put("in/a.pdf.done", b"")
    once(project)
    assert bundles(project) == {"all.zip": {"1_a.pdf": b"first"}}


@pytest.mark.parametrize("content", [b"", b"same"])
def test_a_skipped_file_is_archived_under_a_numbered_name(project, content):
    project.rule(duplicates="skip", empty="skip", archive={"name": "{seq}_{name}"})
    project.put("in/a.csv", b"same")
    once(project)
    project.put("in/b.csv", content)
    once(project)
    assert len(project.tree("in/archive")) == 2


def test_a_bundle_does_not_replace_one_whose_kept_sources_have_gone(project):
    bundle_rule(project, remove_source=False, to={"path": "out", "if_exists": "replace"})
    project.put("in/a.pdf", b"first")
    once(project)
    project.take("in/a.pdf")
    project.put("in/b.pdf", b"second")
    once(project, status=None)
    assert bundles(project) == {"all.zip": {"a.pdf": b"first"}}


def test_a_bundle_does_not_replace_one_that_the_history_has_forgotten(project):
    clock = Clock()
    to = {"path": "out", "if_exists": "replace"}
    bundle_rule(project, to=to, settings={"keep_history": "30d"})
    project.put("in/a.pdf", b"first")
    for _ in range(3):
        once(project, clock=clock)
        clock.advance(40 * DAY)
    project.put("in/b.pdf", b"second")
    once(project, status=None, clock=clock)
    assert bundles(project) == {"all.zip": {"a.pdf": b"first"}}


def test_two_bundles_that_have_waited_do_not_replace_each_other(project):
    bundle_rule(project, to={"path": "out", "if_exists": "replace"})
    block(project, "out")
    for name in ("a.pdf", "b.pdf"):
        project.put(f"in/{name}", name.encode())
        once(project, status=1)
    unblock(project, "out")
    once(project, status=None)
    assert {*project.tree("in"), *bundles(project)["all.zip"]} == {"a.pdf", "b.pdf"}


def test_a_manifest_does_not_replace_a_delivered_file(project):
    to = {"path": "out", "manifest": "index.csv", "if_exists": "replace"}
    project.rule(to=to, remove_source=True)
    project.put("in/index.csv", b"the only copy")
    once(project, status=None)
    assert b"the only copy" in contents(project, "in", "out")


@pytest.mark.parametrize("order", [None, "name"])
def test_keep_last_spares_the_bundles_of_the_same_run(project, order):
    bundle = {"name": "part{seq}.zip", "max_files": 1}
    bundle_rule(project, bundle, order=order, to={"path": "out", "keep_last": 1})
    put_all(project, "in", numbered(3))
    once(project)
    assert len(project.tree("out")) == 3


def test_a_member_without_outputs_does_not_wait_for_ever(project):
    bundle_rule(project, "all{seq}.tar", before=["unzip"])
    zipfile.ZipFile(project.folder / "in/nothing.zip", "w").close()
    once(project, status=None)
    once(project, status=None)
    assert states(project)["nothing.zip"] != "waiting"


def test_files_are_bundled_after_the_clock_is_set_back(project):
    clock = Clock()
    bundle_rule(project, "all{seq}.zip")
    clock.advance(365 * DAY)
    project.put("in/a.pdf", b"first")
    once(project, clock=clock)
    project.put("in/b.pdf", b"second")
    once(project)
    assert len(project.tree("out")) == 2


def test_a_skipped_bundle_of_pairs_can_be_retried(project):
    pair_rule(project, schedule="manual", steps=[{"bundle": "all.zip"}], to=["out", "other"])
    put_all(project, "in", PAIR)
    block(project, "other")
    once(project, status=1)
    run(project, "skip", bundle := id_of(project, "all.zip"))
    unblock(project, "other")
    run(project, "retry", bundle)
    assert bundles(project, "other") == {"all.zip": PAIR}


def test_a_bundles_markers_are_removed(project):
    bundle_rule(project, wait_for="{name}.done")
    put_all(project, "in", {"a.pdf": b"first", "a.pdf.done": b""})
    once(project)
    assert not project.tree("in")


def deleting(**keys):
    rule = {"from": "in", "older_than": "7d", "remove_source": True, "settle": "0s"}
    return rule | keys


def test_another_rules_folder_is_not_removed_as_empty(project):
    tidy = deleting(recursive=True, remove_empty_folders=True)
    send = {"from": "in/bank", "match": "*.csv", "to": "out", "retries": 0}
    project.write_rules({"rules": {"tidy": tidy, "send": send}})
    put_dated(project, "in/bank/notes.txt", b"old", LONG_AGO)
    once(project, "tidy")
    once(project, "send")


def test_an_old_file_that_is_open_for_writing_is_not_deleted(project):
    project.write_rules({"rules": {"tidy": deleting()}})
    put_dated(project, "in/quiet.log", b"old", LONG_AGO)
    with (project.folder / "in/quiet.log").open("ab"):
        once(project)
    assert project.tree("in")


@pytest.mark.parametrize("age", ["30", "6M"])
def test_an_age_that_may_mean_days_or_months_is_refused(project, age):
    project.write_rules({"rules": {"tidy": deleting(older_than=age)}})
    run(project, "check", status=2)


def test_a_file_that_is_still_being_written_takes_no_number(project):
    project.rule(steps=[{"rename": "{seq}.txt"}])
    with (project.folder / "in/slow.txt").open("wb", buffering=0) as slow:
        slow.write(b"sl")
        project.put("in/quick.txt", b"quick")
        once(project)
        slow.write(b"ow")
    once(project)
    assert project.tree("out") == {"1.txt": b"quick", "2.txt": b"slow"}
