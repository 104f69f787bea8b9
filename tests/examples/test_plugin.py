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
