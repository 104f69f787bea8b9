"""A script that runs in a terminal is never left waiting for an answer."""

import pty
import subprocess

from tests.harness import FILEMOVER
from tests.servers.web import ScriptedWeb


def test_a_doubt_is_answered_without_a_question(project, tmp_path):
    with ScriptedWeb(tmp_path / "bank") as bank:
        bank.options["method"] = "POST"
        project.rule({"bank": bank}, to="bank:", remove_source=True)
        project.put("in/a", b"1")
        project.once(status=1)
        assert " in_doubt " in project.once(status=1)
        ours, theirs = pty.openpty()
        with open(ours, "rb"), open(theirs, "rb"):
            command = [FILEMOVER, "skip", "--delivered", "1"]
            streams = {"stdin": theirs, "stdout": theirs}
            subprocess.run(command, cwd=project.folder, timeout=30, check=True, **streams)
    assert project.tree("in") == {}
