from tests.end_to_end.passes import below
from tests.examples.install import install
from tests.steps.archivers import run

ROWS = "member;town\r\nMüller;Köln\r\n"
CLEAN = "member;town\nMüller;Köln\n".encode()


def tar_gz(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return run("tar", "cz", *files, cwd=folder)


def test_good_files_become_utf8_and_nothing_of_a_bad_one_is_published(project, site_of, tmp_path):
    insurer = site_of("sftp")
    swaps = {"insurer:outbound": insurer.location("insurer", "outbound") + "\n    settle: 0s"}
    install(project, "eligibility", swaps, {"insurer": insurer.options})
    marked, broken = ROWS.encode("utf-16"), ROWS.encode("utf-16") + b"\0\xdc\n\0"
    good = {
        "week.tar.gz": tar_gz(tmp_path / "1", {"a.txt": marked, "b.txt": ROWS.encode("utf-16-be")}),
        "c.txt.zst": run("zstd", input=marked),
    }
    bad = {
        "mixed.tar.gz": tar_gz(tmp_path / "2", {"d.txt": marked, "e.txt": broken, "f.txt": marked}),
        "utf8.txt.zst": run("zstd", input=ROWS.encode()),
        "cut.tar.gz": tar_gz(tmp_path / "3", {"g.txt": marked})[:-10],
    }
    for name, content in (good | bad).items():
        insurer.put(f"outbound/{name}", content)

    log = project.once(status=1)
    assert project.tree("srv/eligibility/load") == dict.fromkeys(("a.txt", "b.txt", "c.txt"), CLEAN)
    assert sorted(project.tree("srv/eligibility/rejected").values()) == sorted(bad.values())
    assert below(insurer, "outbound") == {}
    assert "line 3 of e.txt is not utf-16-le" in log
    assert "line 1 of utf8.txt is not utf-16" in log
    assert "cut.tar.gz is cut short" in log
