"""Cut the power, in a model, before each system call of a real run."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.harness import FILEMOVER
from tests.promises.disk import Disk, read_calls, strace
from tests.servers import debian
from tests.servers.openssh import OpenSsh

pytestmark = pytest.mark.usefixtures("on_sqlite")

INTENTS = "SELECT path, token, state FROM deliveries WHERE state IN ('publishing', 'delivered')"
FINISHED = "SELECT source FROM transfers WHERE outcome = 'delivered'"
FREED = "SELECT source FROM transfers WHERE source_state = 'removed'"
STARTED = "SELECT command FROM commands"


def paths(rows):
    return {Path(os.fsdecode(row[0])) for row in rows}


class Audit:
    """Checks a traced run. `copies` has the files that must be on disk before each source goes."""

    def __init__(self, project, copies):
        self.project, self.copies = project, copies
        self.disk = Disk(project.folder / ".filemover/journal.db", project.folder.rglob("*"))
        self.seen = Counter()
        self.published = set()

    def run(self):
        trace = self.project.folder / "trace"
        command = [*strace(trace), FILEMOVER, "once"]
        result = subprocess.run(command, cwd=self.project.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        journal_has_changed = False
        for call in read_calls(trace):
            if self.disk.is_journal_write(call):
                journal_has_changed = True
            elif journal_has_changed:
                self.check_the_journals_claims()
                journal_has_changed = False
            self.check(call)
            self.disk.apply(call)
            self.seen[call.name] += 1
        assert paths(self.disk.journal_is_sure_to_say(FREED)) == self.copies.keys()
        assert self.seen["source touched"] == len(self.copies)
        return self.seen

    def check_the_journals_claims(self):
        for raw, token, state in self.disk.journal_may_say(INTENTS):
            path = Path(os.fsdecode(raw))
            if state == "delivered":
                assert self.disk.holds(path), f"{path} is called delivered before it is synced"
            elif path not in self.published:
                staged = path.with_name(f".filemover-{token}.part")
                assert self.disk.holds(staged), (
                    f"the intent for {path} comes before its copy's sync"
                )
        for source in paths(self.disk.journal_may_say(FREED)):
            assert self.disk.lacks(source), f"{source} is called free before its removal is synced"

    def check(self, call):
        path = call.paths[0]
        if call.name == "rename" and path.suffix == ".part":
            intended = paths(self.disk.journal_is_sure_to_say(INTENTS))
            assert call.paths[1] in intended, f"{call.paths[1]} shows before its intent is synced"
            self.published.add(call.paths[1])
            self.seen["published"] += 1
        elif call.name in ("rename", "unlink") and path in self.copies:
            for copy in self.copies[path]:
                assert self.disk.holds(copy), f"{path} is touched before {copy} is synced"
            finished = paths(self.disk.journal_is_sure_to_say(FINISHED))
            assert path in finished, f"{path} is touched before the journal is synced"
            self.seen["source touched"] += 1
        elif call.name == "mkdir" and path.name == "command-ran":
            assert self.disk.journal_is_sure_to_say(STARTED), "a command precedes its intent's sync"
            self.seen["command"] += 1


def drop(project, names, *folders):
    for name in names:
        project.put(f"in/{name}", name.encode())
    top = project.folder
    return {top / "in" / name: [top / folder / name for folder in folders] for name in names}


def test_one_file(project):
    project.rule(remove_source=True)
    seen = Audit(project, drop(project, ["a"], "out")).run()
    assert seen["published"] == 1 and not seen["syncfs"]


def test_a_new_journal_is_on_disk_before_it_is_relied_on(project):
    """With `out` in place, only the journal's creation syncs the folder above the state folder."""
    project.rule(remove_source=True)
    (project.folder / "out").mkdir()
    assert Audit(project, drop(project, ["a"], "out")).run()["published"] == 1


@pytest.mark.parametrize("count", [3, 100])
def test_a_batch_with_an_archive_and_new_folders(project, count):
    archive = {"path": str(project.folder / "kept/new"), "name": "{name}"}
    project.rule(to=["out/new/deep", "second"], recursive=True, archive=archive)
    names = [f"sub{number % 2}/{number}" for number in range(count)]
    seen = Audit(project, drop(project, names, "out/new/deep", "second", "kept/new")).run()
    assert seen["published"] == 3 * count
    assert bool(seen["syncfs"]) == (count == 100)


def test_a_copy_that_someone_else_wrote_is_synced_too(project):
    project.rule(remove_source=True)
    project.put("out/a", b"a")
    (project.folder / ".filemover").mkdir()
    audit = Audit(project, drop(project, ["a"], "out"))
    audit.disk.unsynced_content.add(project.folder / "out/a")
    audit.disk.unsynced_names.add(project.folder / "out/a")
    assert audit.run()["published"] == 0


def test_a_command_starts_after_its_intent_is_synced(project):
    project.rule(remove_source=True, after=["mkdir", str(project.folder / "command-ran")])
    assert Audit(project, drop(project, ["a"], "out")).run()["command"] == 1


def test_an_sftp_server_syncs_the_upload_and_its_folder(project):
    """Check the server's own log, since the server cannot be traced."""
    log, far = project.folder / "server.log", project.folder / "far"
    program = debian.unpack("openssh-sftp-server") / "usr/lib/openssh/sftp-server"
    with OpenSsh(config=[f"Subsystem sftp {program} -e -l VERBOSE 2>>{log}"]) as server:
        site = server.site(far, max_connections="1")
        project.rule({"far": site}, to=site.location("far"), remove_source=True)
        project.put("in/a", b"a")
        project.once()
    requests = re.findall(r'^(fsync|[\w-]*rename) (?:old )?"(.*?)"', log.read_text(), re.MULTILINE)
    [(place, staged)] = [(n, path) for n, (name, path) in enumerate(requests) if name != "fsync"]
    assert ("fsync", staged) in requests[:place]
    assert str(far) in [path.rstrip("/.") for _, path in requests[place + 1 :]]
