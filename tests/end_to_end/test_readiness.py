"""When a file is ready, and what happens when it changes on its way."""

import hashlib
import os
import subprocess
import time

import pytest

from tests.servers.site import wait_until


def test_once_waits_for_a_fresh_file_to_settle(project):
    project.rule(settle="1s")
    project.put("in/a", b"x")
    project.once()
    source, copy = (os.stat(project.folder / path) for path in ("in/a", "out/a"))
    assert copy.st_mtime - source.st_ctime > 0.98


def test_a_file_that_is_appended_to_goes_once_and_whole(project):
    project.rule(settle="2s", remove_source=True)
    service = project.start()
    for _ in range(15):
        with open(project.folder / "in/log", "ab") as file:
            file.write(b"line\n")
        time.sleep(0.2)
    service.wait_for("removed")
    assert project.tree("out") == {"log": b"line\n" * 15}
    assert service.log.count("delivered") == 1


def test_a_writer_that_stalls_for_longer_than_settle_is_waited_for(project):
    project.rule(settle="100ms", remove_source=True)
    service = project.start()
    with open(project.folder / "in/a", "wb", buffering=0) as file:
        file.write(b"half")
        service.wait_for("still open for writing")
        assert project.tree("out") == {}
        file.write(b" and half")
    service.wait_for("removed")
    assert project.tree("out") == {"a": b"half and half"}


def test_once_leaves_a_file_that_stays_open(project):
    project.rule(remove_source=True)
    with open(project.folder / "in/a", "wb"):
        assert "waiting=1" in project.once()
    assert set(project.tree("in")) == {"a"}
    project.once()
    assert project.tree("out") == {"a": b""}


@pytest.mark.parametrize("draft", ["elsewhere", "in/a.part"])
def test_a_file_renamed_into_place_does_not_wait(project, draft):
    project.rule(settle="1h", schedule="1h")
    service = project.start()
    wait_until(lambda: project.journal("SELECT last_scan FROM rules") != [(None,)])
    project.put(draft, b"x")
    project.put("in/written", b"x")
    os.rename(project.folder / draft, project.folder / "in/a")
    service.wait_for("delivered")
    assert project.tree("out") == {"a": b"x"}


@pytest.mark.parametrize(
    "change", ["printf ' more' >> in/a", "printf 'old more' > new && mv new in/a"]
)
@pytest.mark.parametrize("key", ["before", "after"])
def test_a_version_written_during_a_command_survives_and_goes(project, change, key):
    script = f"if [ ! -e changed ]; then touch changed; {change}; fi"
    destination = {"path": "out", "if_exists": "rename"}
    project.rule(remove_source=True, to=destination, **{key: ["sh", "-c", script]})
    project.put("in/a", b"old")
    project.once()
    expected = [b"old", b"old more"] if key == "after" else [b"old more"]
    assert (sorted(project.tree("out").values()), project.tree("in")) == (expected, {})


def test_a_source_that_a_writer_has_opened_since_its_delivery_is_not_removed(project):
    project.rule(remove_source=True, after=["sh", "-c", "until [ -e go ]; do sleep .05; done"])
    project.put("in/a", b"old")
    once = project.start("once")
    once.wait_for("delivered")
    with open(project.folder / "in/a", "ab") as file:
        project.put("go", b"")
        once.process.wait()
        file.write(b" more")
    assert project.tree("in") == {"a": b"old more"}


def test_a_touch_during_a_command_delays_nothing_and_duplicates_nothing(project):
    project.rule(remove_source=True, after=["sh", "-c", "echo ran >> runs; touch in/a"])
    project.put("in/a", b"x")
    project.once()
    assert (project.tree("in"), project.files()["runs"]) == ({}, b"ran\n")


def test_a_marker_is_waited_for_and_shares_the_fate_of_its_file(project):
    project.rule(wait_for="{name}.done", archive={"name": "{name}"})
    project.put("in/a.csv", b"x")
    assert "a.csv.done is not there yet" in project.once()
    assert project.tree("out") == {}
    project.put("in/a.csv.done", b"")
    project.once()
    assert project.tree("out") == {"a.csv": b"x"}
    assert set(project.tree("in")) == {"archive/a.csv", "archive/a.csv.done"}


def test_the_service_goes_on_as_soon_as_the_marker_comes(project):
    project.rule(wait_for="{name}.done", schedule="1h")
    service = project.start()
    project.put("in/a", b"x")
    service.wait_for("not there yet")
    project.put("in/a.done", b"")
    service.wait_for("delivered")


@pytest.mark.parametrize("marker", ["{stem}.ok", "batch.ok"])
def test_a_shared_marker_stays_until_its_last_file_has_gone(project, marker):
    project.rule(wait_for=marker, remove_source=True)
    for path in ("in/batch.csv", "in/batch.pdf", "in/batch.ok", "out/batch.pdf"):
        project.put(path, path.encode())
    project.once(status=1)
    assert set(project.tree("in")) == {"batch.pdf", "batch.ok"}
    project.take("out/batch.pdf")
    project.once()
    assert project.tree("in") == {}


MD5, SHA256 = hashlib.md5(b"whole").hexdigest(), hashlib.sha256(b"whole").hexdigest()


@pytest.mark.parametrize(
    "text",
    [
        MD5.encode(),
        f"{SHA256.upper()} *a b.csv\r\n".encode(),
        f"{'0' * 32}  other a b.csv\n{MD5}  ./a b.csv\n{'1' * 32}  b.csv\n".encode(),
        f"MD5 (a b.csv) = {MD5}\n".encode(),
        f"MD5 hash of a b.csv:\r\n{MD5}\r\nCertUtil: done.\r\n".encode("utf-16"),
    ],
    ids=["bare", "sha256sum", "several", "bsd", "certutil"],
)
def test_a_checksum_file_is_read_as_tools_write_it(project, text):
    project.rule(verify_against="{name}.sum", remove_source=True)
    project.put("in/a b.csv", b"whole")
    project.put("in/a b.csv.sum", text)
    project.once()
    assert (project.tree("out"), project.tree("in")) == ({"a b.csv": b"whole"}, {})


def test_a_file_that_does_not_match_its_checksum_is_held_until_it_does(project):
    project.rule(verify_against="{name}.md5")
    project.put("in/a", b"who")
    project.put("in/a.md5", MD5.encode())
    assert f"but a.md5 says {MD5}" in project.once(status=1)
    assert project.tree("out") == {}
    project.put("in/a", b"whole")
    project.once()
    assert project.tree("out") == {"a": b"whole"}


@pytest.mark.parametrize(("order", "expected"), [("name", "abc"), ("oldest", "cab")])
def test_order_sends_one_at_a_time_and_a_stuck_file_holds_the_rest(project, order, expected):
    project.rule(order=order, after=["sh", "-c", 'printf "$FILEMOVER_NAME" >> sequence'])
    for age, name in enumerate("bac"):
        project.put(f"in/{name}", b"x")
        os.utime(project.folder / "in" / name, (0, 1e9 - age))
    project.put(f"out/{expected[1]}", b"in the way")
    project.once(status=1)
    assert project.files()["sequence"] == expected[0].encode()
    project.take(f"out/{expected[1]}")
    project.once()
    assert project.files()["sequence"] == expected.encode()


@pytest.mark.parametrize(
    ("policy", "status", "delivered", "left"),
    [("deliver", 0, {"a"}, set()), ("skip", 0, set(), set()), ("fail", 1, set(), {"a"})],
)
def test_empty_files(project, policy, status, delivered, left):
    project.rule(empty=policy, archive={"path": "../kept"})
    project.put("in/a", b"")
    project.once(status=status)
    assert (set(project.tree("out")), set(project.tree("in"))) == (delivered, left)
    assert len(project.tree("kept")) == 1 - len(left)


def test_a_file_that_comes_back_resumes_where_it_was(project):
    project.rule(to=["one", "two"])
    project.put("in/a", b"x")
    project.put("two", b"in the way")
    project.once(status=1)
    project.take("one/a")
    subprocess.run(["mv", "in/a", "away"], cwd=project.folder, check=True)
    project.take("two")
    assert "vanished" in project.once(status=1)
    subprocess.run(["mv", "away", "in/a"], cwd=project.folder, check=True)
    project.once()
    assert (project.tree("one"), project.tree("two")) == ({}, {"a": b"x"})


def test_a_marker_wakes_only_its_own_file(project):
    project.rule(wait_for="{name}.done", schedule="1h")
    for number in range(200):
        project.put(f"in/{number}.csv", b"x")
    service = project.start()
    service.wait_for("is not there yet", times=200)
    project.put("in/0.csv.done", b"")
    service.wait_for(" delivered ")
    assert project.journal("SELECT COUNT(*) FROM transfers WHERE attempts > 1") == [(1,)]
