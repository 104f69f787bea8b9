"""Rules that are renamed or reloaded at an awkward moment."""

import shutil
import signal

import pytest

from tests.servers.site import wait_until


def write(project, **sources):
    rules = {
        name: {"from": folder, "to": "out", "settle": "0s"} for name, folder in sources.items()
    }
    project.write_rules({"rules": rules})


@pytest.mark.parametrize(
    "renamed",
    [{"pay": "other", "tax": "in"}, {"wages": "in", "pay": "new"}, {"tax": "in"}],
    ids=["swapped", "old name used again", "name of a removed rule"],
)
def test_a_renamed_rule_keeps_its_history_whoever_had_its_name(project, renamed):
    write(project, pay="in", tax="other")
    project.put("in/a", b"1")
    project.put("other/b", b"2")
    (project.folder / "new").mkdir()
    project.once()
    shutil.rmtree(project.folder / "out")
    write(project, **renamed)
    project.once()
    write(project, pay="in", tax="other")
    project.once()
    assert not (project.folder / "out").exists()


def test_a_run_that_a_reload_cuts_in_two_is_still_checked(project):
    project.rule(schedule="0 0 1 1 *", expect={"at_least": 2}, settle="1h")
    project.run("retry", "--rule", "job")
    project.journal("UPDATE rules SET created_at = created_at - 400 * 86400")
    project.put("in/a", b"1")
    service = project.start()
    wait_until(lambda: project.journal("SELECT last_scan FROM rules")[0][0], "the scan")
    project.rule(schedule="0 0 1 1 *", expect={"at_least": 2})
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded")
    project.journal("UPDATE transfers SET due = 0 WHERE due IS NOT NULL")
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("1 of 2 files was delivered in this run", seconds=6)
