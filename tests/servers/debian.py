"""The programs that tests need, found or else unpacked from the distribution's packages.

Nothing is installed: it takes no root, runs no package script, and so starts no system service.
"""

import fcntl
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "filemover-tests"
_BIN = ("usr/sbin", "usr/bin", "sbin", "bin")


def program(name, *packages):
    """Return a program's path, and the environment variables to add when running it."""
    if installed := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
        return installed, {}
    root = unpack(*packages)
    path = shutil.which(name, path=":".join(str(root / folder) for folder in _BIN))
    assert path, f"the packages {packages} have no {name}"
    return path, library_path(root)


def library_path(root, *more):
    multiarch = sysconfig.get_config_var("MULTIARCH")
    folders = (f"usr/lib/{multiarch}", f"lib/{multiarch}", "usr/lib", *more)
    return {"LD_LIBRARY_PATH": ":".join(str(root / folder) for folder in folders)}


def unpack(*packages):
    """Return a folder with these packages and whatever they need that this machine lacks."""
    assert shutil.which("apt-get"), f"the tests need {', '.join(packages)}; install them"
    root = CACHE / "+".join(packages)
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            _download_and_unpack(packages, root)
    return root


def _download_and_unpack(packages, root):
    work = CACHE / "work"
    shutil.rmtree(work, ignore_errors=True)
    for folder in (CACHE / "lists/partial", work / "archives/partial"):
        folder.mkdir(parents=True, exist_ok=True)
    apt = [
        *("apt-get", "--quiet", "--yes", "--no-install-recommends"),
        *("-o", f"Dir::State::lists={CACHE / 'lists'}", "-o", f"Dir::Cache={work}"),
        *("-o", "Debug::NoLocking=1"),
    ]
    run([*apt, "update"])
    run([*apt, "install", "--download-only", "--reinstall", *packages])
    for archive in work.glob("archives/*.deb"):
        run(["dpkg-deb", "--extract", archive, work / "root"])
    (work / "root").rename(root)
    shutil.rmtree(work)


def run(command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
