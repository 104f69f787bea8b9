"""Producers, consumers, an operator and `kill -9` act in any order, and a model checks the result.

Every version has content of its own, so an arrival is known by its content under any name.
FILEMOVER_TEST_THOROUGH=1 runs many more and longer histories.
"""

import os
import shutil
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from hashlib import md5
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.harness import Project
from tests.promises import fault_injection
from tests.promises.forked import Forked
from tests.servers.site import wait_until

THOROUGH = "FILEMOVER_TEST_THOROUGH" in os.environ
NAMES = st.sampled_from(["a.csv", "b.csv", "c.csv"])
MOMENTS = st.sampled_from([0, 0.002, 0.005, 0.01, 0.03])


@dataclass
class File:
    content: bytes
    owed_to: set
    """The destinations that must get this content, unless its producer takes it back first."""
    anchor: int
    """An open descriptor, which keeps its inode number from being used again."""


class Mover(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.project = Project(tempfile.mkdtemp(prefix="stateful-"))
        self.source = self.project.folder / "in"
        self.numbers = count()
        self.service = None
        self.rule_name, self.destinations = "job", ["first"]
        self.files = {}
        """The source files, by inode."""
        self.arrivals = Counter()
        self.allowed = Counter()
        """How often each (destination, content) may arrive at most."""
        self.pending = set()

    @initialize(removes=st.booleans(), serves=st.booleans())
    def begin(self, removes, serves):
        self.removes = removes
        self.write_rules()
        if serves:
            self.start_the_service()

    def teardown(self):
        try:
            if self.project.rules_file.exists():
                self.come_to_rest()
        finally:
            if self.service:
                self.service.kill()
            for file in self.files.values():
                os.close(file.anchor)
            shutil.rmtree(self.project.folder)

    # Producers

    def new_line(self):
        return b"line %d\n" % next(self.numbers)

    def offer(self, descriptor, content):
        """Record that the open file is about to hold this content."""
        inode = os.fstat(descriptor).st_ino
        earlier = self.files.get(inode)
        anchor = earlier.anchor if earlier else os.open(f"/proc/self/fd/{descriptor}", os.O_PATH)
        self.files[inode] = File(content, set(self.destinations), anchor)
        self.pending.add(content)
        self.allowed.update((each, content) for each in self.destinations)

    def drop(self, name, content):
        hidden, path = self.source / ".new", self.source / name
        with hidden.open("wb") as file:
            self.offer(file.fileno(), content)
            file.write(content)
        try:
            os.link(hidden, path)
        except FileExistsError:
            with suppress(FileNotFoundError):
                self.files[path.stat().st_ino].owed_to.clear()
            hidden.rename(path)
        else:
            hidden.unlink()

    @rule(name=NAMES, pause=MOMENTS)
    def drop_or_replace(self, name, pause):
        self.drop(name, self.new_line())
        time.sleep(pause)

    @rule(name=NAMES, appends=st.booleans(), pause=MOMENTS)
    def write_in_place(self, name, appends, pause):
        """Write a file in two halves. The content between the two writes must never arrive."""
        with suppress(FileNotFoundError), open(self.source / name, "r+b", buffering=0) as file:
            start = file.read() if appends else b""
            halves = self.new_line(), self.new_line()
            self.offer(file.fileno(), start + b"".join(halves))
            file.truncate(len(start))
            file.write(halves[0])
            time.sleep(pause)
            file.write(halves[1])

    @rule(name=NAMES, long_ago=st.booleans())
    def touch(self, name, long_ago):
        with suppress(FileNotFoundError):
            os.utime(self.source / name, (1e9, 1e9) if long_ago else None)

    @precondition(lambda self: self.files)
    @rule(name=NAMES)
    def drop_the_same_again(self, name):
        """Write the same content again. It is new only if filemover had removed the file."""
        self.come_to_rest()
        path = self.source / name
        if self.removes:
            self.drop(name, [*self.files.values()][-1].content)
        elif path.exists():
            with (self.source / ".new").open("wb") as file:
                file.write(content := path.read_bytes())
                anchor = os.open(file.name, os.O_PATH)
            self.files[os.fstat(anchor).st_ino] = File(content, set(), anchor)
            os.rename(file.name, path)

    # The consumer

    @rule()
    def consume(self):
        for destination in self.destinations:
            for path in (self.project.folder / destination).glob("[!.]*"):
                key = destination, path.read_bytes()
                path.unlink()
                self.arrivals[key] += 1
                assert self.allowed[key], f"{key} is partial or was not due\n{self.logs()}"
                assert self.arrivals[key] <= self.allowed[key], (
                    f"{key} is a duplicate\n{self.logs()}"
                )

    # The operator

    def write_rules(self):
        keys = {
            "from": "in",
            "to": [{"path": each, "if_exists": "rename"} for each in self.destinations],
            "remove_source": self.removes,
            "settle": "0s",
            "schedule": "200ms",
        }
        reloads = self.service.log.count("reloaded") if self.service else 0
        self.project.write_rules({"rules": {self.rule_name: keys}})
        if self.service:
            self.service.wait_for("reloaded", reloads + 1)

    @rule()
    def rename_the_rule(self):
        self.rule_name = f"job{next(self.numbers)}"
        self.write_rules()

    @precondition(lambda self: len(self.destinations) < 3)
    @rule()
    def add_a_destination(self):
        """Add a destination, which may get the pending files but none of the finished files."""
        self.destinations.append(added := f"added{next(self.numbers)}")
        self.allowed.update((added, content) for content in self.pending)
        self.write_rules()

    def resolve_doubts(self):
        """Accept each doubt, since a local copy that is gone must be with the consumer."""
        sql = "SELECT transfer, md5 FROM deliveries WHERE state = 'in_doubt'"
        doubts = self.project.journal(sql)
        taken = {md5(content).hexdigest() for _, content in self.arrivals}
        assert {digest for _, digest in doubts} <= taken, self.logs()
        if doubts:
            self.run("skip", "--delivered", *{number for number, _ in doubts})

    # Processes

    def run(self, *arguments, **fault):
        result = fault_injection.run(self.project.folder, *arguments, **fault)
        self.keep_log(f"$ {arguments}\n{result.log}")
        return result

    def keep_log(self, text):
        with open(self.project.folder / "earlier.log", "a") as log:
            log.write(text)

    def logs(self):
        self.keep_log("")
        earlier = (self.project.folder / "earlier.log").read_text()
        return f"{earlier}$ run\n{self.service.log if self.service else ''}"

    @precondition(lambda self: not self.service)
    @rule()
    def start_the_service(self):
        self.service = Forked(self.project.folder, "run")
        self.service.wait_for("started")

    @precondition(lambda self: self.service)
    @rule(name=NAMES, pause=MOMENTS)
    def kill_the_service_at_work(self, name, pause):
        self.drop_or_replace(name, pause)
        self.service.kill()
        self.keep_log(f"$ run, killed\n{self.service.log}")
        self.service = None

    @rule(name=NAMES, at=st.integers(1, 40))
    def run_once_and_perhaps_die(self, name, at):
        self.drop(name, self.new_line())
        self.run("once", way="death", at=at)

    @rule(names=st.lists(NAMES, min_size=2, max_size=5), pause=MOMENTS)
    def produce_beside_once(self, names, pause):
        once = Forked(self.project.folder, "once")
        for number, name in enumerate(names):
            time.sleep(0.01)
            if number % 2:
                self.write_in_place(name, True, pause)
            else:
                self.drop_or_replace(name, pause)
        assert once.finish() in (0, 1), once.log
        self.keep_log(f"$ once, beside producers\n{once.log}")

    @rule()
    def come_to_rest(self):
        """Run until every owed file has arrived, and nothing is left over."""

        def is_at_rest():
            status = self.run("once").status
            self.consume()
            self.resolve_doubts()
            unfinished = self.project.journal("SELECT id FROM transfers WHERE state <> 'done'")
            return not (status or unfinished or self.missing() or self.left_over())

        try:
            wait_until(is_at_rest, "rest", seconds=20)
        except AssertionError as error:
            raise AssertionError(
                f"{error}\nmissing: {self.missing()}\nleft: {self.left_over()}\n"
                + self.logs()[:20_000]
            ) from None
        self.pending.clear()

    def missing(self):
        files = self.files.values()
        owed = Counter((each, file.content) for file in files for each in file.owed_to)
        return owed - self.arrivals

    def left_over(self):
        sources = os.listdir(self.source) if self.removes else []
        return [*sources, *self.project.folder.glob("*/.filemover-*")]


TestMover = Mover.TestCase
# Processes race, so a failure need not repeat, and shrinking it would be in vain.
TestMover.settings = settings(
    max_examples=60 if THOROUGH else 6,
    stateful_step_count=30 if THOROUGH else 15,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.timeout(3600 if THOROUGH else 240)
