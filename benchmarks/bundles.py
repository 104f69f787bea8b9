"""Small files in one bundle, beside the same files moved one by one.

python -m benchmarks.bundles [FILES]
"""

import subprocess
import sys
import time
import zipfile

from benchmarks.bench import Bench, write_small_files
from benchmarks.scale import memory_mib
from tests.harness import FILEMOVER


def move(bench, count, **keys):
    """Return the seconds that `once` takes, and the peak memory of its processes together."""
    bench.empty("out")
    write_small_files(source := bench.folder / "in", count)
    bench.rule(source=str(source), remove_source=True, settle="0s", schedule="manual", **keys)
    subprocess.run(["sync"], check=True)
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([FILEMOVER, "once"], cwd=bench.folder, stderr=subprocess.DEVNULL) as once:
        while once.poll() is None:
            peak = max(peak, memory_mib(once, "VmHWM"))
            time.sleep(0.2)
    seconds = time.perf_counter() - started
    assert once.returncode == 0 and not any(source.iterdir())
    return seconds, peak


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with Bench() as bench:
        single, peak = move(bench, count)
        print(f"{count:,} files of 4 KiB, one by one: {single:.1f} s, {peak:.0f} MiB")
        for name in ("all.tar", "all.zip"):
            seconds, peak = move(bench, count, steps=[{"bundle": name}])
            print(
                f"as {name}: {seconds:.1f} s, {peak:.0f} MiB, {single / seconds:.2f} times as fast"
            )
        with zipfile.ZipFile(bench.folder / "out/all.zip") as archive:
            assert len(archive.infolist()) == count and archive.testzip() is None


if __name__ == "__main__":
    main()
