"""Kills the released version at each of its operations, and has this version finish the work.

    pytest tests/journal/upgrade_after_crash.py

It takes the released version from git, and so CI leaves it out.
"""

import json
import os
import subprocess
import sys
import time
from itertools import count

import pytest

from filemover.journal.leases import LEASE_SECONDS
from tests import harness
from tests.harness import REPOSITORY
from tests.promises.test_every_failure_point import SCENARIOS, Trial
from tests.servers import postgres

RELEASE = "7b21720"
# This runs in the release's own tree, and so uses the names that its tests had.
_KILLER = """
import json, sys
from tests.promises import saboteur
for line in sys.stdin:
    folder, at = json.loads(line)
    print(json.dumps(saboteur.run(folder, "once", way="death", at=at).was_sabotaged), flush=True)
"""


@pytest.fixture(scope="module")
def kill_release(tmp_path_factory):
    """Give a function that runs the release's `once`, and returns True if it was killed."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", _KILLER]
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as killer:

        def kill(project, at):
            print(json.dumps([str(project.folder), at]), file=killer.stdin, flush=True)
            return json.loads(killer.stdout.readline())

        yield kill


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("journal", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("store", "name"), [*(("local", it) for it in SCENARIOS), ("sftp", "plain")]
)
def test_the_work_is_finished(
    kill_release, site_of, tmp_path_factory, monkeypatch, store, name, journal
):
    monkeypatch.setattr(harness, "ON_POSTGRES", journal == "postgres")
    if journal == "postgres":
        # No lease runs out in the server's first seconds.
        uptime, server = "SELECT now() - pg_postmaster_start_time()", postgres.new_schema()
        time.sleep(max(LEASE_SECONDS + 1 - server.run(uptime)[0][0].total_seconds(), 0))
    for number in count(1):
        trial = Trial(SCENARIOS[name], site_of(store), tmp_path_factory.mktemp("trial"), number % 2)
        was_killed = kill_release(trial.project, number)
        if was_killed and number > 1:
            assert trial.project.journal("SELECT version FROM schema_version") == [(4,)]
            # An upgrade waits until the dead process's lease has run out.
            trial.project.journal("UPDATE leases SET renewed_at = 0")
        trial.look()
        trial.recover(may_doubt=trial.consumes or name in ("commands", "in place"))
        if not was_killed:
            break
    assert number > 15
    print(f"{number - 1} crash points")
