"""What the benchmarks share: a work folder, test data, and timed runs of programs."""

import hashlib
import os
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tests import harness
from tests.harness import FILEMOVER, Project
from tests.servers import debian, radosgw
from tests.servers.openssh import OpenSsh

MIB = 2**20
SETTLE_SECONDS = 5.1

harness.FORKS = False  # A fork of the tests' server would start warm, and with its memory.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
# An installed package is compiled, and rclone's S3 client cannot use a CA bundle over HTTP.
for _name in ("PYTHONDONTWRITEBYTECODE", "AWS_CA_BUNDLE"):
    os.environ.pop(_name, None)


class Usage(NamedTuple):
    seconds: float
    peak_mib: float


def program(name, package=None):
    path, variables = debian.program(name, package or name)
    for key, value in variables.items():
        os.environ[key] = ":".join(filter(None, (os.environ.get(key), value)))
    return path


def md5_of(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def sha256_of(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(folder):
    return {path.name: sha256_of(path) for path in Path(folder).iterdir()}


def write_small_files(folder, count):
    """Write files of 4 KiB each, the same every time."""
    chance = random.Random(count)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Path(folder, f"file{number:07}.dat").write_bytes(chance.randbytes(4096))


def write_random(path, mib):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(os.urandom(MIB) for _ in range(mib))


def write_csv(path, mib):
    """Write rows like a payroll's. They repeat only after 32 MiB, far beyond gzip's window."""
    chance = random.Random(mib)
    words = ["".join(chance.choices("aeioulnrstkdm", k=chance.randint(4, 9))) for _ in range(999)]
    rows = (
        f"{number},{chance.choice(words)},{chance.choice(words)},2027-{chance.randint(1, 12):02}-"
        f"{chance.randint(1, 28):02},{chance.randint(0, 999999) / 100},{chance.choice('ABCD')}\n"
        for number in range(800_000)
    )
    block = "".join(rows).encode()[: 32 * MIB]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        while file.tell() < mib * MIB:
            file.write(block[: mib * MIB - file.tell()])


class Bench(ExitStack):
    """A work folder on disk, one in memory, and servers that start when first used."""

    def __enter__(self):
        super().__enter__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.other_disk = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        self.project = self.enter_context(Project(self.folder))
        return self

    @cached_property
    def sshd(self):
        return self.enter_context(OpenSsh())

    def new_bucket(self):
        return radosgw.open_site("radosgw", self, None)

    def rule(self, sites={}, **keys):
        """Write one rule with filemover's defaults, and delete the history."""
        self.empty(".filemover")
        self.project.rule(sites, **{"settle": None, "retries": None} | keys)

    def empty(self, *folders):
        for folder in folders:
            shutil.rmtree(self.folder / folder, ignore_errors=True)

    def run(self, *command):
        """Time a command from a clean start, with its output in a file."""
        os.sync()
        log = self.folder / "last.log"
        with log.open("wb") as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, stdout=output, stderr=output
            )
            status = process.wait()
            seconds = time.perf_counter() - started
        assert status == 0, log.read_text()[-2000:]
        return seconds

    def once(self, *arguments):
        return self.run(FILEMOVER, "once", *arguments)

    def once_with_memory(self):
        """Measure `once` with GNU time, since a child's peak starts from this process's size."""
        seconds = self.run(program("time"), "-f", "%M", "-o", "peak", FILEMOVER, "once")
        return Usage(seconds, int((self.folder / "peak").read_text()) / 1024)
