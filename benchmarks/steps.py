"""Measures each step alone, on content in memory, with its output thrown away.

python -m benchmarks.steps
"""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.bench import MIB, write_csv
from filemover.steps.base import apply_steps
from filemover.steps.encryption.key_file import generate_key
from filemover.system.streams import drain
from tests.steps.archivers import archive_of, packed_by
from tests.steps.context import FolderContext, make_item, make_step, run_step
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


def growth_mib_of_unzip(archive):
    content, before = archive.read_bytes(), peak_mib()
    seconds("unzip", ".", "a.zip", content)
    return peak_mib() - before


def measure_archives(folder, table):
    there_and_back("gzip", "gzip", "gunzip", folder, table)
    there_and_back("zip", "zip", "unzip", folder, table)
    for cipher, mib in (("AES256", 32), ("ZipCrypto", 4)):
        command = f"7z -mx1 -psecret -mem={cipher}"
        archive = packed_by(command, {"a.csv": table[: mib * MIB]}, folder / cipher)
        rate(f"unzip, {cipher}", {"unzip": {"password": "secret"}}, folder, "a.zip", archive)
    crowded = folder / "crowded.zip"
    crowded.write_bytes(archive_of({f"scans/{number:07}.pdf": b"x" for number in range(MEMBERS)}))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        growth = fresh.submit(growth_mib_of_unzip, crowded).result()
    print(f"unzip, {MEMBERS} files: {growth:.0f} MiB more memory")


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
        rows = table[: table.index(b"\n", 16 * MIB) + 1]
        rate("edit_columns", {"edit_columns": {"set": {"2": "x{value}"}}}, folder, "a.csv", rows)
        measure_encryption(folder, table)


if __name__ == "__main__":
    main()
