"""`before` and `after`, and what an operator does about a file that is stuck."""

import gzip
import hashlib
import os

import pytest

from tests.servers.site import wait_until


def sh(script):
    return ["sh", "-c", script]


def runs(project):
    return project.files().get("runs", b"").count(b"\n")


def test_commands_get_the_file_and_its_facts(project):
    facts = "printenv | grep ^FILEMOVER_ | sort > $0.env; cp $1 $0.copy; echo said $0"
    project.rule(
        steps="gzip",
        to=["one", "two"],
        before=[*sh(facts), "before", "{path}"],
        after=[*sh(facts), "after", "{path}"],
    )
    project.put("in/a.csv", b"x")
    log = project.once()
    files = project.files()
    packed = files["one/a.csv.gz"]
    assert (files["before.copy"], files["after.copy"], gzip.decompress(packed)) == (
        b"x",
        packed,
        b"x",
    )
    assert b"FILEMOVER_NAME=a.csv\n" in files["before.env"]
    for fact in ("RULE=job", f"SIZE={len(packed)}", f"MD5={hashlib.md5(packed).hexdigest()}"):
        assert f"FILEMOVER_{fact}\n".encode() in files["after.env"]
    assert b"FILEMOVER_DESTINATIONS=" + project.path().encode() in files["after.env"]
    assert 'line="said before"' in log
    assert project.tree(".filemover/spool") == {}


def test_a_failed_before_stops_the_file(project):
    project.rule(before=sh("echo no good; exit 3"), remove_source=True)
    project.put("in/a", b"x")
    assert "exited with status 3: no good" in project.once(status=1)
    assert (project.tree("out"), set(project.tree("in"))) == ({}, {"a"})


def test_after_a_failed_after_only_the_command_is_tried_again(project):
    project.rule(after=sh("echo >> runs; rm -f out/a; test -e fixed"), retries=1, archive=True)
    project.put("in/a", b"x")
    log = project.once(status=1)
    assert (runs(project), log.count("delivered id"), set(project.tree("in"))) == (2, 1, {"a"})
    service = project.start()
    project.put("in/b", b"x")
    service.wait_for("ERROR job failed id=2")
    service.stop()
    assert runs(project) == 4
    project.put("fixed", b"")
    project.run("retry", 1)
    assert (runs(project), "a" in project.tree("in"), "a" in project.tree("out")) == (
        5,
        False,
        False,
    )


@pytest.mark.parametrize(("decision", "total"), [(["retry"], 2), (["skip", "--delivered"], 1)])
def test_a_command_cut_short_is_in_doubt_until_an_operator_decides(project, decision, total):
    script = "echo >> runs; if mkdir first; then kill -9 $PPID; fi"
    project.rule(after=sh(script), archive={"path": "../kept"})
    project.put("in/a", b"x")
    project.once(status=-9)
    for _ in range(2):
        log = project.once(status=1)
        assert "in_doubt id=1" in log
        assert "filemover skip --delivered 1" in log
    assert (runs(project), set(project.tree("in"))) == (1, {"a"})
    project.run(*decision, 1)
    assert (runs(project), project.tree("in"), len(project.tree("kept"))) == (total, {}, 1)


def test_a_command_that_never_ends_is_ended_with_its_children(project):
    command = {"run": sh("sleep 600 & echo $! > child; wait"), "timeout": "1s"}
    project.rule(after=command, retries=3)
    project.put("in/a", b"x")
    assert "in_doubt" in project.once(status=1)
    status = f"/proc/{int(project.files()['child'])}/cmdline"
    wait_until(lambda: not os.path.exists(status) or not open(status).read())  # noqa: SIM115


def test_skip_gives_up_on_one_version_and_retry_takes_it_up_again(project):
    project.rule(remove_source=True)
    project.put("in/a", b"ours")
    project.put("out/a", b"theirs")
    project.once(status=1)
    project.run("skip", 1)
    project.take("out/a")
    os.chmod(project.folder / "in/a", 0o600)
    project.once()
    assert (project.tree("out"), set(project.tree("in"))) == ({}, {"a"})
    project.run("retry", 1)
    assert (project.tree("out"), project.tree("in")) == ({"a": b"ours"}, {})


def test_a_file_accepted_as_delivered_is_still_archived(project):
    project.rule(archive={"name": "{name}"}, after=sh("echo >> runs"))
    project.put("in/a", b"ours")
    project.put("out/a", b"theirs")
    project.once(status=1)
    project.run("skip", "--delivered", 1)
    assert (project.tree("in"), project.tree("out")) == ({"archive/a": b"ours"}, {"a": b"theirs"})
    assert runs(project) == 0


def test_skip_all_counts_what_is_there_now_as_done(project):
    project.rule(remove_source=True, settle="1h")
    project.put("in/old", b"x")
    project.put("in/changes", b"x")
    project.run("skip", "--rule", "job", "--all")
    project.rule(remove_source=True)
    project.put("in/new", b"x")
    project.put("in/changes", b"more")
    project.once()
    assert (set(project.tree("out")), set(project.tree("in"))) == ({"new", "changes"}, {"old"})


@pytest.mark.parametrize("archive", [True, False])
def test_resend_delivers_the_same_name_from_the_archive_or_the_kept_source(project, archive):
    project.rule(steps={"timestamp": "_%H%M%S%f"}, archive=archive, after=sh("echo >> runs"))
    project.put("in/a", b"x")
    project.once()
    delivered, kept = project.tree("out"), project.tree("in")
    assert "already-there" in project.run("resend", 1).stderr
    project.take(f"out/{next(iter(delivered))}")
    assert "would resend 1 a from" in project.run("resend", "--since", "1h", "--dry-run").stdout
    assert project.tree("out") == {}
    project.run("resend", "--rule", "job")
    assert (project.tree("out"), project.tree("in"), runs(project)) == (delivered, kept, 1)


def test_resend_refuses_a_copy_that_is_gone_or_has_changed(project):
    project.rule(archive={"name": "{name}"})
    project.put("in/a", b"x")
    project.once()
    project.take("out/a")
    project.put("in/archive/a", b"y")
    project.run("resend", 1, status=1)
    project.take("in/archive/a")
    assert "neither in the archive nor" in project.run("resend", 1, status=1).stderr
    assert project.tree("out") == {}


def test_an_unknown_id_or_rule_gets_the_nearest(project):
    project.rule()
    project.put("in/a", b"x")
    project.once()
    assert "the nearest is 1 (a)" in project.run("retry", 7, status=2).stderr
    assert "did you mean 'job'" in project.run("skip", "--rule", "jbo", status=2).stderr
    assert "filemover resend 1" in project.run("retry", 1, status=1).stderr
