"""The programs that tests need, found or else unpacked from the distribution's packages.

Nothing is installed: it takes no root, runs no package script, and so starts no system service.
"""

import fcntl
import os
import shutil
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "filemover-tests"
_BIN = ("usr/sbin", "usr/bin", "sbin", "bin")
_LISTS = CACHE / "lists"
_LISTS_SECONDS = 3600
_APT = (
    *("apt-get", "--quiet", "--yes", "--no-install-recommends", "-o", "Debug::NoLocking=1"),
    *("-o", f"Dir::State::lists={_LISTS}", "-o", f"Dir::Cache={CACHE / 'apt'}"),
    # Container images turn this index off, and every call would then parse the lists again.
    *("-o", f"Dir::Cache::pkgcache={CACHE / 'lists.bin'}", "-o", "Dir::Cache::srcpkgcache="),
)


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
    with locked(root.name):
        if not root.exists():
            _download_and_unpack(packages, root)
    return root


@contextmanager
def locked(name):
    """Keep other test processes from making the same thing in the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _download_and_unpack(packages, root):
    _update_lists()
    with TemporaryDirectory(dir=CACHE) as work:
        Path(work, "partial").mkdir()
        download = ("-o", f"Dir::Cache::archives={work}", "--download-only", "--reinstall")
        run([*_APT, "install", *download, *packages])
        for archive in Path(work).glob("*.deb"):
            run(["dpkg-deb", "--extract", archive, f"{work}/root"])
        Path(work, "root").rename(root)


def _update_lists():
    """Fetch and index the lists of packages, unless that has just been done."""
    updated = _LISTS.with_suffix(".updated")
    with locked(_LISTS.name):
        if not updated.exists() or time.time() - updated.stat().st_mtime > _LISTS_SECONDS:
            (_LISTS / "partial").mkdir(parents=True, exist_ok=True)
            run([*_APT, "update"])
            updated.touch()


def run(command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
