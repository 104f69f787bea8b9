import subprocess
import sys


def test_a_rule_whose_thread_dies_is_no_success(project):
    project.rule()
    script = (
        "from filemover.engine.rule_scheduler import RuleScheduler;"
        "RuleScheduler.work = lambda *_: 1 / 0;"
        "from filemover.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "once"]
    result = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert result.returncode == 1 and "WARN  job finished" in result.stderr
