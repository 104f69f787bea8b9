"""Written-out histories of rules that share a folder, feed each other, or follow one another.

They need dated folders, `--now` or `--set`, which the random histories do not draw together.
"""

from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from filemover.config.loader import load
from tests.simulator import clients
from tests.simulator.host import Host, prepare_folder
from tests.simulator.kernel import kernel
from tests.simulator.servers import FILEMOVER, File, Server, Unobserved
from tests.simulator.substitutes import substituted

DAY = 86400
TIDY = {"older_than": "3d", "remove_source": True}
OUT = {"to": [{"path": "far:out"}]}
FETCH = {"to": [{"path": "near:mid", "keep_for": "1h"}], "remove_source": True}
DATED = OUT | {"from": "near:in/{now:%Y-%m-%d}"}


class Site(Unobserved):
    """Takes the place of the host's ledger. A consumer takes each file that comes to `far`."""

    def __init__(self, folder):
        kernel.reset(0)
        servers = {name: Server(name, (), self) for name in ("disk", "near", "far")}
        clients.SERVERS.update(servers)
        self.near, self.far = servers["near"], servers["far"]
        self.near.make_folder("in")
        self.host = Host(folder, servers["disk"], self, 2, ())
        self.arrivals, self.log = [], ""

    def appeared(self, server, file, by):
        if by == FILEMOVER and server is self.far:
            self.arrivals.append(file.path)

    def note_command(self, _rule, command, name, _data):
        self.arrivals.append(f"{command} {name}")

    def note_log_line(self, line):
        self.log += f"{line}\n"

    def note_rules(self, _rules):
        pass

    def edit(self, **rules):
        kernel.now += 60
        usual = {"from": "near:in", "settle": "0s", "retries": 0}
        assert not self.host.save_rules({name: usual | it for name, it in rules.items()})

    def put(self, path, age=0):
        self.near.put(path, File(b"pay\n", kernel.now - age, "producer"))

    def run(self, *words, status=0):
        kernel.now += 60
        with redirect_stdout(self.host), redirect_stderr(self.host):
            process = self.host.start(*words)
            kernel.run(self.host.is_busy)
        assert (process.status, kernel.tracebacks) == (status, []), self.log
        for path in list(self.far.files):
            self.far.remove(path, "consumer")


@pytest.fixture
def site(tmp_path):
    prepare_folder(tmp_path)
    # The host's own rulebook has no `--set`.
    with substituted(lambda: site.host), patch("filemover.cli.options.load", load):
        site = Site(tmp_path)
        yield site
        kernel.close()


def day(shift=0):
    return f"{datetime.fromtimestamp(kernel.now + shift * DAY, UTC):%Y-%m-%d}"


def test_now_does_not_make_a_file_old_enough_to_delete(site):
    site.edit(tidy=TIDY)
    site.put("in/new")
    site.put("in/old", age=4 * DAY)
    site.run("once", "--now", day(5))
    assert list(site.near.files) == ["in/new"]


def test_now_does_not_make_a_file_too_old_for_a_rule_that_has_yet_to_run(site):
    site.edit(one=OUT | {"remove_source": True}, two={"to": [{"path": "far:two"}], "since": "1d"})
    site.put("in/a")
    site.run("once", "one", "--now", day(5))
    site.run("once")
    assert site.arrivals == ["out/a", "two/a"]


def test_each_customer_has_the_dates_since_their_own_last_run(site):
    source = "near:in/{var.who}/{now:%Y-%m-%d}"
    site.edit(job=OUT | {"from": source, "vars": {"who": "bob"}})
    runs = ("once", "--set", "who=ann"), ("once",)
    for words in runs:
        site.run(*words)
    for who in ("ann", "bob"):
        site.put(f"in/{who}/{day()}/{who}")
    kernel.now += DAY
    for words in runs:
        site.run(*words)
    assert site.arrivals == ["out/ann", "out/bob"]


@pytest.mark.parametrize("rule", [DATED, OUT | {"since": "0s"}])
def test_a_rule_that_is_split_off_finds_what_came_since_the_last_scan(site, rule):
    site.edit(old=rule | {"match": "*"})
    site.run("once")
    site.put(f"in/{day()}/a.csv" if rule is DATED else "in/a.csv", age=-1)
    kernel.now += 2 * DAY
    site.edit(old=rule | {"match": "*", "exclude": "*.csv"}, new=rule | {"match": "*.csv"})
    site.run("once")
    assert site.arrivals == ["out/a.csv"]


def test_a_rule_for_other_files_starts_at_its_own_first_run(site):
    old, new = (OUT | {"since": "0s", "match": each} for each in ("*.pdf", "*.csv"))
    site.edit(old=old)
    site.run("once")
    site.put("in/a.csv", age=-1)
    site.edit(old=old, new=new)
    site.run("once")
    assert site.arrivals == []


def test_a_file_fails_if_the_rule_that_is_to_take_it_over_will_never_find_it(site):
    site.edit(old=DATED)
    site.put(f"in/{day()}/a.csv")
    site.far.fault = "full"
    site.run("once", status=1)
    kernel.now += DAY
    site.run("once", status=1)
    site.far.fault = None
    site.edit(old=DATED | {"match": "*.pdf"}, new=DATED | {"match": "*.csv"})
    site.run("once", status=1)
    assert "keeps the rule new from taking it over" in site.log
    site.edit(old=DATED)
    site.run("once")
    assert site.arrivals == ["out/a.csv"]


@pytest.mark.parametrize(("place", "status"), [("far:out", 0), ("far:other", 1)])
def test_the_copy_of_a_disabled_rule_does_not_repeat_its_command(site, place, status):
    rule = OUT | {"after": "after {name}"}
    site.edit(old=rule)
    site.put("in/a")
    site.run("once")
    site.edit(old=rule | {"enabled": False}, new=rule | {"to": [{"path": place}]})
    site.run("once", status=status)
    assert site.arrivals == ["out/a", "after a"]


def test_a_rule_that_loses_its_destination_does_not_delete_its_unfinished_file(site):
    site.edit(job=TIDY | OUT)
    site.put("in/a", age=4 * DAY)
    site.far.fault = "full"
    site.run("once", status=1)
    site.far.fault = None
    site.edit(job=TIDY)
    site.run("once", status=1)
    site.edit(job=TIDY | OUT)
    site.run("once")
    assert (site.arrivals, site.near.files) == (["out/a"], {})


def test_retention_spares_a_marker_that_the_next_rule_waits_for(site):
    site.edit(fetch=FETCH, forward=OUT | {"from": "near:mid", "wait_for": "{name}.done"})
    site.put("in/a")
    site.put("in/a.done")
    site.run("once", "fetch")
    kernel.now += DAY
    for name in ("fetch", "forward", "fetch"):
        site.run("once", name)
    assert (site.arrivals, site.near.files) == (["out/a"], {})


def test_a_file_that_comes_back_after_it_was_pruned_is_new_to_the_next_rule(site):
    site.edit(fetch=FETCH, forward=OUT | {"from": "near:mid"})
    for _ in range(2):
        site.put("in/a")
        site.run("once")
        kernel.now += DAY
        site.run("once")
    assert site.arrivals == ["out/a"] * 2


def test_an_old_file_is_not_deleted_while_it_is_being_resent(site):
    site.edit(job=OUT, tidy=TIDY)
    site.put("in/a")
    site.run("once")
    site.far.fault = "full"
    site.run("resend", 1, status=1)
    kernel.now += 4 * DAY
    site.run("once", "tidy")
    site.far.fault = None
    site.run("once", "job")
    site.run("once", "tidy")
    assert (site.arrivals, site.near.files) == (["out/a"] * 2, {})


def test_a_file_does_not_go_to_one_path_again_when_from_and_to_move_up_together(site):
    marker = {"marker": "{name}.done"}
    below = [{"path": "far:out/acme"} | marker, {"path": "disk/acme"}]
    site.edit(job={"from": "near:in/acme", "to": below})
    site.put("in/acme/a")
    clients.SERVERS["disk"].fault = "full"
    site.run("once", status=1)
    clients.SERVERS["disk"].fault = None
    site.edit(job={"recursive": True, "to": [{"path": "far:out"} | marker, {"path": "disk"}]})
    site.run("once")
    assert site.arrivals == ["out/acme/a", "out/acme/a.done"]
