"""Python's own library goes out through gzip and comes back through gunzip, kill -9 or not.

By default a few of its packages do. With FILEMOVER_TEST_THOROUGH=1, all of it does.
"""

import os
import random
import re
import shutil
import sysconfig
import time

import pytest

from tests.servers.site import wait_until

THOROUGH = "FILEMOVER_TEST_THOROUGH" in os.environ
PACKAGES = [""] if THOROUGH else ["asyncio", "email", "encodings", "xml", "ensurepip"]
KILLS = 40 if THOROUGH else 6


def copy_library(project):
    # Left out: names that filemover leaves alone, and .gz files, which would come back unpacked.
    unwanted = shutil.ignore_patterns(
        "site-packages", "__pycache__", ".*", "*.gz", "*.tgz", "*.tmp"
    )
    for package in PACKAGES:
        source = os.path.join(sysconfig.get_path("stdlib"), package)
        if os.path.isdir(source):
            shutil.copytree(
                source, project.folder / "in" / package, ignore=unwanted, dirs_exist_ok=True
            )
    library = project.tree("in")
    assert len(library) > 150
    return library


def write_rules(project, site):
    far = site.location("far")
    project.write_rules(
        {
            "connections": {"far": site.options},
            "defaults": {"recursive": True, "settle": "0s", "remove_source": True},
            "rules": {
                # A duplicate delivery would show as a second name.
                "out": {"from": "in", "steps": "gzip", "to": {"path": far, "if_exists": "rename"}},
                "back": {
                    "from": far,
                    "steps": "gunzip",
                    "to": {"path": "back", "if_exists": "rename"},
                },
            },
        }
    )


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["sftp", "s3"])
def test_the_library_comes_back_identical(project, site_of, kind):
    site, library = site_of(kind), copy_library(project)
    write_rules(project, site)
    assert project.once("out").count(" delivered id=") == len(library)
    assert set(site.files()) == {f"{path}.gz" for path in library}
    project.once("back")
    assert project.tree("back") == library
    assert site.files() == project.tree("in") == {}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["sftp", "s3"])
def test_kill_9_at_random_moments_loses_duplicates_and_leaves_nothing(project, site_of, kind):
    site, library = site_of(kind), copy_library(project)
    write_rules(project, site)
    chance = random.Random(kind)
    for rule in ("out", "back"):
        logs, killed = [], 0
        for _ in range(KILLS):
            running = project.start("once", rule)
            wait_until(lambda: running.log or running.process.poll() is not None, seconds=120)  # noqa: B023
            time.sleep(chance.random() * (0.5 if THOROUGH else 0.05))
            killed += running.process.poll() is None
            running.kill()
            logs.append(running.log)
        assert killed
        logs.append(project.once(rule, status=None))
        if " in_doubt id=" in logs[-1]:
            # One request publishes a small object, and nothing shows whether it was ever sent.
            assert (kind, rule) == ("s3", "out")
            logs.append(project.run("retry", "--rule", rule, "--in-doubt").stderr)
        project.once(rule)
        delivered = re.findall(r" delivered id=\d+ (file=.*) to=", "".join(logs))
        assert len(delivered) <= len(library)
    assert project.tree("back") == library
    assert site.files() == project.tree("in") == project.tree(".filemover/spool") == {}
    assert site.leftovers() == []
