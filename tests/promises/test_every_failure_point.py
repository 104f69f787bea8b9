"""Fail the Nth operation, for every N and in three ways; then recover, and check the promises.

By default every store gets the plainest scenario, in which SMB and Azure get only deaths. Local
disks also get the others, without lost replies. With FILEMOVER_TEST_THOROUGH=1, every store gets
every scenario in every way, with and without a consumer, and bundles and pairs join the scenarios.
"""

import io
import os
import re
import tarfile
from collections import Counter
from itertools import count, product
from typing import NamedTuple

import pytest

from tests.end_to_end.passes import zipped
from tests.harness import Project
from tests.promises import fault_injection
from tests.promises.fault_injection import WAYS

THOROUGH = "FILEMOVER_TEST_THOROUGH" in os.environ
STORES = ("local", "sftp", "s3", "vsftpd", "drive", "samba", "azurite")
A, B = b"the first file", b"the second file"


class Scenario(NamedTuple):
    keys: object
    """The rule's keys, given the function that spells a location."""
    outputs: dict
    """For each source's name, all that must have arrived before it may be removed."""
    sources: dict = {"a": A}
    before: dict = {}
    commands: int = 0


def record(key):
    return ["sh", "-c", f"echo {key} $FILEMOVER_NAME >> commands"]


SCENARIOS = {
    "plain": Scenario(lambda at: {"to": at("out")}, {"a": {"out/a": A}}),
    "batch": Scenario(
        lambda at: {"to": at("out")}, {"a": {"out/a": A}, "b": {"out/b": B}}, {"a": A, "b": B}
    ),
    "destinations": Scenario(
        lambda at: {"to": [at("out/1"), {"path": at("out/2"), "marker": "{name}.ok"}]},
        {"a": {"out/1/a": A, "out/2/a": A, "out/2/a.ok": b""}},
    ),
    "unzip": Scenario(
        lambda at: {"to": at("out"), "steps": "unzip"},
        {"z.zip": {"out/a": A, "out/sub/b": B}},
        {"z.zip": zipped({"a": A, "sub/b": B})},
    ),
    "archive": Scenario(
        lambda at: {
            "to": at("out"),
            "wait_for": "{name}.go",
            "archive": {"path": at("kept"), "name": "{name}"},
        },
        {"a": {"out/a": A, "kept/a": A, "kept/a.go": b""}},
        {"a": A, "a.go": b""},
    ),
    "clear": Scenario(
        lambda at: {"to": {"path": at("out"), "clear": True}, "order": "name"},
        {"a": {"out/a": A}, "b": {"out/b": B}},
        {"a": A, "b": B},
        before={"out/stale": b"stale"},
    ),
    "commands": Scenario(
        lambda at: {"to": at("out"), "before": record("before"), "after": record("after")},
        {"a": {"out/a": A}},
        commands=2,
    ),
    "in place": Scenario(
        lambda at: {"to": {"path": at("out"), "atomic": False}}, {"a": {"out/a": A}}
    ),
}
GROUP_SCENARIOS = {
    "bundle": Scenario(
        lambda at: {"to": at("out"), "steps": [{"bundle": "{seq}.tar"}]},
        {"a": {"out/a": A}, "b": {"out/b": B}},
        {"a": A, "b": B},
    ),
    "pair": Scenario(
        lambda at: {"to": at("out"), "match": "*.pdf", "with": "{stem}.xml"},
        {name: {"out/a.pdf": A, "out/a.xml": B} for name in ("a.pdf", "a.xml")},
        {"a.pdf": A, "a.xml": B},
    ),
}
ALL_SCENARIOS = SCENARIOS | GROUP_SCENARIOS


def is_hidden(path):
    return "/." in path


class Trial:
    """One scenario on one site, watched as its producer and its consumer would."""

    def __init__(self, scenario, site, folder, consumes):
        self.scenario, self.site, self.consumes = scenario, site, consumes
        self.expected = {
            path: it for each in scenario.outputs.values() for path, it in each.items()
        }
        self.taken = Counter()
        self.logs = []
        self.project = Project(folder)
        keys = scenario.keys(lambda path: site.location("far", path))
        self.in_place = "'atomic': False" in str(keys)
        source = site.location("far", "in")
        self.project.rule(
            {"far": site}, source=source, schedule="manual", remove_source=True, **keys
        )
        for path, content in {f"in/{n}": it for n, it in scenario.sources.items()}.items():
            site.put(path, content)
        for path, content in scenario.before.items():
            site.put(path, content)

    def __str__(self):
        return "\n".join(self.logs)

    def run(self, *arguments, **fault):
        result = fault_injection.run(self.project.folder, *arguments, **fault)
        self.logs.append(f"$ {arguments}\n{result.log}")
        self.look()
        return result

    def look(self):
        files = self.files = self.site.files()
        for path, content in files.items():
            if path.startswith("in/") or is_hidden(path) or path in self.scenario.before:
                continue
            assert path in self.expected, f"{path} is a stray copy\n{self}"
            if content != self.expected[path]:
                assert self.in_place, f"{path} is partial\n{self}"
            elif self.consumes and path.startswith("out/"):
                self.site.take(path)
                self.taken[path] += 1
                assert self.taken[path] == 1, f"{path} is duplicated\n{self}"
        for name, outputs in self.scenario.outputs.items():
            if f"in/{name}" not in files:
                assert all(map(self.has_arrived, outputs)), f"{name} is lost\n{self}"
        assert len(set(self.commands())) == len(self.commands()), f"a command is duplicated\n{self}"

    def has_arrived(self, path):
        return self.taken[path] or (path in self.files and self.files[path] == self.expected[path])

    def commands(self):
        return self.project.files().get("commands", b"").decode().splitlines()

    def recover(self, may_doubt):
        for _ in range(3):
            result = self.run("once")
            if result.status == 0:
                break
            for number in set(re.findall(r"in_doubt id=(\d+)", result.log)):
                assert may_doubt, f"the outcome could have been known\n{self}"
                self.decide(number)
        assert result.status == 0, self
        self.expect_the_end()

    def decide(self, number):
        """As an operator would, after asking the other side what it has."""
        doubts = self.project.journal(
            "SELECT path FROM deliveries WHERE transfer = ? AND state = 'in_doubt'", number
        )
        paths = [path.decode().removeprefix(self.site.root + "/") for (path,) in doubts]
        commands = self.project.journal("SELECT command FROM commands WHERE succeeded = 0")
        verdicts = {path: bool(self.has_arrived(path)) for path in paths}
        verdicts |= {key: f"{key} a" in self.commands() for (key,) in commands}
        if len(set(verdicts.values())) > 1:
            for path in filter(verdicts.get, paths):
                self.run("skip", "--delivered", number, "--to", self.site.location("far", path))
        self.run(*(["skip", "--delivered"] if all(verdicts.values()) else ["retry"]), number)

    def expect_the_end(self):
        assert all(map(self.has_arrived, self.expected)), f"something never arrived\n{self}"
        assert self.site.files().keys() <= self.expected.keys(), f"something is left over\n{self}"
        assert self.site.leftovers() == [], self
        assert self.project.tree(".filemover/spool") == {}, self
        assert len(self.commands()) == self.scenario.commands, self


class BundleTrial(Trial):
    """Its consumer unpacks each bundle, since a member that fails goes in a later one."""

    def look(self):
        for path, content in self.site.files().items():
            if path.endswith(".tar") and not is_hidden(path):
                self.site.take(path)
                self.taken[path] += 1
                with tarfile.open(fileobj=io.BytesIO(content)) as bundle:
                    for member in bundle:
                        self.site.put(f"out/{member.name}", bundle.extractfile(member).read())
                super().look()
        super().look()


def cases():
    for store in STORES:
        for name in ALL_SCENARIOS if THOROUGH else SCENARIOS:
            if name == "in place" and store in ("s3", "drive", "azurite"):
                continue
            for consumes, way in product((True,) if name == "bundle" else (False, True), WAYS):
                quick = name == "plain" or (store == "local" and consumes and way != "lost reply")
                quick &= way == "death" or store not in ("samba", "azurite")
                if THOROUGH or (quick and (consumes or store == "local")):
                    yield store, name, consumes, way


@pytest.fixture
def new_trial(site_of, tmp_path_factory):
    def new_trial(store, name, consumes):
        site = site_of(store)
        if site.options:
            site.options = {**site.options, "max_connections": "1"}
        kind = BundleTrial if name == "bundle" else Trial
        return kind(ALL_SCENARIOS[name], site, tmp_path_factory.mktemp("trial"), consumes)

    return new_trial


def may_doubt(store, name, consumes):
    """Without a consumer, only a call that leaves no staged copy behind can be in doubt."""
    return consumes or store == "s3" or name in ("commands", "in place")


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("store", "name", "consumes", "way"), list(cases()))
def test_no_failure_breaks_a_promise(new_trial, store, name, consumes, way):
    for number in count(1):
        trial = new_trial(store, name, consumes)
        if not trial.run("once", way=way, at=number).had_fault:
            trial.expect_the_end()
            break
        trial.recover(may_doubt(store, name, consumes))
    assert number > 15, "the injector no longer sees the operations"


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("store", STORES[:3] if THOROUGH else ["local"])
def test_no_second_death_during_recovery_breaks_a_promise(new_trial, store):
    deaths = 0
    for first in count(8, 1 if THOROUGH else 3):
        for second in count(2, 1 if THOROUGH else 2):
            trial = new_trial(store, "plain", consumes=first % 2)
            if not trial.run("once", way="death", at=first).had_fault:
                assert deaths > 15
                return
            if not trial.run("once", way="death", at=second).had_fault:
                break
            deaths += 1
            trial.recover(may_doubt(store, "plain", first % 2))
