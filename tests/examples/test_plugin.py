import os
import shutil
import subprocess
import sys

from tests.harness import REPOSITORY


def test_a_step_and_a_backend_from_another_package(project):
    project.write_rules("""
        connections:
          memo: {type: notes, notes: {a.txt: "one\\ntwo\\n"}}
        rules:
          job: {from: "memo:", steps: crlf, to: out}
    """)
    assert "'notes' is not one of the backends" in project.run("check", status=2).stderr
    source = shutil.copytree(REPOSITORY / "examples/plugin", project.folder / "plugin")
    site = project.folder / "site"
    install = ["install", "--quiet", "--no-build-isolation", "--no-index", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    project.once(env=os.environ | {"PYTHONPATH": str(site)})
    assert project.tree("out") == {"a.txt": b"one\r\ntwo\r\n"}


def run_its_tests(tmp_path, old="", new=""):
    """Run pytest in a copy of the example, with `old` replaced by `new` in its source."""
    folder = shutil.copytree(REPOSITORY / "examples/plugin", tmp_path / "plugin")
    source = folder / "example_plugin.py"
    source.write_text(source.read_text().replace(old, new))
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "--quiet"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_its_backend_passes_the_shipped_contract(tmp_path):
    result = run_its_tests(tmp_path)
    assert result.returncode == 0, result.stdout


def test_a_broken_backend_is_told_the_promise_and_the_difference(tmp_path):
    result = run_its_tests(tmp_path, "(recursive or", "(True or")
    assert "1 failed" in result.stdout
    assert "list must give the folder's own files" in result.stdout
    assert "Left contains 2 more items" in result.stdout
