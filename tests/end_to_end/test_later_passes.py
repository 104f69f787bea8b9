"""What a later pass, a new version, a reload or an operator's decision must not undo."""

import gzip
import hashlib
import os
import signal
import time

from tests.servers.site import wait_until


def aged(project, path, content, days):
    project.put(path, content)
    t = time.time() - days * 86400
    os.utime(project.folder / path, (t, t))


def backups(project):
    project.rule(to={"path": "out", "keep_last": 3})
    for days, name in enumerate("cba", 1):
        aged(project, f"in/{name}.bak", name.encode(), days)
    project.once()


def test_keep_last_after_again(project):
    backups(project)
    project.once("--again")
    assert sorted(project.tree("out")) == ["a.bak", "b.bak", "c.bak"]


def test_keep_last_after_resend(project):
    backups(project)
    project.run("resend", "--rule", "job")
    project.once()
    assert sorted(project.tree("out")) == ["a.bak", "b.bak", "c.bak"]


def test_keep_last_after_new_versions(project):
    backups(project)
    for content in (b"c2", b"c33"):
        project.put("in/c.bak", content)
        project.once()
    assert sorted(project.tree("out")) == ["a.bak", "b.bak", "c.bak"]


def failing(project, **keys):
    project.rule(**keys)
    project.put("out", b"a file where the folder should be")
    project.put("in/pay.csv", b"monday")
    project.once(status=1)


def test_accept_does_not_cover_the_version_that_took_over(project):
    failing(project, remove_source=True)
    project.put("in/pay.csv", b"tuesday!")
    project.once(status=1)
    project.run("skip", "--delivered", 1, status=None)
    project.take("out")
    project.once()
    assert b"tuesday!" in [*project.tree("out").values(), *project.tree("in").values()]


def test_accept_does_not_cover_the_unseen_version(project):
    failing(project, archive=True)
    project.put("in/pay.csv", b"tuesday!")
    project.run("skip", "--delivered", 1, status=None)
    project.take("out")
    project.once()
    assert project.tree("out") == {"pay.csv": b"tuesday!"}


def test_new_version_has_its_own_now(project):
    failing(project, steps=[{"rename": "{now:%Y%m%d}.csv"}])
    project.journal("UPDATE transfers SET taken_at = taken_at - 86400")
    project.put("in/pay.csv", b"tuesday!")
    project.take("out")
    project.once()
    assert list(project.tree("out")) == [time.strftime("%Y%m%d.csv")]


def test_accepted_then_chmod_is_not_sent(project):
    failing(project)
    project.run("skip", "--delivered", 1)
    project.take("out")
    os.chmod(project.folder / "in/pay.csv", 0o600)
    project.once()
    assert project.tree("out") == {}


def test_skip_spares_settling_version(project):
    failing(project)
    project.rule(settle="4s")
    service = project.start()
    service.wait_for("failed")
    time.sleep(0.7)
    project.put("in/pay.csv", b"tuesday!")
    wait_until(lambda: project.journal("SELECT 1 FROM transfers WHERE seen <> stamp"), seconds=5)
    service.stop()
    project.run("skip", 1)
    project.take("out")
    project.rule()
    project.once()
    assert project.tree("out") == {"pay.csv": b"tuesday!"}


def test_withdrawn_file_stops_waiting_for_marker(project):
    project.rule(wait_for="{name}.done", order="name")
    project.put("in/a.csv", b"a")
    project.once()
    project.take("in/a.csv")
    project.put("in/b.csv", b"b")
    project.put("in/b.csv.done", b"")
    project.once()
    project.once()
    assert project.tree("out") == {"b.csv": b"b"}


def test_old_marker_does_not_release_new_version(project):
    project.rule(wait_for="{name}.done")
    aged(project, "in/a.csv", b"monday, whole", 1)
    aged(project, "in/a.csv.done", b"", 1)
    project.once()
    project.put("in/a.csv", b"tues")
    project.once()
    assert project.tree("out") == {"a.csv": b"monday, whole"}
    project.put("in/a.csv", b"tuesday, whole")
    project.put("in/a.csv.done", b"")
    project.once()
    assert project.tree("out") == {"a.csv": b"tuesday, whole"}


def two_rules(project, one, other):
    base = {"from": "in", "settle": "0s", "retries": 0, "remove_source": True}
    project.write_rules(
        {"rules": {"one": base | {"to": "out1"} | one, "two": base | {"to": "out2"} | other}}
    )


def test_marker_goes_when_another_rule_removes_source(project):
    two_rules(project, {"match": "*.csv", "wait_for": "{name}.done"}, {"match": "*.csv"})
    project.put("in/a.csv", b"a")
    project.put("in/a.csv.done", b"")
    project.once("one")
    project.once("two")
    assert project.tree("in") == {}


def test_marker_shared_by_two_rules(project):
    two_rules(
        project,
        {"match": "*.csv", "wait_for": "{stem}.done"},
        {"match": "*.pdf", "wait_for": "{stem}.done"},
    )
    for name in ("a.csv", "a.pdf", "a.done"):
        project.put(f"in/{name}", b"x")
    project.once("one")
    project.once("two")
    assert (project.tree("out2"), project.tree("in")) == ({"a.pdf": b"x"}, {})


def test_checksum_list_outlives_first_file(project):
    project.rule(verify_against="MD5SUMS", remove_source=True)
    project.put(
        "in/MD5SUMS",
        "".join(f"{hashlib.md5(n.encode()).hexdigest()}  {n}.csv\n" for n in "ab").encode(),
    )
    project.put("in/a.csv", b"a")
    project.once()
    project.put("in/b.csv", b"b")
    project.once()
    assert sorted(project.tree("out")) == ["a.csv", "b.csv"]


def test_new_version_after_resend_from_archive(project):
    project.rule(archive=True, remove_source=False)
    project.put("in/a.csv", b"old")
    project.once()
    project.run("resend", 1)
    project.put("in/a.csv", b"newer")
    project.once()
    assert project.tree("out") == {"a.csv": b"newer"}


def test_source_goes_once_objecting_rule_is_deleted(project):
    two_rules(project, {"match": "*.csv"}, {"match": "*.csv", "enabled": False})
    project.put("in/a.csv", b"a")
    project.once()
    project.write_rules(
        {"rules": {"one": {"from": "in", "to": "out1", "match": "*.csv", "remove_source": True}}}
    )
    project.once()
    assert project.tree("in") == {}


def test_again_outlasts_failed_scan(project):
    project.rule(retries=6)
    project.put("in/a.csv", b"a")
    project.once()
    project.take("out/a.csv")
    os.rename(project.folder / "in", project.folder / "away")
    run = project.start("once", "--again")
    run.wait_for("retrying")
    os.rename(project.folder / "away", project.folder / "in")
    assert run.process.wait(30) == 0
    assert project.tree("out") == {"a.csv": b"a"}


def test_reload_does_not_lose_end_of_run(project):
    project.rule(
        to={"path": "out", "clear": True},
        schedule="0 3 * * *",
        after="sleep 2",
        remove_source=True,
        report="report.csv",
    )
    project.once()
    project.journal("UPDATE rules SET last_scan = last_scan - 200000")
    project.put("in/monday.csv", b"m")
    service = project.start()
    service.wait_for("delivered")
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("removed")
    time.sleep(1)
    service.stop()
    reported = (project.folder / "report.csv").exists()
    project.put("in/tuesday.csv", b"t")
    project.once()
    assert (reported, sorted(project.tree("out"))) == (True, ["tuesday.csv"])


def on_drive(project, site_of, **keys):
    site = site_of("drive")
    project.rule({"g": site}, source=site.location("g"), **keys)
    site.put("a.csv", b"one")
    return site


def test_drive_renamed_then_edited(project, site_of):
    site = on_drive(project, site_of)
    project.once()
    site.file("a.csv").name = "b.csv"
    site.put("b.csv", b"second")
    project.once()
    assert b"second" in project.tree("out").values()


def test_drive_renamed_while_failing(project, site_of):
    site = on_drive(project, site_of)
    project.put("out/a.csv", b"someone else's")
    project.once(status=1)
    site.file("a.csv").name = "b.csv"
    project.once()
    assert project.tree("out").get("b.csv") == b"one"


def test_drive_moved_to_subfolder_then_edited(project, site_of):
    site = on_drive(project, site_of, recursive=True)
    project.once()
    file = site.file("a.csv")
    file.parent = site.folder("sub") if not isinstance(file.parent, str) else site.folder("sub").id
    site.put("sub/a.csv", b"second")
    assert site.files() == {"sub/a.csv": b"second"}
    project.once()
    assert b"second" in project.tree("out").values()


def test_drive_deleted_and_uploaded_again(project, site_of):
    site = on_drive(project, site_of)
    project.once()
    site.take("a.csv")
    site.put("a.csv", b"second")
    project.once()
    assert project.tree("out") == {"a.csv": b"second"}


def test_second_once_for_failed_file_keeps_the_set(project):
    project.rule(
        to={"path": "out", "clear": True},
        schedule="manual",
        remove_source=True,
        before="sh -c 'test $FILEMOVER_NAME = a.csv -o -e fixed'",
    )
    project.put("in/a.csv", b"a")
    project.put("in/b.csv", b"b")
    project.once(status=1)
    project.put("fixed", b"")
    project.once()
    assert sorted(project.tree("out")) == ["a.csv", "b.csv"]


def test_old_broken_file_does_not_clear(project):
    project.rule(
        to={"path": "out", "clear": True}, schedule="manual", steps=["gunzip"], remove_source=True
    )
    project.put("in/a.csv.gz", gzip.compress(b"a"))
    project.put("in/b.csv.gz", gzip.compress(b"b" * 999)[:-9])
    project.once(status=1)
    assert project.tree("out") == {"a.csv": b"a"}
    project.once(status=1)
    assert project.tree("out") == {"a.csv": b"a"}
