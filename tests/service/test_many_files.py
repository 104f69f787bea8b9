"""What an arrival wakes and prunes when many other files wait or are kept."""

import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from filemover.engine.companion_names import comparable, lead_patterns
from filemover.engine.sidecar_paths import owner_names
from filemover.journal.journal import Journal
from filemover.text.templates import Template
from tests.end_to_end.passes import route, write_rules
from tests.servers.site import wait_until


def drop(project, path):
    project.put("draft", b"x")
    os.rename(project.folder / "draft", project.folder / path)


@pytest.mark.parametrize(
    ("templates", "name", "owners"),
    [
        (["{name}.done"], "a.csv.done", ["a.csv"]),
        (["ok_{stem}", "{stem}.md5"], "ok_a.md5", ["a.md5", "ok_a"]),
        (["{name}.done", "SHA256SUMS"], "a.done", []),
        (["{stem}_{now:%Y}.ok"], "a_2027.ok", []),
        (["ok/{name}"], "a", []),
    ],
)
def test_a_sidecar_names_its_file_only_under_plain_templates(templates, name, owners):
    assert owner_names(list(map(Template.parse, templates)), name) == owners


@pytest.mark.parametrize("narrowing", [{"stem": "a"}, {"like": ["a%"]}])
def test_held_files_are_found_by_the_index_of_paths(tmp_path, monkeypatch, narrowing):
    plans = []

    def explain(sql, values):
        plans.extend(row[3] for row in query(f"EXPLAIN QUERY PLAN {sql}", values))
        return ()

    with closing(Journal(tmp_path)) as journal:
        query = journal.database.query
        monkeypatch.setattr(journal.database, "query", explain)
        list(journal.transfers.held(1, **narrowing))
    assert "PRIMARY KEY" in plans[0] and "INDEX transfers_open_by_name" in " ".join(plans)


def test_a_companion_narrows_the_search_for_its_lead():
    rule = SimpleNamespace(companions=[Template.parse("{stem}.XML")])
    assert lead_patterns(rule, [comparable("Sub/Büro-7.xml")]) == ["sub/b%ro-7%"]
    assert lead_patterns(rule, [f"{number}.xml" for number in range(100)]) == []


def test_an_event_wakes_its_own_file_however_that_is_spelt(project):
    pairs = {
        "named/sub/a.csv": "named/sub/a.csv.done",
        "stem/b.v2.csv.gz": "stem/ok_b.v2",
        "with/PAY_1%.CSV": "with/pay_1%.xml",
        "with/Bu\N{COMBINING DIAERESIS}ro\\.csv": "with/BÜRO\\.xml",
        "with/\N{KELVIN SIGN}İ.csv": "with/kİ.xml",
    }
    usual = {"match": "*.csv*", "schedule": "1h", "recursive": True}
    write_rules(
        project,
        {},
        named=route("named", "out/named", wait_for="{name}.done", **usual),
        stem=route("stem", "out/stem", wait_for="ok_{stem}", **usual),
        pairs=route("with", "out/with", **usual, **{"with": "{stem}.xml"}),
    )
    others = ["named/a.csv.1", "named/other/a.csv", "stem/b.csv", "with/pay_2.csv"]
    for path in (*pairs, *others):
        project.put(path, b"x")
    service = project.start()
    held = "SELECT id FROM transfers WHERE due IS NULL AND state = 'waiting'"
    wait_until(lambda: len(project.journal(held)) == len(pairs) + len(others))
    for path, awaited in pairs.items():
        drop(project, awaited)
        wait_until((project.folder / "out" / path).exists)
    service.stop()
    assert not project.tree("out").keys() & set(others)


def test_a_large_target_is_pruned_after_arrivals_and_after_a_change_of_date(project):
    for number in range(1000):
        project.put(f"in/{number:04}", b"x")
        os.utime(project.folder / f"in/{number:04}", (0, 1e9 + number))
    project.rule(to={"path": "out", "keep_last": 1000}, schedule="1h")
    project.once()
    service = project.start()
    for number in range(1000, 1003):
        drop(project, f"in/{number}")
        wait_until((project.folder / f"out/{number}").exists)
    service.wait_for(" pruned ", times=3)
    # The oldest file becomes the newest, which takes a whole pass, and that may be postponed.
    os.utime(project.folder / "in/0003")
    project.once()
    drop(project, "in/1003")
    service.wait_for(" pruned ", times=4)
    service.stop()
    assert sorted(project.tree("out")) == [f"{number:04}" for number in (3, *range(5, 1004))]
