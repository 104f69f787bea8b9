"""The warnings of `check` and `once --dry-run` when several files go to one name."""

import json

import pytest

from filemover.config.warnings import warnings

REPLACE = {"path": "out", "if_exists": "replace"}
FIXED = {"steps": [{"rename": "current.csv"}]}


@pytest.mark.parametrize(
    ("keys", "warns"),
    [
        (FIXED, True),
        ({"to": REPLACE | FIXED}, True),
        ({"steps": [{"rename": "pay_{now:%Y%m%d}{ext}"}]}, True),
        ({"steps": [{"rename": "{mtime:%Y%m%d}.csv"}, "gzip"]}, True),
        ({"steps": "flatten", "recursive": True}, True),
        (FIXED | {"match": "pay_{now:%Y%m%d}.csv"}, True),
        ({"steps": "unzip"}, True),
        ({"steps": "unzip", "to": REPLACE | {"path": "out/{source.stem}"}}, False),
        ({}, False),
        ({"steps": "flatten"}, False),
        ({"steps": [{"rename": "acme_{name}"}]}, False),
        (FIXED | {"match": "pay.csv"}, False),
        (FIXED | {"archive": True}, False),
        (FIXED | {"remove_source": False}, False),
        (FIXED | {"to": "out"}, False),
        (FIXED | {"to": REPLACE | {"path": "out/{source.stem}"}}, False),
        ({"to": [REPLACE | FIXED, "all"]}, False),
    ],
)
def test_check_warns_if_only_the_last_file_would_survive(read, keys, warns):
    rule = {"from": "in", "to": REPLACE, "remove_source": True} | keys
    found = list(warnings(read({"rules": {"job": rule}})))
    assert ["only the last survives" in each for each in found] == [True] * warns


def test_the_dry_run_names_the_files_that_collide(project):
    project.rule(to=REPLACE, remove_source=True, steps=[{"rename": "{stem}.txt"}])
    for name in ("a.csv", "a.dat", "b.csv"):
        project.put(f"in/{name}", name.encode())
    files = json.loads(project.run("once", "--dry-run", "--json").stdout)
    ((file, note),) = [(each["file"], note) for each in files for note in each["notes"]]
    (other,) = {"a.csv", "a.dat"} - {file}
    assert f"in/{other} also goes to {project.folder}/out/a.txt" in note

    project.rule(to=REPLACE, remove_source=True, **FIXED)
    result = project.run("once", "--dry-run")
    assert result.stdout.count("also goes to") == 2 and "only the last survives" in result.stderr
