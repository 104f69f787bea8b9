"""A destination's `staging`."""

import os
import tempfile

import pytest

from tests.end_to_end.forked_commands import held, kill_once, once, run
from tests.end_to_end.passes import below, route, write_rules
from tests.end_to_end.test_resume import BIG, job_of, stack  # noqa: F401
from tests.servers.site import tree

FILES = {"a.csv": b"first", "sub/b.csv": b"second"}


def put_files(site):
    for name, content in FILES.items():
        site.put(f"in/{name}", content)


@pytest.mark.parametrize("kind", ["local", "sftp", "vsftpd", "samba"])
def test_copies_wait_in_the_staging_folder_and_are_found_after_an_edit(project, site_of, kind):
    site = site_of(kind)
    put_files(project)

    def write_rule(staging):
        to = {"path": site.location("far", "out"), "staging": staging, "marker": "{name}.ok"}
        project.rule({"far": site}, to=to, recursive=True, remove_source=True, order="name")

    write_rule(site.path("new/stage"))
    kill_once(project, "after", "stage")
    [staged] = site.files()
    assert staged.startswith("new/stage/filemover-temporary-") and staged.endswith(".part")
    write_rule(site.location("far", "other/up_{token}"))
    kill_once(project, "before", "publish")
    assert {path[:9] for path in site.files()} == {"other/up_"}
    write_rule(site.path("third"))
    once(project)
    markers = {f"{name}.ok": b"" for name in FILES}
    assert (below(site, "out"), len(site.files())) == (FILES | markers, 4)
    assert project.tree("in") == {}


def test_no_scan_takes_a_staged_copy(project):
    project.put("in/a.csv", b"first")
    to = {"path": "mid", "staging": "{token}.csv"}
    (project.folder / "mid").mkdir()
    write_rules(project, {}, job=route("in", to))
    with held(project, "before", "publish"):
        assert [name[-4:] for name in project.tree("mid")] == [".csv"]
        other = project.folder / "other.yaml"
        other.write_text(
            "settings: {state_dir: other}\n"
            "rules: {next: {from: mid, to: out, match: '*.csv', settle: 0s, remove_source: true}}"
        )
        run(project, "once", "--rules", other)
    assert (project.tree("mid"), project.tree("out")) == ({"a.csv": b"first"}, {})


@pytest.mark.parametrize("staging", ["out/work", "stage", "{token}.tmp"])
def test_clear_leaves_staged_copies_and_their_folder(project, staging):
    put_files(project)
    project.put("out/sub/old.csv", b"old")
    project.put("out/work/theirs", b"theirs")
    to = {"path": "out", "staging": staging, "clear": True}
    project.rule(to=to, recursive=True, schedule="manual")
    once(project)
    spared = {"work/theirs": b"theirs"} if staging == "out/work" else {}
    assert project.tree("out") == FILES | spared


@pytest.mark.parametrize("steps", [[], ["timestamp"]])
@pytest.mark.parametrize("staging", ["stage", "{token}.tmp"])
def test_a_destination_that_is_the_source_is_refused(project, site_of, staging, steps):
    site = site_of("sftp")
    site.put("in/a.csv", b"first")
    (site.folder / "link").symlink_to("in")
    staging = staging if "{" in staging else site.path(staging)
    to = {"path": site.location("far", "link"), "staging": staging, "steps": steps}
    project.rule({"far": site}, source=site.location("far", "in"), to=to, remove_source=True)
    assert "is the source under another name" in once(project, status=1)
    assert (site.files(), os.listdir(site.folder / "in")) == ({"in/a.csv": b"first"}, ["a.csv"])


def test_another_file_system_is_refused(project):
    project.put("in/a.csv", b"first")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        project.rule(to={"path": "out", "staging": elsewhere}, remove_source=True)
        checked = run(project, "check", "--connect", status=2)
        assert "is on another file system" in checked and "nothing can be moved" in checked
        assert "staging must be on the destination's own file system" in once(project, status=1)
        assert os.listdir(elsewhere) == []
    assert (project.tree("in"), project.tree("out")) == ({"a.csv": b"first"}, {})


def test_mistakes_are_refused_with_the_reason(project):
    mistakes = [
        ({"staging": "tmp", "atomic": False}, "there is no temporary copy"),
        ({"path": "bucket:out", "staging": "tmp"}, "has no temporary name to choose"),
        ({"path": "bucket:out", "preserve_mtime": True}, "time cannot be set on 'bucket'"),
        (
            {"preserve_mtime": True, "atomic": False, "verify": "none", "if_exists": "replace"},
            "only content is sent",
        ),
    ], [
        ({"staging": "bucket:tmp"}, "cannot be renamed from bucket:tmp"),
        ({"staging": "{name}.tmp"}, "{name} does not work here"),
        ({"staging": "{token}/x"}, "{token} may stand once"),
        ({"staging": "*.tmp"}, "'*.tmp' names no folder"),
        ({"staging": "tmp\\{token}"}, "part folders with /"),
        ({"staging": True}, "'true' names no folder"),
        ({"staging": " "}, "this is empty"),
        ({"staging": "x" * 300 + "{token}"}, "shorten it"),
    ]  # fmt: skip
    bucket = {"type": "s3", "bucket": "files", "endpoint_url": "http://127.0.0.1:9"}
    for cases in mistakes:
        rules = {
            f"r{number}": route(f"in{number}", {"path": f"out{number}"} | keys)
            for number, (keys, _) in enumerate(cases)
        }
        project.write_rules({"connections": {"bucket": bucket}, "rules": rules})
        printed = run(project, "check", status=2)
        assert [words for _, words in cases if words not in printed] == [], printed


def test_a_broken_upload_resumes_in_the_staging_folder(job_of, site_of):  # noqa: F811
    site = site_of("sftp")
    to = {"path": site.location("far", "out"), "staging": site.path("stage")}
    job = job_of(site, "up", to=to)
    job.break_off()
    assert len(tree(site.folder / "stage")) == 1
    assert "resumed" in job.once()
    assert job.sent_again < 0.5
    assert site.files() == {"out/big": BIG}
