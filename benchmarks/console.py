"""The console on a million transfers and 500 rules: each page's time, and what open pages cost.

python -m benchmarks.console [pages] [backlog] [--files N] [--rounds N]
"""

import argparse
import html
import os
import random
import re
import shutil
import statistics
import threading
import time

from benchmarks import large_journal
from benchmarks.bench import Bench, write_small_files
from tests.servers.site import wait_until
from tests.web.console import ConsoleProject

REPEATS = 5
BACKLOG_RULE = (
    "  backlog: {from: many, to: out, schedule: manual, settle: 0s, remove_source: true}\n"
)
PAGES = [
    *("/", "/?by=hour&page=7", "/attention", "/rules/rule0", "/rules/rule7", "/connections"),
    *("/files", "/files?q=0450001", "/files?q=Payroll_0000007.csv", "/files?q=no+such+file"),
    f"/files?q={large_journal.md5_of(7)}",
    *("/files?state=quarantined", "/files?rule=rule7", "/files?since=200d&until=199d"),
    *("/files/450001", "/audit", "/audit?user=nobody", "/audit?rule=rule7&until=100d"),
    "/act/files/resend?id=450001",
]
OPEN_PAGES = ["/"] * 6 + ["/attention", "/rules/backlog", "/rules/rule7", "/connections"]


def milliseconds(client, page):
    """Time a page, and each one to which a search that has found nothing yet goes on."""
    started = time.perf_counter()
    text = client.get(page).raise_for_status().text
    took = 1000 * (time.perf_counter() - started)
    further = re.search(r'href="([^"]*)" data-follow', text)
    return [took, *(milliseconds(client, html.unescape(further[1])) if further else ())]


def time_pages(project, client, _):
    key = project.api("bench", "viewer").get("/status").json()["problems"][-1]["key"]
    print(f"{'page':50} first  median of {REPEATS} more, in ms")
    for page in [*PAGES, f"/act/files/retry?problem={key}"]:
        first, *others = (milliseconds(client, page) for _ in range(1 + REPEATS))
        total = statistics.median(map(sum, others))
        parts = f"  slowest of {len(first)} pages, {total:.0f} in all" * (len(first) > 1)
        print(f"{page:50} {max(first):5.0f} {statistics.median(map(max, others)):7.0f}{parts}")


class OpenPage(threading.Thread):
    """Fetches a page at the pace that the console asks for, as the page's script does."""

    def __init__(self, client, page, is_open):
        super().__init__(daemon=True)
        self._client, self._page, self._is_open = client, page, is_open
        self.fetches, self.pause = 0, 3.0

    def run(self):
        time.sleep(random.Random(self._page + self.name).uniform(0, self.pause))
        while True:
            if self._is_open.is_set():
                answer = self._client.get(self._page, headers={"X-Refresh": "1"})
                self.fetches, self.pause = (
                    self.fetches + 1,
                    float(answer.headers["X-Refresh-After"]),
                )
            time.sleep(self.pause)


def time_backlog(project, client, arguments):
    api, is_open = project.api("starter", "operator"), threading.Event()
    pages = [OpenPage(client, page, is_open) for page in OPEN_PAGES]
    is_open.set()
    for page in pages:
        page.start()
    time.sleep(5)  # By then each page has its steady pace.
    seconds, fetches = {False: [], True: []}, 0
    # The order is symmetrical, so that a machine that drifts favours neither side.
    for with_pages in ([False] * 2 + [True] * 4 + [False] * 2) * arguments.rounds:
        (is_open.set if with_pages else is_open.clear)()
        shutil.rmtree(project.folder / "out", ignore_errors=True)
        write_small_files(project.folder / "many", arguments.files)
        before = sum(each.fetches for each in pages)
        api.post("/rules/backlog/run").raise_for_status()
        wait_until(lambda: (project.folder / "out").exists())
        started = time.perf_counter()
        wait_until(lambda: is_empty(project.folder / "many"), seconds=600)
        seconds[with_pages].append(time.perf_counter() - started)
        fetches += sum(each.fetches for each in pages) - before
    is_open.clear()
    for with_pages, times in seconds.items():
        label = "ten open pages" if with_pages else "no open page"
        print(f"{arguments.files} files, {label}: {' '.join(f'{it:.2f}' for it in times)} s")
    ratio = statistics.median(seconds[True]) / statistics.median(seconds[False])
    pause = statistics.median(each.pause for each in pages)
    print(f"{ratio - 1:+.1%} by the medians: {fetches} refreshes, of each page every {pause:.0f} s")


def is_empty(folder):
    with os.scandir(folder) as entries:
        return next(entries, None) is None


def main():
    parts = {"pages": time_pages, "backlog": time_backlog}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--files", type=int, default=40_000, help="in the backlog")
    parser.add_argument("--rounds", type=int, default=2, help="of eight backlogs each")
    arguments = parser.parse_args()
    # In memory no disk holds the backlog up, so all that the console takes from it shows.
    with Bench() as bench, ConsoleProject(bench.other_disk) as project:
        rules = large_journal.make(project.folder, settings=f"console: '{project.listen}'")
        rules.write_text(rules.read_text() + BACKLOG_RULE)
        project.start()
        client = project.client()
        client.get(project.link())
        for part in arguments.parts:
            parts[part](project, client, arguments)


if __name__ == "__main__":
    main()
