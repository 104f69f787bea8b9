import pytest

from tests.examples.install import install

LOADER = """#!/bin/sh
grep -q bad "$1" && { echo "row 1 is bad" >&2; exit 1; }
cat "$1" >> table
"""


@pytest.fixture(autouse=True)
def loader(project):
    install(project, "load", {"    before:": "    settle: 0s\n    retries: 0\n    before:"})
    project.put("load.sh", LOADER.encode())
    (project.folder / "load.sh").chmod(0o755)


def test_only_a_loaded_file_is_archived(project):
    project.put("srv/data/day's sales.csv", b"good\n")
    project.put("srv/data/stock.csv", b"bad\n")
    assert "row 1 is bad" in project.once("--now", "2027-01-04 09:10", status=1)
    assert project.tree("srv/data") == {
        "Archive/day's sales_2027010409.csv": b"good\n",
        "stock.csv": b"bad\n",
    }
    assert (project.folder / "table").read_bytes() == b"good\n"


def test_files_of_one_name_in_one_hour_all_survive(project):
    contents = [b"first\n", b"second\n", b"first\n"]
    for minute, content in enumerate(contents):
        project.put("srv/data/sales.csv", content)
        project.once("--now", f"2027-01-04 09:0{minute}")
    files = project.tree("srv/data")
    assert all(name.startswith("Archive/sales_2027010409") for name in files)
    assert files["Archive/sales_2027010409.csv"] == b"first\n"
    assert sorted(files.values()) == sorted(contents)
    assert (project.folder / "table").read_bytes() == b"".join(contents)
