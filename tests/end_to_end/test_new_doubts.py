"""An answer for all of a rule's files in doubt must not cover those that came later."""

import os
import pty
import subprocess

from tests.end_to_end.forked_commands import consume, kill_once, once, run
from tests.harness import FILEMOVER


def bring_into_doubt(project, name):
    project.put(f"in/{name}", b"pay")
    kill_once(project, "after", "publish")
    consume(project)
    once(project, status=1)


def test_a_doubt_that_the_operator_has_not_seen_stays(project):
    project.rule(remove_source=True)
    bring_into_doubt(project, "seen")
    project.journal("UPDATE events SET first_at = first_at - 7200")
    bring_into_doubt(project, "new")

    ours, theirs = pty.openpty()
    os.write(ours, b"\n")
    command = [FILEMOVER, "skip", "--delivered", "--rule", "job"]
    status = subprocess.call(command, cwd=project.folder, stdin=theirs, stdout=theirs, timeout=60)
    shown = os.read(ours, 4096)
    for each in (ours, theirs):
        os.close(each)
    assert (status, b"2 files in doubt" in shown) == (2, True)

    run(project, *command[1:], "--until", "1h")
    run(project, "retry", "--rule", "job", "--in-doubt", "--until", "1h")
    assert (project.tree("in"), project.tree("out")) == ({"new": b"pay"}, {})
