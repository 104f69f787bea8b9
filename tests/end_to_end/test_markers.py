"""Markers and checksum files, both those that a rule waits for and those that it writes."""

import hashlib
import time
from datetime import UTC, datetime

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    events,
    id_of,
    kill_once,
    once,
    put_all,
    put_dated,
    run,
    service,
    states,
    unblock,
)
from tests.end_to_end.passes import write_rules, zipped
from tests.servers.site import wait_until

INVOICE = {"a.pdf": b"paper", "a.xml": b"<data/>"}
WAITS_FOR_XML = {"wait_for": "{stem}.xml", "remove_source": True}


def listing(files, algorithm="md5"):
    lines = (f"{hashlib.new(algorithm, files[name]).hexdigest()}  {name}\n" for name in files)
    return "".join(lines).encode()


@pytest.mark.parametrize(
    "match",
    [["*.pdf", "*.xml"], ["a*.PDF", "a*.XML"], {"regex": r"\.(pdf|xml)$"}],
    ids=["globs", "other-case", "regex"],
)
def test_a_marker_that_its_own_rule_spells_out_is_delivered(project, match):
    project.rule(match=match, **WAITS_FOR_XML)
    put_all(project, "in", INVOICE)
    once(project)
    assert consume(project) == INVOICE
    once(project)
    assert project.tree("in") == project.tree("out") == {}


def test_a_checksum_file_that_its_own_rule_spells_out_is_delivered(project):
    files = {"a.csv": b"a", "a.md5": listing({"a.csv": b"a"})}
    project.rule(match=["*.csv", "*.md5"], verify_against="{stem}.md5", remove_source=True)
    put_all(project, "in", files)
    once(project)
    assert (project.tree("out"), project.tree("in")) == (files, {})


def write_rules_for_papers_and_data(project, **keys):
    data = {"match": "*.xml", "to": "data", "remove_source": True} | keys
    write_rules(project, {}, papers={"match": "*.pdf", **WAITS_FOR_XML}, data=data)


@pytest.mark.parametrize("order", [("papers", "data"), ("data", "papers")], ids="-".join)
def test_a_marker_that_another_rule_matches_serves_both(project, order):
    write_rules_for_papers_and_data(project)
    put_all(project, "in", INVOICE)
    for rule in order:
        once(project, rule)
    once(project)
    assert project.tree("out") == {"a.pdf": b"paper"}
    assert (project.tree("data"), project.tree("in")) == ({"a.xml": b"<data/>"}, {})


@pytest.mark.parametrize("keys", [{}, {"enabled": False}], ids=["failing", "disabled"])
def test_a_marker_stays_until_the_other_rule_has_delivered_it(project, keys):
    write_rules_for_papers_and_data(project, **keys)
    put_all(project, "in", INVOICE)
    block(project, "data")
    once(project, status=None)
    assert project.tree("in") == {"a.xml": b"<data/>"}
    unblock(project, "data")
    write_rules_for_papers_and_data(project)
    once(project)
    assert (project.tree("data"), project.tree("in")) == ({"a.xml": b"<data/>"}, {})


@pytest.mark.parametrize("match", ["*", "pay_*", None])
def test_a_wide_match_delivers_no_marker_and_its_removal_is_logged(project, match):
    project.rule(match=match, wait_for="{name}.done", remove_source=True)
    put_all(project, "in", {"pay_1.csv": b"1", "pay_1.csv.done": b""})
    log = once(project)
    assert (project.tree("out"), project.tree("in")) == ({"pay_1.csv": b"1"}, {})
    assert any("pay_1.csv.done" in line for line in events(log, "removed"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"marker": "{name}.done"}, {"wait_for": "{name}.done"}),
        ({"marker": "READY"}, {"wait_for": "READY"}),
        ({"marker": "{name}.done", "if_exists": "replace"}, {"wait_for": "{name}.done"}),
    ],
    ids=["named", "fixed", "replace"],
)
def test_each_version_passes_a_chain_that_is_joined_by_a_marker(project, first, second):
    (project.folder / "middle").mkdir()
    write_rules(
        project, {}, first={"to": {"path": "middle", **first}}, second={"from": "middle", **second}
    )
    for version in (b"one", b"the second", b"and the third"):
        project.put("in/a.csv", version)
        once(project)
        assert consume(project) == {"a.csv": version}


def assert_the_next_version_needs_its_own_marker(project):
    project.put("in/b.csv", b"half of vers")
    for _ in range(2):
        once(project, status=None)
    assert "b.csv" not in project.tree("out")
    project.put("in/b.csv", b"half of version 2, and the rest")
    project.put("in/b.csv.done", b"")
    once(project)
    assert project.tree("out")["b.csv"] == b"half of version 2, and the rest"


def put_first_version(project):
    put_dated(project, "in/b.csv", b"version 1", time.time() - 60)
    put_dated(project, "in/b.csv.done", b"", time.time() - 59)


def test_the_marker_of_a_queued_version_does_not_release_the_next(project):
    project.rule(wait_for="{name}.done", order="name")
    put_all(project, "in", {"a.csv": b"a", "a.csv.done": b""})
    put_first_version(project)
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    assert_the_next_version_needs_its_own_marker(project)


def test_the_marker_of_a_version_skipped_unseen_does_not_release_the_next(project):
    project.rule(wait_for="{name}.done")
    put_first_version(project)
    run(project, "skip", "--rule", "job", "--all")
    assert_the_next_version_needs_its_own_marker(project)


@pytest.mark.parametrize("is_skipped", [True, False], ids=["skipped", "failed"])
def test_the_marker_of_a_failed_version_does_not_release_the_next(project, is_skipped):
    project.rule(wait_for="{name}.done")
    put_first_version(project)
    block(project, "out")
    once(project, status=1)
    if is_skipped:
        run(project, "skip", id_of(project, "b.csv"))
    unblock(project, "out")
    assert_the_next_version_needs_its_own_marker(project)


@pytest.mark.parametrize(
    ("name", "listed", "algorithm"),
    [("MD5SUMS", ["a.csv"], "md5"), ("SHA256SUMS", ["ab.csv"], "sha256"), ("sums", "xy", "md5")],
    ids=["one-line", "similar-name", "two-lines"],
)
def test_a_file_waits_until_the_checksum_list_names_it(project, name, listed, algorithm):
    project.rule(verify_against=name, quarantine="bad", remove_source=True)
    others = {each: each.encode() for each in listed}
    put_all(project, "in", {**others, "b.csv": b"b", name: listing(others, algorithm)})
    once(project)
    assert (project.tree("out"), states(project)["b.csv"]) == (others, "waiting")
    project.put(f"in/{name}", listing(others | {"b.csv": b"b"}, algorithm))
    once(project)
    assert project.tree("out") == others | {"b.csv": b"b"}


def test_a_checksum_file_named_for_its_file_may_hold_another_name(project):
    project.rule(verify_against="{name}.md5")
    put_all(project, "in", {"a.csv": b"a", "a.csv.md5": listing({"/tmp/export.tmp": b"a"})})
    once(project)
    assert project.tree("out") == {"a.csv": b"a"}


def test_a_checksum_list_is_archived_once_for_each_version_of_it(project):
    project.rule(verify_against="MD5SUMS", archive="../kept")
    files = {f"{number}.csv": b"row %d" % number for number in range(9)}
    first, second = listing(dict(list(files.items())[:6])), listing(files)
    for names, sums in (("012", first), ("345", None), ("678", second)):
        put_all(project, "in", {f"{each}.csv": files[f"{each}.csv"] for each in names})
        if sums:
            project.put("in/MD5SUMS", sums)
        once(project)
    assert project.tree("out") == files
    assert sorted(project.tree("kept").values()) == sorted([*files.values(), first, second])


def test_a_shared_marker_is_archived_once(project):
    project.rule(wait_for="READY", archive="../kept")
    put_all(project, "in", {"a.csv": b"a", "b.csv": b"b", "c.csv": b"c", "READY": b"3 files"})
    once(project)
    assert sorted(project.tree("kept").values()) == [b"3 files", b"a", b"b", b"c"]


@pytest.mark.parametrize(
    ("key", "content"),
    [("wait_for", b""), ("verify_against", listing({"a.csv": b"a"}))],
    ids=["marker", "checksum"],
)
def test_a_file_that_a_cron_run_found_goes_when_its_marker_comes(project, key, content):
    far_hour = (datetime.now(UTC).hour + 12) % 24
    keys = {"schedule": f"0 {far_hour} * * *", key: "{name}.ok"}
    project.rule(settings={"timezone": "UTC"}, **keys)
    once(project)
    project.put("in/a.csv", b"a")
    project.journal("UPDATE rules SET last_scan = last_scan - 86400")
    with service(project) as running:
        running.wait_for("a.csv.ok")
        put_all(project, "in", {"late.csv": b"a", "late.csv.ok": content, "a.csv.ok": content})
        wait_until(lambda: events(running.log, "delivered"), "the delivery", 15)
    assert project.tree("out") == {"a.csv": b"a"}


@pytest.mark.parametrize(
    ("key", "name", "members"),
    [
        ("marker", "{name}.done", {"a": b"first", "a.done": b"second"}),
        ("marker", "READY", {"READY": b"first", "b": b"second"}),
        ("checksum", "{name}.md5", {"a.md5": b"first", "a": b"second"}),
    ],
    ids=["marker", "fixed-marker", "checksum"],
)
def test_a_marker_or_checksum_never_replaces_a_member(project, key, name, members):
    to = {"path": "out", "if_exists": "replace", key: name}
    project.rule(steps="unzip", to=to, remove_source=True)
    project.put("in/a.zip", zipped(members))
    for _ in range(2):
        log = once(project, status=None)
        out = project.tree("out")
        assert all(out.get(path, content) == content for path, content in members.items()), log
    assert members.items() <= out.items() or states(project) == {"a.zip": "failed"}


@pytest.mark.parametrize("passes", [1, 2], ids=["together", "later"])
def test_a_marker_never_replaces_the_output_of_another_file(project, passes):
    to = {"path": "out", "if_exists": "replace", "marker": "{name}.done"}
    project.rule(to=to, remove_source=True)
    project.put("in/a.done", b"data")
    if passes == 2:
        once(project)
    project.put("in/a", b"a")
    once(project, status=None)
    assert project.tree("out")["a.done"] == b"data"


def test_the_suffix_of_a_checksum_file_picks_its_hash(project):
    hashes = {".md5": "md5", ".sha1": "sha1", ".sha256": "sha256", ".sha512": "sha512"}
    hashes |= {".SHA256": "sha256", ".sum": "md5"}
    project.rule(to=[{"path": f"out{end}", "checksum": "{name}" + end} for end in hashes])
    project.put("in/a.csv", b"a")
    once(project)
    written = {end: project.tree(f"out{end}")[f"a.csv{end}"] for end in hashes}
    assert written == {end: listing({"a.csv": b"a"}, kind) for end, kind in hashes.items()}


def test_a_sha256_file_that_is_written_on_a_retry_is_for_the_delivered_bytes(project):
    run(project, "keygen", "a.key")
    steps = [{"encrypt": {"key_file": "a.key"}}]
    project.rule(steps=steps, to={"path": "out", "checksum": "{name}.sha256"})
    project.put("in/a", b"a")
    project.put("out/a.enc.sha256/in the way", b"")
    once(project, status=1)
    (project.folder / "out/a.enc.sha256").rename(project.folder / "aside")
    delivered = consume(project)
    assert list(delivered) == ["a.enc"]
    once(project)
    assert project.tree("out") == {"a.enc.sha256": listing(delivered, "sha256")}


def test_an_old_marker_does_not_release_a_version_that_follows_an_accepted_one(project):
    project.rule(wait_for="{name}.done")
    put_first_version(project)
    kill_once(project, "after", "publish")
    consume(project)
    once(project, status=1)
    run(project, "skip", "--delivered", "--rule", "job")
    assert_the_next_version_needs_its_own_marker(project)


def test_a_queued_version_that_comes_with_a_new_marker_goes(project):
    project.rule(wait_for="{name}.done", order="name")
    put_all(project, "in", {"a.csv": b"a", "a.csv.done": b""})
    put_first_version(project)
    block(project, "out")
    once(project, status=1)
    put_all(project, "in", {"b.csv": b"the second version", "b.csv.done": b""})
    once(project, status=1)
    unblock(project, "out")
    once(project)
    assert project.tree("out") == {"a.csv": b"a", "b.csv": b"the second version"}


def test_a_marker_that_is_data_and_comes_first_stays_for_its_file(project):
    write_rules_for_papers_and_data(project)
    for name in ("a.xml", "a.pdf"):
        project.put(f"in/{name}", INVOICE[name])
        once(project)
    assert project.tree("data") == {"a.xml": b"<data/>"}
    assert project.tree("out") == {"a.pdf": b"paper"} or states(project)["a.pdf"] == "waiting"


def test_a_checksum_file_never_replaces_an_output_of_another_rule(project):
    to = {"path": "out", "if_exists": "replace", "checksum": "{stem}.md5"}
    write_rules(project, {}, sums={"match": "*.md5"}, job={"match": "*.csv", "to": to})
    project.put("in/a.md5", b"data")
    once(project)
    project.put("in/a.csv", b"a")
    once(project, status=None)
    assert project.tree("out")["a.md5"] == b"data"
