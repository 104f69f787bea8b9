"""What an edit does to a rule that does not scan at an interval."""

import signal
import time

from tests.servers.site import wait_until
from tests.service.test_interrupted_runs import GATE, reload


def test_an_edited_schedule_makes_up_no_slot_from_before_the_edit(project):
    now = time.gmtime()
    far_off = f"0 0 1 {(now.tm_mon + 5) % 12 + 1} *"
    daily = f"0 {(now.tm_hour + 12) % 24} * * *"

    def write(**schedules):
        rules = {name: {"to": name, "schedule": it} for name, it in schedules.items()}
        defaults = {"from": "in", "settle": "0s"}
        project.write_rules({"settings": {"timezone": "UTC"}, "defaults": defaults, "rules": rules})

    write(reloaded=far_off, manual="manual", restarted=far_off, missed=daily)
    project.run("pause", "missed")
    project.journal("UPDATE rules SET created_at = created_at - 3 * 86400")
    project.put("in/pay", b"pay")
    service = project.start()
    write(reloaded=daily, manual=daily, restarted=far_off, missed=daily)
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded rules=")
    service.stop()
    write(reloaded=daily, manual=daily, restarted=daily, missed=daily)
    service = project.start()
    project.run("resume", "missed")
    service.wait_for("missed delivered")
    service.stop()
    assert project.journal("SELECT name FROM rules WHERE last_scan IS NOT NULL") == [("missed",)]


def test_a_manual_run_goes_on_under_the_new_rules(project):
    keys = {"schedule": "manual", "steps": GATE, "order": "name", "report": "report.csv"}
    project.rule(to="wrong", expect={"at_least": 2}, **keys)
    project.put("in/a", b"1")
    project.put("in/b", b"2")
    service = project.start()
    project.journal("INSERT INTO run_requests (rule) SELECT id FROM rules")
    wait_until((project.folder / "begun").exists, "the command")
    project.rule(to="right", expect={"at_least": 2}, **keys)
    reload(service)
    project.put("go", b"")
    service.wait_for(" reported ")
    service.stop()
    assert (project.tree("wrong"), project.tree("right")) == ({"a": b"1"}, {"b": b"2"})
    assert (project.folder / "report.csv").read_text().count(",delivered,") == 2
    assert "step=expect" not in service.log
