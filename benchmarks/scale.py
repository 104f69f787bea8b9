"""Memory and time as files, backlogs and rules grow. Each is also measured at a tenth of its size.

python -m benchmarks.scale [WORK ...]
"""

import argparse
import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.bench import MIB, SETTLE_SECONDS, Bench, md5_of, program, write_csv
from tests.harness import FILEMOVER
from tests.servers.site import wait_until
from tests.steps.partner import Partner


def write_tiny_files(folder, count):
    for start in range(0, count, 10_000):
        (subfolder := folder / str(start)).mkdir(parents=True)
        for number in range(start, min(start + 10_000, count)):
            (subfolder / f"file{number:07}.csv").write_bytes(b"%d" % number)


def memory_mib(process, field):
    """Return the memory of a process and its children together."""
    total = 0
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            text = status.read_text()
            if re.search(rf"^P?Pid:\t{process.pid}$", text, re.MULTILINE):
                total += sum(map(int, re.findall(rf"{field}:\s*(\d+)", text)))
    return total / 1024


def large_file(bench, tenths):
    """Send a file through a step, and back through its inverse."""
    write_csv(source := bench.folder / "in/large.csv", 512 * tenths)
    expected = md5_of(source)
    (home := bench.folder / "gnupg").mkdir(0o700)
    bench.callback(subprocess.run, ["gpgconf", "--homedir", home, "--kill", "all"])
    Partner(home, bench.folder).make_key("key")
    bench.project.run("keygen", "key")
    sftp, local = bench.sshd.site(bench.folder / "far"), bench.project
    trips = [
        ("SFTP", sftp, "gzip", "gunzip"),
        ("S3", bench.new_bucket(), "gzip", "gunzip"),
        ("local", local, "zip", "unzip"),
        ("local", local, {"encrypt": {"pgp": "key.pub"}}, {"decrypt": {"pgp": "key.sec"}}),
        ("local", local, {"encrypt": {"key_file": "key"}}, {"decrypt": {"key_file": "key"}}),
    ]
    for label, site, step, inverse in trips:
        far, sites = site.location("far", "far"), {"far": site}
        bench.rule(sites, steps=[step], to=far, settle="0s")
        there = bench.once_with_memory()
        bench.rule(sites, source=far, steps=[inverse], remove_source=True, settle="0s")
        back = bench.once_with_memory()
        assert md5_of(bench.folder / "out/large.csv") == expected
        bench.empty("out")
        yield (
            f"{source.stat().st_size // MIB} MiB, {step}, {label}: {there.peak_mib:.0f} MiB in "
            f"{there.seconds:.0f} s; back {back.peak_mib:.0f} MiB in {back.seconds:.0f} s"
        )


def backlog(bench, tenths):
    count, folder = 100_000 * tenths, bench.folder
    write_tiny_files(folder / "in", count)
    (folder / "urgent").mkdir()
    bench.project.write_rules("""
        rules:
          bulk: {from: in, to: out, recursive: true, remove_source: true}
          urgent: {from: urgent, to: sent}
    """)
    time.sleep(SETTLE_SECONDS)
    os.sync()
    started, service, delays, peak = time.perf_counter(), bench.project.start(), [], 0
    time.sleep(2)  # A file that is dropped before its folder is watched has to settle.
    waiting = "SELECT 1 FROM transfers WHERE due IS NOT NULL AND rule = 1 LIMIT 1"
    while not (folder / "out").exists() or bench.project.journal(waiting):
        (folder / "draft").write_bytes(b"x")
        name, dropped = str(len(delays)), time.perf_counter()
        os.rename(folder / "draft", folder / "urgent" / name)
        wait_until((folder / "sent" / name).exists)
        delays.append(time.perf_counter() - dropped)
        peak = max(peak, memory_mib(service.process, "VmHWM"))
        time.sleep(1)
    seconds = time.perf_counter() - started
    service.stop()
    assert sum(len(files) for _, _, files in os.walk(folder / "out")) == count
    assert not any(files for _, _, files in os.walk(folder / "in"))
    yield (
        f"{count} files drained in {seconds:.0f} s and {peak:.0f} MiB; the slowest of "
        f"{len(delays)} files under another rule took {max(delays):.2f} s"
    )


def rescan(bench, tenths):
    count = 10_000 * tenths
    write_tiny_files(bench.folder / "in", count)
    bench.rule(recursive=True)
    bench.once()
    whole = min(bench.once() for _ in range(5))
    trace = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=openat", "-o", "trace"]
    bench.run(*trace, FILEMOVER, "once")
    opened = (bench.folder / "trace").read_text().count(".csv")
    os.rename(bench.folder / "in", bench.folder / "away")
    (bench.folder / "in").mkdir()
    start_up = min(bench.once() for _ in range(5))
    yield (
        f"{count} kept files rescanned in {whole - start_up:.2f} s, after {start_up:.2f} s of "
        f"start-up; {opened} opened, to try a lease"
    )


def idle_rules(bench, tenths):
    count = 50 * tenths
    for number in range(count):
        (bench.folder / f"in/{number}").mkdir()
    rules = {f"r{number}": {"from": f"in/{number}", "to": "out"} for number in range(count)}
    bench.project.write_rules({"rules": rules})
    service = bench.project.start()

    def processor_seconds():
        fields = Path(f"/proc/{service.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    time.sleep(15)
    before = processor_seconds()
    time.sleep(90)
    share, memory = (processor_seconds() - before) / 90, memory_mib(service.process, "VmRSS")
    service.stop()
    yield f"{count} idle rules use {share:.2%} of a core and {memory:.0f} MiB"


def shared_pool(bench, tenths):
    count, site = 50 * tenths, bench.sshd.site(bench.folder / "in")
    for number in range(count):
        site.put(f"{number}/file{number}", b"x")
    rules = {f"r{n}": {"from": site.location("far", str(n)), "to": "out"} for n in range(count)}
    bench.project.write_rules(
        {"connections": {"far": site.options}, "defaults": {"settle": "0s"}, "rules": rules}
    )
    bench.once()
    assert len(bench.project.tree("out")) == count
    logins = bench.sshd.log.count("Accepted publickey")
    yield f"{count} rules on one connection logged in {logins} times"


WORKS = {work.__name__: work for work in (large_file, backlog, rescan, idle_rules, shared_pool)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--tenths", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    for name in arguments.works or WORKS:
        for tenths in arguments.tenths:
            with Bench() as bench:
                for line in WORKS[name](bench, tenths):
                    print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
