"""On a terminal, an answer covers only the doubts that the command has shown."""

import pty
import select
import subprocess
from contextlib import contextmanager

from tests.harness import FILEMOVER
from tests.servers.web import ScriptedWeb


@contextmanager
def asked(project, *words, answer, status):
    """Yield what a command shows before its question, and answer that after the block."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with (
        subprocess.Popen([FILEMOVER, *words], cwd=project.folder, **streams) as process,
        open(ours, "r+b", buffering=0) as terminal,
        open(theirs, "rb"),
    ):
        shown = b""
        while b"[y/N]" not in shown:
            assert select.select([terminal], [], [], 30)[0], shown
            shown += terminal.read(4096)
        yield shown.decode()
        terminal.write(answer)
        assert process.wait(30) == status


def test_a_doubt_that_was_not_shown_is_not_answered(project, tmp_path):
    def bring_into_doubt(name, content):
        project.put(f"in/{name}", content)
        project.once(status=1)
        assert " in_doubt " in project.once(status=1)

    with ScriptedWeb(tmp_path / "bank") as bank:
        bank.options["method"] = "POST"
        project.rule({"bank": bank}, to="bank:", remove_source=True)
        bring_into_doubt("first", b"1")
        with asked(project, "retry", "1", answer=b"\n", status=1) as shown:
            assert "1 first: bank:first (1B, MD5 " in shown
        with asked(project, "skip", "--delivered", "--rule", "job", answer=b"y\n", status=0):
            bring_into_doubt("second", b"2")
        assert project.tree("in") == {"second": b"2"}
        with asked(project, "retry", "2", answer=b"y\n", status=1):
            project.run("retry", "2", status=1)
            project.once(status=1)
        assert [each.body for each in bank.requests] == [b"1", b"2", b"2"]
