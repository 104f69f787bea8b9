"""Takes pictures of the console.

python -m tests.web.screenshots           makes docs/operating/console.png again
python -m tests.web.screenshots FOLDER    takes each screen in light, in dark and on a phone
"""

import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from zoneinfo import ZoneInfo

from filemover.journal.totals import DAY, date_of, day_number
from tests.harness import REPOSITORY
from tests.servers import chromium
from tests.servers.openssh import OpenSsh
from tests.servers.site import wait_until
from tests.web.console import file_named
from tests.web.office import LOOKS, office, screens


def make_up_a_month(project):
    """Write daily totals for the charts, since the service has run for only a moment."""
    chance, today = random.Random(1), day_number(time.time(), ZoneInfo("Europe/London"))
    for rule, name in project.journal(
        "SELECT id, name FROM rules WHERE name <> 'orders' ORDER BY name"
    ):
        for day in range(today - 29, today):
            is_idle = date_of(day).weekday() > 4 and name != "backups"
            if not is_idle and (name != "statements" or date_of(day).weekday() == 0):
                files = chance.randint(1, 9 if name == "invoices" else 3)
                row = DAY, day, rule, files, files * chance.randint(10**6, 10**8)
                columns = "seconds, period, rule, files, size, failures"
                sql = f"INSERT INTO totals ({columns}) VALUES (?, ?, ?, ?, ?, ?)"
                project.journal(sql, *row, int(chance.random() < 0.025))


def deliver_more(project):
    """Give the rules with stuck files a last delivery too."""
    project.put("fixed", b"")
    for path in ("invoices/INV-20420.xml", "debits/DD_1230.xml", "statements/December.pdf"):
        project.put(f"in/{path}", path.encode())
    project.robot.post("/rules/statements/run")
    for name in ("INV-20420.xml", "DD_1230.xml", "December.pdf"):
        file_named(project.robot, name, "delivered")


def start_a_large_file(project):
    with open(project.folder / "large", "wb") as file:
        file.truncate(120 * 10**6)
    (project.folder / "large").rename(project.folder / "in/backups/erp_full.bak")
    wait_until(lambda: project.journal("SELECT 1 FROM progress WHERE done > 10000000"))


def main(folder=None):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="office-")))
        server = stack.enter_context(OpenSsh("-d", str(scratch / "bank")))
        bank = server.site(scratch / "bank", bandwidth="2MB")
        bank.root = ""
        project = stack.enter_context(office(scratch, bank))
        make_up_a_month(project)
        deliver_more(project)
        reason = {"reason": "the bank has lost its copy"}
        project.robot.post(f"/transfers/{project.ids['Bonus_2026.csv']}/resend", json=reason)
        project.robot.post("/rules/statements/pause", json={"reason": "year-end close"})
        start_a_large_file(project)
        page = stack.enter_context(chromium.browser()).new_page(base_url=project.url)
        page.set_viewport_size({"width": 1200, "height": 940})
        page.goto(project.link())
        if not folder:
            return page.screenshot(path=REPOSITORY / "docs/operating/console.png")
        for name, address in (screens(project) | {"login": "/login"}).items():
            if name == "login":
                page.context.clear_cookies()
            page.goto(address, wait_until="networkidle")
            for look, (scheme, width) in LOOKS.items():
                page.emulate_media(color_scheme=scheme)
                page.set_viewport_size({"width": width, "height": 600})
                page.screenshot(path=Path(folder, f"{name}-{look}.png"), full_page=True)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:2])
