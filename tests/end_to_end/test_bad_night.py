"""A partner is down, a file is corrupt, a deadline is missed and the rules get a bad edit.

The operator recovers with nothing but what the notices and `status` say.
"""

import gzip
import re
import shlex
import time

from tests.servers.mail import MailServer
from tests.servers.openssh import OpenSsh
from tests.servers.site import wait_until


def test_a_bad_night(project):
    with OpenSsh() as bank, MailServer(project.folder / "mail") as mail:
        inbound = bank.site(project.folder / "bank")
        (project.folder / "timesheets").mkdir()
        rules = {
            "settings": {"email": mail.settings, "timezone": "UTC"},
            "connections": {"bank": inbound.options},
            "defaults": {"notify": {"failure": "ops@example.com"}, "settle": "0s", "retries": 1},
            "rules": {
                "payroll": {
                    "from": "in",
                    "steps": "gunzip",
                    "to": inbound.location("bank"),
                    "archive": "../kept",
                },
                "hours": {"from": "timesheets", "to": "out", "expect": {"within": "8s"}},
            },
        }
        project.write_rules(rules)

        def notice(*words):
            def find():
                texts = (each["Subject"] + each.get_content() for each in mail.messages)
                return next((text for text in texts if all(word in text for word in words)), None)

            return wait_until(find, f"a notice with {words}", 120)

        def run_advised_command(text, verb, file):
            """Run the first such command that the text gives after the file's name."""
            command = re.search(rf"filemover ({verb} \d+)", text[text.rindex(file) :]).group(1)
            project.run(*shlex.split(command))

        bank.stop()
        project.put("in/june.csv.gz", gzip.compress(b"june"))
        project.put("in/july.csv.gz", gzip.compress(b"july")[:-6])
        service = project.start()
        assert "refused" in notice("payroll", "june.csv.gz").lower()
        notice("hours", "expected files are missing")

        project.rules_file.write_text(project.rules_file.read_text().replace("steps:", "stpes:"))
        line, right = re.search(
            r"rules.yaml:(\d+).*did you mean '(\w+)'", notice("refused", "stpes")
        ).groups()
        status = project.run("status", status=2)
        assert "june.csv.gz" in status.stdout

        lines = project.rules_file.read_text().splitlines()
        lines[int(line) - 1] = re.sub(r"\w+", right, lines[int(line) - 1], count=1)
        project.rules_file.write_text("\n".join(lines))
        service.wait_for("reloaded")

        bank.start()
        project.run("retry", "--rule", "payroll", status=None)
        wait_until(lambda: inbound.files() == {"june.csv": b"june"}, seconds=60)
        wait_until(lambda: "failed at gunzip" in project.run("status", status=1).stdout, seconds=60)
        run_advised_command(notice("july.csv.gz", "gunzip"), "skip", "july.csv.gz")
        project.put("in/july.csv.gz", gzip.compress(b"july"))

        def is_well():
            project.put(f"timesheets/{time.monotonic_ns()}", b"x")
            return project.run("status", status=None).returncode == 0

        wait_until(is_well, "a clean status", 120)
        notice("the expected files have come")
        service.stop()
        assert inbound.files() == {"june.csv": b"june", "july.csv": b"july"}
        assert (project.tree("in"), len(project.tree("kept"))) == ({}, 2)
