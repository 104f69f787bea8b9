"""filemover, with its default settings but for `md5sum`, beside the tools that it replaces.

python -m benchmarks.peers [--runs N] [WORK ...]

The contenders take turns, every output is checked, and the ratio is the peer's median time over
filemover's, so above 1 filemover is faster.
"""

import argparse
import hashlib
import os
import platform
import shlex
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

from benchmarks.bench import (
    SETTLE_SECONDS,
    Bench,
    digests,
    md5_of,
    program,
    write_csv,
    write_random,
    write_small_files,
)
from benchmarks.delay import delayed
from filemover.backends.s3.options import S3Options
from tests.servers.site import tree, wait_until
from tests.steps.partner import Partner

RCLONE_CONFIG = ("--config", os.devnull)


def rclone(*arguments):
    return [program("rclone"), *RCLONE_CONFIG, *map(str, arguments)]


def rclone_sftp(site, hashes=True):
    options = site.options
    commands = "md5sum_command=md5sum,sha1sum_command=none" if hashes else "disable_hashcheck"
    login = ",".join(f"{key}={options[key]}" for key in ("host", "port", "user", "key_file"))
    return f":sftp,{login},shell_type=unix,{commands}:{site.root}"


def rclone_s3(site):
    options = site.options
    return (
        f":s3,provider=Ceph,endpoint='{options['endpoint_url']}',no_check_bucket,"
        f"access_key_id={options['access_key']},secret_access_key={options['secret_key']}"
        f":{site.bucket}/{site.root}"
    )


def contest(bench, expected, by_filemover, **peers):
    """Return contenders that each fill an empty folder `out` with the `expected` files."""

    def checked(work):
        def run():
            bench.empty("out", ".filemover")
            (bench.folder / "out").mkdir()
            seconds = work()
            assert digests(bench.folder / "out") == expected
            return seconds

        return run

    return {name: checked(work) for name, work in {"filemover": by_filemover, **peers}.items()}


def csv_gzip_pgp_sftp(bench):
    write_csv(source := bench.folder / "in/pay.csv", 512)
    home = bench.folder / "gnupg"
    home.mkdir(0o700)
    bench.callback(subprocess.run, ["gpgconf", "--homedir", home, "--kill", "all"])
    Partner(home, bench.folder).make_key("bank")
    site = bench.sshd.site(bench.folder / "out")
    gpg = f"gpg --homedir {home} --disable-dirmngr --batch --quiet --trust-model always"
    output, sizes, expected = bench.folder / "out/pay.csv.gz.gpg", {}, md5_of(source)

    def checked(name, seconds):
        plain = subprocess.check_output(f"{gpg} -d {output} | gzip -d | md5sum", shell=True)
        assert plain[:32].decode() == expected
        sizes[name] = output.stat().st_size
        output.unlink()
        assert sizes["filemover"] <= 1.03 * min(sizes.values()), sizes
        return seconds

    def by_filemover():
        steps = ["gzip", {"encrypt": {"pgp": "bank.pub"}}]
        bench.rule({"far": site}, steps=steps, to=site.location("far"))
        return checked("filemover", bench.once())

    def by_pipe():
        upload = shlex.join(rclone("rcat", f"{rclone_sftp(site)}/{output.name}"))
        pipe = f"{program('pigz')} -6 < {source} | {gpg} -z 0 -e -r bank | {upload}"
        return checked("pipe", bench.run("bash", "-o", "pipefail", "-c", pipe))

    return {"filemover": by_filemover, "pigz, gpg, rclone rcat": by_pipe}


def small_files_moved(bench):
    source = bench.other_disk / "in"
    write_small_files(source, 20_000)
    bench.rule(source=str(source), remove_source=True)

    def refilled(work, pause=0):
        def run():
            write_small_files(source, 20_000)
            time.sleep(pause)
            seconds = work()
            assert not os.listdir(source)
            return seconds

        return run

    rsync = [program("rsync"), "-r", "--fsync", "--remove-source-files", f"{source}/", "out"]
    peers = {
        "rsync --fsync": refilled(lambda: bench.run(*rsync)),
        "rclone": refilled(lambda: bench.run(*rclone("move", source, "out"))),
    }
    return contest(bench, digests(source), refilled(bench.once, SETTLE_SECONDS), **peers)


def large_local(bench):
    write_random(bench.folder / "in/large", 1024)
    bench.rule()
    command = f"{shlex.join(rclone('copy', 'in', 'out'))} && sync"
    peers = {"rclone, then sync": lambda: bench.run("sh", "-c", command)}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def large_to_sftp(bench):
    write_random(bench.folder / "in/large", 512)
    site = bench.sshd.site(bench.folder / "out", md5sum="true")
    bench.rule({"far": site}, to=site.location("far"))
    peers = {"rclone with MD5": lambda: bench.run(*rclone("copy", "in", rclone_sftp(site)))}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def large_from_sftp(bench):
    write_random(bench.folder / "in/large", 512)
    site = bench.sshd.site(bench.folder / "in")
    # The one change to the defaults: a remote file is otherwise watched for 30 seconds first.
    bench.rule({"far": site}, source=site.location("far"), settle="0s")
    peers = {"rclone with MD5": lambda: bench.run(*rclone("copy", rclone_sftp(site), "out"))}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def distant_site(bench, folder, round_trip):
    port = bench.enter_context(delayed(bench.sshd.port, round_trip))
    return bench.sshd.site(bench.folder / folder, port=str(port))


def by_sftp(bench, site, command):
    """Time one command of OpenSSH's `sftp`."""
    options = site.options
    (bench.folder / "batch").write_text(f"{command}\n")
    (bench.folder / "known_hosts").write_text(f"bench {bench.sshd.key_line()}\n")
    return bench.run(
        *(program("sftp", "openssh-client"), "-S", program("ssh", "openssh-client")),
        *("-F", "none", "-oHostKeyAlias=bench", "-oUserKnownHostsFile=known_hosts"),
        *("-i", options["key_file"], "-P", options["port"], "-b", "batch"),
        f"{options['user']}@{options['host']}",
    )


def large_from_distant_sftp(bench):
    write_random(bench.folder / "in/large", 200)
    site = distant_site(bench, "in", 0.080)
    bench.rule({"far": site}, source=site.location("far"), settle="0s")
    peers = {"sftp": lambda: by_sftp(bench, site, f"get {site.root}/large out/large")}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def large_to_distant_sftp(bench):
    write_random(bench.folder / "in/large", 200)
    site = distant_site(bench, "out", 0.080)
    bench.rule({"far": site}, to=site.location("far"))
    peers = {"sftp, unverified": lambda: by_sftp(bench, site, f"put in/large {site.root}/large")}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def rescan_distant_sftp(bench):
    for number in range(150):
        write_small_files(bench.folder / f"in/{number}", 2)
    site = distant_site(bench, "in", 0.080)
    bench.rule({"far": site}, source=site.location("far"), settle="0s", recursive=True)
    bench.once()
    bench.run(*rclone("copy", "in", "rclone-out"))

    def checked(output, seconds):
        assert tree(bench.folder / output) == tree(bench.folder / "in")
        return seconds

    command = rclone("copy", rclone_sftp(site, hashes=False), "rclone-out")
    return {
        "filemover": lambda: checked("out", bench.once()),
        "rclone": lambda: checked("rclone-out", bench.run(*command)),
    }


def small_to_distant_sftp(bench):
    write_small_files(bench.folder / "in", 1000)
    site = distant_site(bench, "out", 0.020)
    bench.rule({"far": site}, to=site.location("far"))
    count = site.connection().max_connections
    # Hashes are off, since they would cost rclone a remote command for each file.
    command = rclone("copy", "--transfers", count, "in", rclone_sftp(site, hashes=False))
    peers = {f"rclone, {count} transfers": lambda: bench.run(*command)}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def digests_in_bucket(site):
    """Read many objects at once, since Ceph holds back each small one for 40 ms."""
    with ThreadPoolExecutor(32) as threads:
        paths = site.paths()
        found = threads.map(lambda path: hashlib.sha256(site.get(path)).hexdigest(), paths)
        return dict(zip(paths, found, strict=True))


def to_s3(bench, round_trip=0, **peers):
    """Return contenders that each fill a new bucket. `peers` are further options for rclone."""
    expected = digests(bench.folder / "in")
    url = bench.new_bucket().options["endpoint_url"]
    if round_trip:
        url = f"http://127.0.0.1:{bench.enter_context(delayed(urlsplit(url).port, round_trip))}"

    def checked(work, *options):
        site = bench.new_bucket()
        site.options["endpoint_url"] = url  # The site's own client keeps the direct way.
        seconds = work(site, *options)
        assert digests_in_bucket(site) == expected
        return seconds

    def by_filemover(site):
        bench.rule({"far": site}, to=site.location("far"))
        return bench.once()

    def by_rclone(site, *options):
        return bench.run(*rclone("copy", *options, "in", rclone_s3(site)))

    return {"filemover": partial(checked, by_filemover)} | {
        name: partial(checked, by_rclone, *options)
        for name, options in ({"rclone": ()} | peers).items()
    }


def large_to_s3(bench):
    write_random(bench.folder / "in/large", 512)
    return to_s3(bench)


def small_to_s3(bench):
    write_small_files(bench.folder / "in", 1000)
    return to_s3(bench)


def small_to_distant_s3(bench):
    write_small_files(bench.folder / "in", 1000)
    count = S3Options.model_fields["max_connections"].default
    return to_s3(bench, 0.020, **{f"rclone, {count} transfers": ("--transfers", count)})


def rename_to_delivery_p95(bench):
    folder = bench.folder
    (folder / "lsyncd.lua").write_text(
        f'sync {{default.rsync, source="{folder}/in", target="{folder}/out", delay=0,'
        f' rsync={{binary="{program("rsync")}"}}}}'
    )

    def delay_of(name):
        (folder / "draft").write_bytes(content := os.urandom(4096))
        delivered = folder / "out" / name
        started = time.perf_counter()
        os.rename(folder / "draft", folder / "in" / name)
        while not delivered.exists():
            assert time.perf_counter() - started < 30
            time.sleep(0.0001)
        seconds = time.perf_counter() - started
        assert delivered.read_bytes() == content
        time.sleep(0.1)
        return seconds

    def watched_by(start):
        bench.empty("in", "out", ".filemover")
        for name in ("in", "out"):
            (folder / name).mkdir()
        process = start()
        try:
            time.sleep(1)
            return statistics.quantiles([delay_of(str(n)) for n in range(100)], n=20)[-1]
        finally:
            process.terminate()
            wait_until(lambda: process.poll() is not None)

    bench.rule()
    lsyncd = [program("lsyncd"), "-nodaemon", "-log", "scarce", folder / "lsyncd.lua"]
    return {
        "filemover": lambda: watched_by(lambda: bench.project.start().process),
        "lsyncd": lambda: watched_by(lambda: subprocess.Popen(lsyncd, stdout=subprocess.DEVNULL)),
    }


WORKS = {
    work.__name__: work
    for work in (
        *(csv_gzip_pgp_sftp, small_files_moved, large_local, large_to_sftp, large_from_sftp),
        *(large_from_distant_sftp, large_to_distant_sftp, rescan_distant_sftp),
        *(small_to_distant_sftp, large_to_s3, small_to_s3, small_to_distant_s3),
        rename_to_delivery_p95,
    )
}


def versions():
    yield f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    for name, option in (("rclone", "version"), ("rsync", "--version"), ("pigz", "--version")):
        yield subprocess.check_output([program(name), option], text=True).splitlines()[0]
    yield "lsyncd " + subprocess.check_output([program("lsyncd"), "-version"], text=True).strip()
    gpg = [program("gpg", "gnupg"), "--disable-dirmngr", "--version"]
    yield subprocess.check_output(gpg, text=True).splitlines()[0]


def compare(name, work, runs):
    """Let the contenders of `work` take turns, and print their median times."""
    with Bench() as bench:
        contenders = work(bench)
        time.sleep(SETTLE_SECONDS)
        times = {contender: [] for contender in contenders}
        for number in range(runs):
            for contender in reversed(contenders) if number % 2 else contenders:
                times[contender].append(contenders[contender]())
    ours, *theirs = map(statistics.median, times.values())
    for peer, seconds in zip(list(contenders)[1:], theirs, strict=True):
        print(f"{name}: {ours:.4g} s; {peer}: {seconds:.4g} s; {seconds / ours:.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print(*versions(), sep="\n")
    for name in arguments.works or WORKS:
        compare(name, WORKS[name], arguments.runs)


if __name__ == "__main__":
    main()
