"""Which files a rule takes, and what counts as new."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest

UTC_SETTINGS = {"timezone": "UTC"}


def drop(project, *paths, content=b"x"):
    for path in paths:
        project.put(f"in/{path}", content)


def consume(project, folder="out"):
    taken = project.tree(folder)
    for path in taken:
        project.take(f"{folder}/{path}")
    return taken


def test_the_smallest_rules_file_copies_each_file_once(project):
    project.write_rules("rules: {copy: {from: in, to: out, settle: 0s}}")
    drop(project, "a.csv", content=b"hello")
    log = project.once()
    assert "copy delivered id=1 file=a.csv" in log
    assert "size=5B md5=5d41402abc4b2a76b9719d911017c592 verified=read-back" in log
    assert consume(project) == project.tree("in") == {"a.csv": b"hello"}
    project.once()
    assert project.tree("out") == {}


def test_subfolders_are_taken_only_when_recursive_and_keep_their_layout(project):
    drop(project, "a", "sub/b", "sub/deep/c", ".git/d")
    project.rule()
    project.once()
    assert set(project.tree("out")) == {"a"}
    project.rule(recursive=True)
    project.once()
    assert set(project.tree("out")) == {"a", "sub/b", "sub/deep/c"}


def test_match_and_exclude_ignore_case_and_take_paths_and_regexes(project):
    drop(project, "A.CSV", "b.csv", "old/c.csv", "d.txt", "r7.dat", "rx.dat")
    match = ["*.csv", {"regex": r"^r(?P<number>\d)\.dat$"}]
    project.rule(recursive=True, match=match, exclude=["B.*", "old/*"], to="out/{match.number}")
    project.once()
    assert set(project.tree("out")) == {"A.CSV", "7/r7.dat"}


def test_hidden_unfinished_and_special_files_are_left_unless_spelled_out(project):
    drop(project, "a", ".h", "b.part", "c.TMP", "d.crdownload", "~$e.xlsx")
    os.symlink("a", project.folder / "in/link")
    os.mkfifo(project.folder / "in/pipe")
    project.rule(match="*")
    project.once()
    assert set(project.tree("out")) == {"a"}
    project.rule(match=["*.tmp", ".h"])
    project.once()
    assert set(project.tree("out")) == {"a", "c.TMP", ".h"}


def test_the_catch_all_takes_what_no_other_rule_claims(project):
    project.write_rules("""
        defaults: {from: in, settle: 0s}
        rules:
          csv: {match: "*.csv", to: csv, wait_for: "{name}.done"}
          off: {match: "*.xml", to: xml, enabled: false}
          rest: {to: rest}
    """)
    drop(project, "a.csv", "a.csv.done", "b.xml", "c.txt")
    project.once()
    assert set(project.tree("csv")) == {"a.csv"}
    assert set(project.tree("rest")) == {"c.txt"}
    assert project.tree("xml") == {}


def test_a_source_goes_only_when_all_its_rules_have_finished_and_agree(project):
    project.write_rules("""
        defaults: {from: in, settle: 0s, remove_source: true}
        rules:
          one: {match: "*", to: one}
          two: {match: "*.csv", to: two}
          keeper: {match: "k.*", to: three, remove_source: false}
    """)
    drop(project, "a.csv", "b.txt", "k.txt")
    assert "the rule two has not delivered it yet" in project.once("one")
    assert set(project.tree("in")) == {"a.csv", "k.txt"}
    project.once()
    assert set(project.tree("in")) == {"k.txt"}
    consume(project, "one"), consume(project, "two")
    drop(project, "a.csv")
    project.once()
    assert set(project.tree("one")) == set(project.tree("two")) == {"a.csv"}
    assert set(project.tree("in")) == {"k.txt"}


def test_a_recursive_rule_and_one_on_its_subfolder_share_a_file(project):
    os.symlink("in/sub", project.folder / "alias")
    project.write_rules("""
        defaults: {settle: 0s, remove_source: true, match: "*"}
        rules:
          all: {from: in, recursive: true, to: one}
          sub: {from: alias, to: two}
    """)
    drop(project, "sub/a")
    project.once("all")
    assert set(project.tree("in")) == {"sub/a"}
    project.once("sub")
    assert (project.tree("in"), set(project.tree("two"))) == ({}, {"a"})


def test_filemovers_own_folders_and_files_are_not_taken(project):
    project.rule(
        source=".",
        recursive=True,
        exclude="stderr*",
        archive={"name": "{name}"},
        settings={"log_file": "job.log", "state_dir": "state"},
    )
    drop(project, "a")
    project.once()
    project.once()
    assert set(project.tree("out")) == set(project.tree("archive")) == {"in/a"}


@pytest.mark.parametrize("since", ["2025-01-01", "365d"])
def test_since_leaves_old_files(project, since):
    drop(project, "old", "new")
    os.utime(project.folder / "in/old", (0, datetime(2020, 1, 1).timestamp()))
    project.rule(since=since)
    project.once()
    assert set(project.tree("out")) == {"new"}


def test_files_dated_in_the_future_or_the_past_go_all_the_same(project):
    project.rule(settle="100ms")
    for name, moment in (("ahead", time.time() + 3600), ("behind", 1577836800)):
        drop(project, name)
        os.utime(project.folder / "in" / name, (moment, moment))
        project.once()
        assert set(consume(project)) == {name}


def test_new_content_is_a_new_version_even_with_the_same_size_and_time(project):
    project.rule()
    for content in (b"monday", b"friday"):
        drop(project, "daily.csv", content=content)
        os.utime(project.folder / "in/daily.csv", (1e9, 1e9))
        project.once()
        assert consume(project) == {"daily.csv": content}


def test_a_touch_or_a_short_absence_is_not_a_new_version(project):
    project.rule()
    drop(project, "a")
    project.once()
    consume(project)
    os.utime(project.folder / "in/a", (1e9, 1e9))
    project.once()
    project.take("in/a")
    project.once()
    drop(project, "a")
    project.once()
    assert project.tree("out") == {}
    project.once("--again")
    assert project.tree("out") == {"a": b"x"}


def test_a_file_that_comes_back_after_its_removal_is_new(project):
    project.rule(remove_source=True)
    for _ in range(2):
        drop(project, "a")
        project.once()
        assert (consume(project), project.tree("in")) == ({"a": b"x"}, {})


def test_a_renamed_rule_keeps_its_history_and_a_new_destination_gets_only_new_files(project):
    project.write_rules("rules: {old: {from: in, to: out, settle: 0s}}")
    drop(project, "a")
    project.once()
    consume(project)
    project.write_rules("rules: {new: {from: in, to: [out, more], settle: 0s}}")
    drop(project, "b")
    project.once()
    assert set(project.tree("out")) == set(project.tree("more")) == {"b"}
    project.run("resend", "--rule", "new")
    assert set(project.tree("more")) == {"a", "b"}


def test_two_rules_files_in_one_folder_do_not_take_over_each_others_history(project):
    project.rule()
    project.put("other.yaml", b"rules: {other: {from: in, to: more, settle: 0s}}")
    drop(project, "a")
    project.once()
    project.once("--rules", "other.yaml")
    assert set(project.tree("more")) == {"a"}


def test_a_pending_file_that_the_edited_rule_excludes_does_not_go(project):
    drop(project, "secret.csv")
    project.put("out", b"a file where the folder should be")
    project.rule()
    project.once(status=1)
    project.take("out")
    project.rule(exclude="secret*")
    assert "no longer takes it" in project.once(status=1)
    project.run("skip", 1)
    project.once()
    assert project.tree("out") == {}


def test_dates_in_from_and_match_cover_the_days_since_the_last_scan(project):
    days = [datetime.now(UTC) - timedelta(days=ago) for ago in range(5)]
    project.rule(source="in/{now:%Y%m%d}", match="x_{now:%m%d}*", settings=UTC_SETTINGS)
    project.once()
    project.journal("UPDATE rules SET last_scan = ?", days[3].timestamp())
    drop(project, *(f"{day:%Y%m%d}/x_{day:%m%d}.csv" for day in days))
    project.once()
    assert set(consume(project)) == {f"x_{day:%m%d}.csv" for day in days[:4]}
    project.once("--now", f"{days[4]:%Y-%m-%d}")
    assert set(project.tree("out")) == {f"x_{days[4]:%m%d}.csv"}


def test_names_stay_text(project):
    awkward = ["new\nline", 'q"x', "$(touch pwned)", "%s", "{name}", "-rf", "n" * 255, "\udcff.csv"]
    drop(project, *awkward)
    project.rule(remove_source=True, steps=[{"rename": "{name}"}], report="report.csv")
    log = project.once()
    assert (set(project.tree("out")), project.tree("in")) == (set(awkward), {})
    assert r'file="new\nline"' in log
    assert r'file="\xff.csv"' in log
    assert all(line[:2] == "20" for line in log.splitlines())
    assert "'-rf" in (project.folder / "report.csv").read_text()


def test_a_name_that_grows_too_long_fails_alone(project):
    drop(project, "n" * 255, "short")
    project.rule(steps="gzip", remove_source=True)
    assert "File name too long" in project.once(status=1)
    assert (set(project.tree("out")), set(project.tree("in"))) == ({"short.gz"}, {"n" * 255})


def test_the_default_secrets_file_is_never_taken(project):
    project.put(".secrets.ini", b"[bank]\npassword = x\n")
    project.put(".profile", b"x")
    project.rule(source=".", match=".*")
    project.once()
    assert list(project.tree("out")) == [".profile"]
