"""`filemover run`: signals, systemd, reloading, events and schedules."""

import gzip
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.harness import REPOSITORY
from tests.servers import debian
from tests.servers.site import free_port, wait_until

# Signals, descriptors and the way out are those of a process that systemd would start.
pytestmark = pytest.mark.usefixtures("new_interpreters")

WAIT_FOR_GO = ["sh", "-c", "touch waiting; until [ -e go ]; do sleep .05; done; cat"]


def start_until_waiting(project, name):
    """Start the service on a file of this name, and return once WAIT_FOR_GO holds that file."""
    project.put(f"in/{name}", b"x")
    service = project.start()
    wait_until((project.folder / "waiting").exists)
    return service


def test_the_example_rules_move_the_shipped_sample(project):
    rules = (REPOSITORY / "rules.example.yaml").read_text()
    project.rules_file.write_text(rules.replace(":8400", f":{free_port()}"))
    sample = (REPOSITORY / "examples/inbox/Payroll.csv").read_bytes()
    project.put("examples/inbox/Payroll.csv", sample)
    service = project.start()
    service.wait_for(".gz.md5")
    service.stop()
    (name, packed), _ = sorted(project.tree("examples/delivered").items())
    assert re.fullmatch(r"payroll_\d{14}\.csv\.gz", name)
    assert gzip.decompress(packed) == sample


def test_systemd_receives_ready_watchdog_reload_and_stopping(project):
    project.rule()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = f"filemover-test-{os.getpid()}"
        systemd.bind(f"\0{address}")
        systemd.settimeout(30)

        def hear(word):
            while word not in (message := systemd.recv(999).decode()):
                continue
            return message

        variables = {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "1000000"}
        service = project.start(env=os.environ | variables)
        assert "STATUS=" in hear("READY=1")
        hear("WATCHDOG=1"), hear("WATCHDOG=1")
        service.process.send_signal(signal.SIGHUP)
        hear("RELOADING=1"), hear("READY=1")
        service.process.terminate()
        hear("STOPPING=1")
        assert service.process.wait(30) == 0


def test_the_unit_is_hardened():
    analyze, variables = debian.program("systemd-analyze", "systemd")
    root = debian.CACHE / "systemd"
    libraries = debian.library_path(root, *map(str, root.glob("usr/lib/*/systemd")))
    unit = REPOSITORY / "systemd/filemover.service"
    command = [analyze, "security", "--offline=true", "--threshold=30", unit]
    environment = os.environ | (libraries if variables else {})
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "Overall exposure level" in result.stdout, result


def test_sigterm_breaks_off_a_transfer_and_loses_nothing(project):
    project.rule(steps="gzip", remove_source=True)
    with open(project.folder / "in/big", "wb") as file:
        file.truncate(200 * 2**30)
    service = project.start()
    wait_until(lambda: list(project.folder.glob("out/.filemover-*")))
    service.stop()
    assert os.listdir(project.folder / "out") == []
    assert os.listdir(project.folder / "in") == ["big"]
    project.take("in/big")


def test_sigterm_lets_a_command_end_even_if_a_reload_follows(project):
    project.rule(after=WAIT_FOR_GO, remove_source=True)
    service = start_until_waiting(project, "a")
    service.process.terminate()
    time.sleep(0.2)
    service.process.send_signal(signal.SIGHUP)
    time.sleep(0.5)
    project.put("go", b"")
    assert service.process.wait(30) == 0
    project.once()
    assert project.tree("in") == {}


def has_stopped(service):
    return "filemover stopped" in service.log


def test_a_second_sigterm_does_not_wait_for_a_command(project):
    project.rule(after=WAIT_FOR_GO)
    service = start_until_waiting(project, "a")
    try:
        # Two signals count as one if the process has not run in between.
        wait_until(lambda: service.process.terminate() or time.sleep(0.2) or has_stopped(service))
        service.process.wait()
    finally:
        project.put("go", b"")


def test_a_saved_rules_file_takes_effect_without_disturbing_a_transfer(project):
    project.rule(steps={"pipe": {"run": WAIT_FOR_GO, "match": "slow"}})
    service = start_until_waiting(project, "slow")
    project.rule(to="new")
    service.wait_for("reloaded")
    project.put("in/later", b"x")
    service.wait_for("file=later")
    project.put("go", b"")
    service.wait_for("file=slow")
    service.stop()
    assert (set(project.tree("out")), set(project.tree("new"))) == ({"slow"}, {"later"})


def test_a_connection_that_a_reload_replaces_is_closed_after_its_last_file(project, site_of):
    site = site_of("sftp")

    def write_rules(timeout):
        rule = {"from": "in", "to": site.location("far"), "settle": "0s", "before": WAIT_FOR_GO}
        connections = {"far": site.options | {"timeout": timeout}}
        project.write_rules({"connections": connections, "rules": {"job": rule}})

    def open_sockets():
        descriptors = Path(f"/proc/{service.process.pid}/fd").iterdir()
        return sum("socket:" in os.path.realpath(each) for each in descriptors)

    write_rules("20s")
    service = start_until_waiting(project, "a")
    before = open_sockets()
    write_rules("30s")
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded")
    project.put("go", b"")
    service.wait_for("delivered")
    wait_until(lambda: open_sockets() <= before, seconds=5)


@pytest.mark.parametrize("text", ["", "rules:\n  job:\n    from: in\n    too: new\n"])
def test_after_a_bad_or_half_saved_edit_the_old_rules_go_on(project, text):
    project.rule()
    service = project.start()
    project.write_rules(text)
    service.wait_for("the old rules go on")
    project.put("in/a", b"x")
    service.wait_for("delivered")
    assert project.tree("out") == {"a": b"x"}


def test_a_rules_file_that_is_still_open_for_writing_is_not_loaded(project):
    project.rule()
    service = project.start()
    with open(project.rules_file, "wb", buffering=0) as file:
        file.write(b"rules:\n  job:\n    from: in\n    to: out\n    settle: 0s\n")
        time.sleep(3)
        assert "reloaded" not in service.log
        file.write(b"    steps: gzip\n")
    service.wait_for("reloaded")


@pytest.mark.usefixtures("on_sqlite")
def test_an_edit_saved_while_the_service_starts_is_not_missed(project):
    project.rule()
    project.once()
    project.rule(settings={"log_file": "job.log"})
    with closing(sqlite3.connect(project.folder / ".filemover/journal.db")) as journal:
        journal.execute("BEGIN IMMEDIATE")  # This holds the start after the rules are read.
        service = project.start("run")
        wait_until((project.folder / "job.log").exists, "the log file")
        project.rule(to="new")
    service.wait_for("reloaded", seconds=10)
    project.put("in/a", b"x")
    service.wait_for("delivered")
    assert project.tree("new") == {"a": b"x"}


def test_a_slow_file_does_not_hold_the_others_of_its_rule(project):
    project.rule(steps={"pipe": {"run": WAIT_FOR_GO, "match": "slow"}})
    service = start_until_waiting(project, "slow")
    project.put("in/quick", b"x")
    service.wait_for("file=quick")
    project.put("go", b"")


def rename_into(project, path):
    project.put("draft", b"x")
    os.rename(project.folder / "draft", project.folder / path)


def test_all_folders_are_watched_by_the_start_and_by_the_end_of_a_reload(project):
    def write_rules(count):
        for number in range(count):
            (project.folder / f"in/{number}").mkdir(exist_ok=True)
        rules = {f"r{each}": {"from": f"in/{each}", "to": "out"} for each in range(count)}
        project.write_rules({"defaults": {"settle": "1h"}, "rules": rules})

    def watches():
        infos = Path(f"/proc/{service.process.pid}/fdinfo").iterdir()
        count = 0
        for info in infos:
            with suppress(FileNotFoundError):
                count += info.read_text().count("inotify wd:")
        return count

    write_rules(60)
    service = project.start()
    assert watches() == 60
    for times, count in enumerate((100, 5), 1):
        write_rules(count)
        service.process.send_signal(signal.SIGHUP)
        service.wait_for("reloaded", times)
        assert watches() == count
    rename_into(project, "in/4/a")
    service.wait_for("r4 delivered")


def test_idle_rules_give_up_their_threads_and_still_wake(project):
    rules = {f"r{n}": {"from": "in", "to": "out", "schedule": "0 0 1 1 *"} for n in range(40)}
    project.put("last/a", b"")
    project.write_rules({"rules": rules | {"job": {"from": "last", "to": "out"}}})
    service = project.start()
    service.wait_for("job delivered")
    wait_until(lambda: len(os.listdir(f"/proc/{service.process.pid}/task")) < 20)
    rename_into(project, "last/b")
    service.wait_for("job delivered", 2)
    service.stop()


@pytest.mark.parametrize("recursive", [False, True])
def test_a_source_that_is_a_symbolic_link_has_events(project, recursive):
    project.rule(source="link", settle="1h", recursive=recursive)
    (project.folder / "in/sub").mkdir()
    (project.folder / "link").symlink_to("in")
    service = project.start()
    rename_into(project, "in/sub/a" if recursive else "in/a")
    service.wait_for("delivered", seconds=10)


@pytest.mark.parametrize("replace", ["mv in old && mkdir in", "rmdir in && mkdir in"])
def test_events_work_again_after_the_folder_is_replaced(project, replace):
    # Only an event lets a file go before it has settled.
    project.rule(schedule="200ms", settle="1h")
    service = project.start()
    time.sleep(0.5)
    subprocess.run(replace, shell=True, cwd=project.folder, check=True)

    def drop_and_look():
        rename_into(project, f"in/{time.monotonic_ns()}")
        time.sleep(0.2)
        return "delivered" in service.log

    wait_until(drop_and_look)


def test_a_folder_moved_in_is_scanned_at_once(project):
    project.rule(schedule="1h", recursive=True)
    service = project.start()
    project.put("draft/deep/a", b"x")
    os.rename(project.folder / "draft", project.folder / "in/new")
    service.wait_for("file=new/deep/a")


def test_scans_find_what_no_event_announces(project):
    project.rule(schedule="200ms")
    project.put("elsewhere", b"one")
    os.link(project.folder / "elsewhere", project.folder / "in/a")
    service = project.start()
    service.wait_for("delivered")
    project.put("elsewhere", b"two")
    wait_until(lambda: project.tree("out").get("a") == b"two")


def test_a_cron_rule_waits_for_its_slot_and_makes_up_a_missed_one_once(project):
    slot = f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"
    project.write_rules(f"""
        settings: {{timezone: UTC}}
        defaults: {{from: in, settle: 0s, match: "*"}}
        rules:
          nightly: {{to: nightly, schedule: "{slot}"}}
          by_hand: {{to: by_hand, schedule: manual}}
          always: {{to: always}}
    """)

    def deliveries_of_a_start(name):
        project.put(f"in/{name}", b"x")
        service = project.start()
        service.wait_for("always delivered")
        time.sleep(0.5)
        service.stop()
        return set(project.tree("nightly"))

    assert deliveries_of_a_start("a") == set()
    project.journal("UPDATE rules SET created_at = created_at - 3 * 86400")
    project.journal("UPDATE rules SET up_to_date_at = up_to_date_at - 3 * 86400")
    assert deliveries_of_a_start("b") == {"a", "b"}
    assert deliveries_of_a_start("c") == {"a", "b"}
    assert project.tree("by_hand") == {}


def test_a_cron_rule_runs_when_its_minute_comes(project):
    project.rule(schedule="* * * * *")
    project.put("in/a", b"x")
    project.start().wait_for("delivered", seconds=90)


def test_the_service_goes_on_trying_and_alerts_once(project):
    project.rule(retries=1)
    project.put("out", b"in the way")
    project.put("in/a", b"x")
    service = project.start()
    service.wait_for("ERROR job failed")
    project.take("out")
    service.wait_for("delivered")
    assert (service.log.count("retrying"), service.log.count("failed")) == (1, 1)


def test_once_beside_the_service_duplicates_nothing(project):
    project.rule(schedule="100ms", steps={"timestamp": "_%H%M%S%f"}, remove_source=True)
    service = project.start()
    passes = []
    for start in range(0, 3000, 1000):
        passes.append(project.start("once"))
        for number in range(start, start + 1000):
            project.put(f"in/{number}", str(number).encode())
    assert [each.process.wait() for each in passes] == [0, 0, 0]
    wait_until(lambda: not os.listdir(project.folder / "in"), seconds=60)
    service.stop()
    assert sorted(int(each) for each in project.tree("out").values() if each) == list(range(3000))


def test_the_job_log_follows_logrotate_and_can_be_json(project):
    project.rule(settings={"log_file": "logs/job.log", "log_format": "json"})
    service = project.start()
    os.rename(project.folder / "logs/job.log", project.folder / "logs/job.log.1")
    project.put("in/a\n\udcff", b"12345")
    service.wait_for("delivered")
    service.stop()
    events = [json.loads(line) for line in project.files()["logs/job.log"].splitlines()]
    assert [event["event"] for event in events] == ["delivered", "stopped"]
    assert (events[0]["rule"], events[0]["file"], events[0]["size"]) == ("job", "a\n\udcff", 5)


def test_a_reload_closes_the_log_that_it_opens_anew(project):
    project.rule(settings={"log_file": "job.log"})
    service = project.start()
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded")
    opened = [each.resolve() for each in Path(f"/proc/{service.process.pid}/fd").iterdir()]
    assert opened.count(project.folder / "job.log") == 1
