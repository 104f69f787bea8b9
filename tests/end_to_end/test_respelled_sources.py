"""A file on a share whose name changes only in letter case before it is delivered."""

from contextlib import closing

import pytest

from filemover.config.loader import load
from filemover.engine.engine import Engine
from filemover.engine.scan import Scanner
from filemover.journal.journal import Journal


@pytest.mark.parametrize("finder", ["a late notification", "an early scan"])
def test_it_goes_only_under_its_last_name(project, site_of, finder):
    share = site_of("samba")
    share.put("in/pay.csv", b"pay")
    settle = "0s" if finder == "a late notification" else "1h"
    keys = {"source": share.location("far", "in"), "sites": {"far": share}}
    project.rule(settle=settle, **keys)
    rulebook = load(project.rules_file)
    with (
        closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal,
        closing(Engine(rulebook, journal)) as engine,
    ):
        scanner = Scanner(engine.contexts["job"])
        if finder == "an early scan":
            scanner.scan()
        (share.folder / "in/pay.csv").rename(share.folder / "in/Pay.csv")
        scanner.scan_paths({share.path("in/pay.csv"): False})
    project.rule(**keys)
    project.once()
    assert project.tree("out") == {"Pay.csv": b"pay"}


def test_a_queued_file_goes_once_if_it_or_its_folder_is_respelled(project, site_of):
    share = site_of("samba")
    share.put("in/pay.csv", b"pay")
    share.put("in/june/tax.csv", b"tax")
    keys = {"recursive": True, "remove_source": True}
    project.rule({"far": share}, source=share.location("far", "in"), **keys)
    project.run("pause", "job")
    project.once(status=None)
    (share.folder / "in/pay.csv").rename(share.folder / "in/Pay.csv")
    (share.folder / "in/june").rename(share.folder / "in/June")
    project.run("resume", "job")
    project.once(status=None)
    assert project.tree("out") == {"Pay.csv": b"pay", "June/tax.csv": b"tax"}
