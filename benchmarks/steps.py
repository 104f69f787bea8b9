"""Measures each step alone, on content in memory, with its output thrown away.

python -m benchmarks.steps
"""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC
from pathlib import Path

from benchmarks.bench import MIB, write_csv
from filemover.steps.base import apply_steps
from filemover.steps.encryption.key_file import generate_key
from filemover.steps.gzip import GZIP
from filemover.steps.tar.writer import write_tar
from filemover.steps.zip.writer import write_zip
from filemover.system.streams import drain, write_file
from tests.steps.archivers import packed_by
from tests.steps.context import MTIME, FolderContext, make_item, make_step, run_step
from tests.steps.partner import PASSPHRASE, open_partner

MEMBERS = 100_000
BATCH = 100


def seconds(step, folder, name, content, files=1):
    """Return the seconds that the step takes for this many files in one batch."""
    steps = [make_step(step, folder)]
    started = time.perf_counter()
    with FolderContext() as context:
        for _ in range(files):
            for item in apply_steps(steps, make_item(name, content), context):
                drain(item.open())
    return time.perf_counter() - started


def rate(label, step, folder, name, content):
    speed = len(content) / 1e6 / seconds(step, folder, name, content)
    print(f"{label:28}{speed:8.1f} MB/s of {len(content) / 1e6:.1f} MB", flush=True)


def there_and_back(label, forward, backward, folder, content):
    rate(label, forward, folder, "a.csv", content)
    (made,) = run_step(forward, "a.csv", content, folder).items()
    rate(f"{label}, back", backward, folder, *made)


def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def growth_mib(step, archive):
    content, before = archive.read_bytes(), peak_mib()
    seconds(step, ".", archive.name, content)
    return peak_mib() - before


def measure_many_members(folder):
    def members():
        return ((make_item(f"scans/{number:07}.pdf", b"x"), MTIME) for number in range(MEMBERS))

    # The tar is compressed, since this process holds its input in memory.
    for step, name, chunks in (
        ("unzip", "many.zip", write_zip(members(), UTC)),
        ("untar", "many.tgz", GZIP.compress(write_tar(members(), None), 1)),
    ):
        write_file(folder / name, chunks)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            growth = fresh.submit(growth_mib, step, folder / name).result()
        print(f"{step}, {MEMBERS} files: {growth:.0f} MiB more memory")


def measure_conversions(folder, table):
    for format, mib in (("zstd", 256), ("xz", 8), ("bz2", 16)):
        there_and_back(format, {"compress": format}, "decompress", folder, table[: mib * MIB])
    archive = b"".join(write_tar([(make_item("a.csv", table), MTIME)], None))
    rate("untar", "untar", folder, "a.tar", archive)
    wide = {"text": {"to": "utf-16", "newline": "crlf"}}
    narrow = {"text": {"from": "utf-16", "newline": "lf"}}
    there_and_back("text", wide, narrow, folder, table[: 64 * MIB])


def measure_archives(folder, table):
    there_and_back("gzip", "gzip", "gunzip", folder, table)
    there_and_back("zip", "zip", "unzip", folder, table)
    for cipher in ("AES256", "ZipCrypto"):
        command = f"7z -mx1 -psecret -mem={cipher}"
        archive = packed_by(command, {"a.csv": table[: 32 * MIB]}, folder / cipher)
        rate(f"unzip, {cipher}", {"unzip": {"password": "secret"}}, folder, "a.zip", archive)
    rate("zip, AES256", {"zip": {"password": "secret"}}, folder, "a.csv", table[: 32 * MIB])


def measure_encryption(folder, table):
    generate_key(folder / "shared.key")
    shared = {"key_file": "shared.key"}
    there_and_back("key_file", {"encrypt": shared}, {"decrypt": shared}, folder, table)
    encrypt = {"encrypt": {"pgp": "locked.pub"}}
    decrypt = {"decrypt": {"pgp": "locked.sec", "passphrase": PASSPHRASE}}
    with open_partner(folder):
        there_and_back("pgp", encrypt, decrypt, folder, table)
        tiny = run_step(encrypt, "a", b"x", folder)["a.gpg"]
        for label, step, content in (("pgp", encrypt, b"x"), ("pgp, back", decrypt, tiny)):
            alone, together = (seconds(step, folder, "a", content, files) for files in (1, BATCH))
            print(f"{label}: a tiny file {alone:.3f} s, {BATCH} in a batch {together:.3f} s")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_csv(folder / "a.csv", 256)
        table = (folder / "a.csv").read_bytes()
        measure_archives(folder, table)
        measure_many_members(folder)
        measure_conversions(folder, table)
        rows = table[: table.index(b"\n", 16 * MIB) + 1]
        rate("edit_columns", {"edit_columns": {"set": {"2": "x{value}"}}}, folder, "a.csv", rows)
        measure_encryption(folder, table)


if __name__ == "__main__":
    main()
