"""Costs that must not grow with an estate: requests to Google, processor time and memory.

python -m benchmarks.growth [WORK ...]
"""

import argparse
import io
import itertools
import os
import statistics
import tarfile
import time
import zipfile

from benchmarks.bench import Bench
from tests.servers import open_site
from tests.servers.site import wait_until

ARRIVALS_A_SECOND = 10
ARRIVALS = 30
KEPT = (3_000, 30_000)
MEMBERS = 100_000


def processor_seconds(process):
    """Read another process's clock, with the id that `clock_getcpuclockid` gives on Linux."""
    return time.clock_gettime(~process.pid << 3 | 2)


def wait_for_rest(process):
    before = -1
    while (now := processor_seconds(process)) - before > 0.002:
        before = now
        time.sleep(1)


def drop(bench, path):
    (bench.folder / "draft").write_bytes(b"x")
    os.rename(bench.folder / "draft", bench.folder / "in" / path)


def fill(bench, paths):
    for path in paths:
        (file := bench.folder / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x")


def drive(bench):
    site = open_site("drive", bench, bench.folder)
    for path in itertools.product("abcdefghi", repeat=3):
        site.folder("/".join(path))
    site.put("a/b/c/kept.csv", b"x")
    bench.rule({"far": site}, source="far:", recursive=True)
    bench.once()
    assert bench.project.tree("out") == {"a/b/c/kept.csv": b"x"}
    site.google.calls.clear()
    bench.once()
    yield f"an idle scan of 820 folders: {len(site.google.calls)} requests"


def sheet(bench):
    site = open_site("sheet", bench, bench.folder)
    for number in range(40):
        site.put(f"{number}.csv", b"old\n")
    bench.rule({"far": site}, source="far:", to={"path": "out", "if_exists": "replace"})
    bench.once()
    site.put("7.csv", b"new\n")
    site.google.calls.clear()
    bench.once()
    assert bench.project.tree("out") == site.files()
    reads = sum(call.startswith("sheets.") for call in site.google.calls)
    yield f"one edit among 40 tabs: {reads} reads of Sheets"


def awaited(bench, suffix, **keys):
    """Give each of a few waiting files what it waits for, and take the median cost."""
    for count in (2_000, 20_000):
        bench.empty("in", "out")
        fill(bench, (f"pay-{number}.csv" for number in range(count)))
        bench.rule(match="*.csv", settle="0s", schedule="1h", **keys)
        service, costs = bench.project.start(), []
        wait_for_rest(service.process)
        for number in range(1000, 1000 + ARRIVALS):
            before = processor_seconds(service.process)
            drop(bench, f"pay-{number}{suffix}")
            wait_until((bench.folder / f"out/pay-{number}.csv").exists)
            time.sleep(1 / ARRIVALS_A_SECOND)
            costs.append(processor_seconds(service.process) - before)
        service.stop()
        yield f"with {count:,} waiting: {1000 * sorted(costs)[ARRIVALS // 2]:.1f} ms"


def marker(bench):
    return awaited(bench, ".csv.done", wait_for="{name}.done")


def companion(bench):
    return awaited(bench, ".xml", **{"with": "{stem}.xml"})


def lone_arrivals(bench, count, to, folders=1):
    """Add files one at a time, each after retention has done all that the last one called for."""
    bench.empty("in", "out", "all")
    fill(bench, (f"{number % folders}/{number:06}.csv" for number in range(count)))
    bench.rule(to=to, recursive=True, remove_source=True, settle="0s", schedule="1h")
    bench.once()
    time.sleep(1)  # What `keep_for` has left goes in the service's first pass.
    service, costs = bench.project.start(), []
    wait_for_rest(service.process)
    for number in range(ARRIVALS):
        before = processor_seconds(service.process)
        drop(bench, path := f"0/{count + number:06}.csv")
        wait_until((bench.folder / "out" / path).exists)
        oldest = bench.folder / f"out/0/{number * folders:06}.csv"
        wait_until(lambda oldest=oldest: not oldest.exists() or "keep_last" not in to[0])
        time.sleep(1 / ARRIVALS_A_SECOND)
        costs.append(processor_seconds(service.process) - before)
    service.stop()
    median, mean = 1000 * statistics.median(costs), 1000 * statistics.mean(costs)
    return f"with {count:,} kept: a median of {median:.1f} ms, and a mean of {mean:.1f} ms"


def keep_last(bench):
    for count in KEPT:
        yield lone_arrivals(bench, count, [{"path": "out", "keep_last": count}])


def keep_last_in_folders(bench):
    for count in KEPT:
        yield lone_arrivals(bench, count, [{"path": "out", "keep_last": 100}], count // 100)


def keep_for(bench):
    """The files expire at one destination, and stay for ever at another."""
    for count in KEPT:
        yield lone_arrivals(bench, count, [{"path": "all", "keep_for": "1s"}, {"path": "out"}])


def members():
    return ((f"{each // 1000}/file{each:07}.csv", b"%300d" % each) for each in range(MEMBERS))


def unpacked(bench, step):
    bench.rule(steps=[step], settle="0s")
    usage = bench.once_with_memory()
    assert bench.project.tree("out") == dict(members())
    yield f"{MEMBERS:,} members: {usage.peak_mib:.0f} MiB"


def unzip(bench):
    with zipfile.ZipFile(bench.folder / "in/all.zip", "w") as archive:
        for name, content in members():
            archive.writestr(name, content)
    return unpacked(bench, "unzip")


def untar(bench):
    with tarfile.open(bench.folder / "in/all.tar", "w") as archive:
        for name, content in members():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return unpacked(bench, "untar")


WORKS = {
    work.__name__: work
    for works in (
        (drive, sheet, marker, companion),
        (keep_last, keep_last_in_folders, keep_for, unzip, untar),
    )
    for work in works
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    names = parser.parse_args().works or WORKS
    if unknown := set(names) - WORKS.keys():
        parser.error(f"there is no work {min(unknown)}")
    for name in names:
        with Bench() as bench:
            for line in WORKS[name](bench):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
