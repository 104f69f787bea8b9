import hashlib
import json
import os
import pty
import subprocess
from contextlib import closing
from random import Random

import pytest

from filemover.core.records import Sighting
from filemover.journal import history as journal_history
from filemover.journal.history import Glob, Search, search_transfers
from filemover.journal.journal import Journal
from filemover.model import Entry
from tests.harness import FILEMOVER
from tests.servers import postgres


def history(project, *arguments):
    return json.loads(project.run("history", "--json", *arguments).stdout)


def files(project, *arguments):
    return sorted(each["file"] for each in history(project, *arguments))


def test_history_shows_a_files_deliveries_commands_and_removal(project):
    project.rule(steps=["lowercase", "gzip"], archive=True, before="true", after="true")
    project.put("in/Tuesday.csv", b"pay")
    project.once()
    delivered = project.tree("out")["tuesday.csv.gz"]

    (transfer,) = history(project, "tuesday.*")
    assert (transfer["state"], transfer["size"]) == ("delivered", 3)
    assert transfer["md5"] == hashlib.md5(b"pay").hexdigest()
    output, archive = transfer["deliveries"]
    assert output["to"] == str(project.folder / "out/tuesday.csv.gz")
    assert (output["size"], output["md5"]) == (len(delivered), hashlib.md5(delivered).hexdigest())
    assert (output["verified"], archive["role"]) == ("read-back", "archive")
    assert [each["hook"] for each in transfer["commands"]] == ["before", "after"]
    assert transfer["source_state"] == "removed"

    text = project.run("history", "*.GZ").stdout
    for fact in ("Tuesday.csv: delivered", output["md5"], "read-back", "succeeded", "removed"):
        assert fact in text


def test_versions_and_retention_show(project):
    project.rule(to={"path": "out", "if_exists": "rename", "keep_last": 1})
    for content in (b"first", b"second"):
        project.put("in/a.txt", content)
        project.once()
    new, old = history(project)
    assert (new["source_state"], old["source_state"]) == ("kept", "replaced")
    assert [each["deliveries"][0]["state"] for each in (new, old)] == ["delivered", "pruned"]
    assert "pruned by retention" in project.run("history").stdout


def test_filters_and_limit(project):
    project.write_rules("""
        defaults: {from: in, to: out, settle: 0s, retries: 0}
        rules:
          texts: {match: "*.txt"}
          packed: {match: "*.gz", steps: gunzip, group: hard}
    """)
    for name in ("a.txt", "b.txt", "bad.gz"):
        project.put(f"in/{name}", b"not gzip")
    project.once(status=1)
    assert files(project, "--rule", "texts") == ["a.txt", "b.txt"]
    assert files(project, "--rule", "hard") == files(project, "--state", "Failed") == ["bad.gz"]
    assert files(project, "*.txt", "--state", "delivered", "--since", "1h") == ["a.txt", "b.txt"]
    assert files(project, "--since", "2999-01-01") == ["bad.gz"]
    assert "filemover retry" in project.run("history", "bad.gz").stdout
    limited = project.run("history", "--limit", 2, "--json")
    assert len(json.loads(limited.stdout)) == 2
    assert "--limit 0" in limited.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rule", "jobb"], "did you mean 'job'"),
        (["--state", "faild"], "did you mean 'failed'"),
        (["--since", "Tuesday"], "neither a date nor a duration"),
        (["[z-a]"], "is not a glob"),
    ],
)
def test_bad_usage(project, arguments, message):
    project.rule()
    assert message in project.run("history", *arguments, status=2).stderr


def test_before_any_run_nothing_is_made(project):
    project.rule()
    assert history(project) == []
    assert not (project.folder / ".filemover").exists()


def test_control_characters_in_a_name_are_escaped(project):
    project.rule()
    project.put(os.fsdecode(b"in/[red]\x1b[2J\n\xff.txt"), b"x")
    project.once()
    assert "\x1b" not in project.run("history").stdout
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": ""}
    subprocess.run([FILEMOVER, "history"], cwd=project.folder, stdout=theirs, env=environment)
    os.close(theirs)
    shown = os.read(ours, 65536)
    os.close(ours)
    assert b"\x1b[32m" in shown
    assert b"\x1b[2J" not in shown
    assert rb"[red]\x1b[2J\n\xff.txt" in shown


NAMES = [
    "A_b%.CSV",
    "axb.csv",
    "Отчёт.txt",
    "Cafe\u0301.txt",
    "r [1].pdf",
    "sub/d{x}.pdf",
    "\udcff",
]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def large_history(request, tmp_path_factory):
    """A history of `NAMES`, and then of enough other files to fill more than one window."""
    paths = [*NAMES, *(f"{number}.bin" for number in range(2500))]
    found = [Sighting(Entry(each, f"/in/{each}", 1, 0, ""), each, 0) for each in paths]
    url = postgres.new_schema().secret if request.param == "postgres" else None
    with closing(Journal(tmp_path_factory.mktemp("state"), url)) as journal:
        with journal.commit():
            journal.transfers.add(1, "", found, 0, "")
        yield journal.database


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("a_b%.csv", [0]),
        ("a[x_]b*", [1, 0]),
        ("оТЧЁТ.*", [2]),
        ("CAFÉ.txt", [3]),
        ("caf?.txt", [3]),
        ("r [1].pdf", [4]),
        ("d{x}.pdf", [5]),
        ("SUB/*", [5]),
        ("/in/*.pdf", [4]),
        ("\udcff", [6]),
        ("xb.csv", []),
    ],
)
def test_globs(large_history, glob, expected):
    found = [transfer.path for transfer in search(large_history, glob=Glob(glob))]
    assert found == [NAMES[each] for each in expected]


def search(database, **filters):
    return [it for page in search_transfers(database, Search([1], **filters)) for it, _ in page]


def test_no_transfer_falls_between_windows(large_history):
    assert [each.id for each in search(large_history)] == list(range(2500 + len(NAMES), 0, -1))


@pytest.mark.parametrize(
    "url", [lambda: None, lambda: postgres.new_schema().secret], ids=["sqlite", "postgres"]
)
def test_the_indexes_narrow_a_search_without_changing_its_result(tmp_path, monkeypatch, url):
    random = Random(1)
    with closing(Journal(tmp_path, url())) as journal:
        with journal.commit():
            for number in range(120):
                name = f"{number}.{random.choice('ab')}"
                found = Sighting(Entry(name, f"/in/{name}", 1, 0, ""), name, 0)
                journal.transfers.add(random.randint(1, 3), "", [found], number, "")
            for each in (every := journal.transfers.select("1 = 1 ORDER BY id DESC")):
                each.note_content(1, f"{each.id % 9:032}", None)
                if outcome := random.choice([None, "delivered", "delivered", "left", "vanished"]):
                    each.decide(outcome)
                    each.finish(each.found_at + random.choice([0, 50]))
                if random.random() < 0.2:
                    each.fail("remove", "no", "", 1, 0.0, in_doubt=random.random() < 0.5)
            journal.transfers.save(every)
        for name, value in {
            "_FIRST_WINDOWS": (3, 5),
            "_WINDOW": 17,
            "_FEW": 15,
            "_IDS_IN_A_QUERY": 4,
        }.items():
            monkeypatch.setattr(journal_history, name, value)
        for _ in range(150):
            rules, states = (
                random.sample([1, 2, 3], random.randint(1, 3)),
                random.sample(journal_history.STATES, random.randint(0, 2)),
            )
            since, until, before = (random.choice([None, random.randint(1, 170)]) for _ in range(3))
            end, md5 = random.choice(["", "a"]), random.choice(["", "", f"{4:032}"])
            expected = [
                it.id
                for it in every
                if it.rule in rules
                and (not states or {it.state, it.outcome} & {*states})
                and (not since or it.state != "done" or it.finished_at >= since)
                and (
                    not until or (it.found_at if it.finished_at is None else it.finished_at) < until
                )
                and it.id < (before or 999)
                and it.path.endswith(end)
                and md5 in ("", it.md5)
            ]
            wanted = Search(rules, Glob("*.a") if end else None, md5, states, since, until, before)
            assert [
                it.id for page in search_transfers(journal.database, wanted) for it, _ in page
            ] == expected
