"""Most tests fork from a server that has imported everything. Here nothing is imported."""

import gzip
import json

import pytest

pytestmark = pytest.mark.usefixtures("new_interpreters")


def test_the_commands_load_what_they_need_and_agree_whatever_their_hash_seed(project):
    project.rule(match=["*.csv", "*.txt", "*.gz"], to=["out", "copy"], steps="gunzip")
    project.put("in/bad.gz", b"not compressed")
    project.run("check", "--connect")
    assert "bad.gz" in project.run("once", "--dry-run").stdout
    project.once(status=1)
    assert "bad.gz" in project.run("status", status=1).stdout
    project.run("retry", 1, status=None)
    project.run("skip", 1)

    project.put("in/a.gz", gzip.compress(b"a"))
    project.run("pause", "job")
    project.run("resume", "job")
    assert " delivered id=2 " in project.once()
    project.take("out/a")
    assert " delivered id=" not in project.once()
    project.run("resend", 2)
    assert project.tree("out") == project.tree("copy") == {"a": b"a"}

    assert len(json.loads(project.run("history", "--json").stdout)) == 3
    assert "resend" in project.run("audit").stdout
    assert "properties" in json.loads(project.run("schema").stdout)
    project.run("keygen", "new.key")
    assert project.files()["new.key"]
