"""SMB and Azure Blob: speed beside rclone, and peak memory for a file of 5 GiB.

python -m benchmarks.windows_shop [--runs N] [WORK ...]

filemover always verifies. rclone's `copy` does not: SMB has no hashes, and to Azure it sends only a
whole-blob MD5, which is stored unchecked. So it is timed alone, and followed by `check --download`.
The works that end in `_memory` run only filemover, and need 16 GiB of free disk.
"""

import argparse
import hashlib
import shutil
import subprocess
import tempfile
from functools import partial

from benchmarks.bench import Bench, digests, write_random, write_small_files
from benchmarks.peers import compare, contest, rclone
from tests.servers import azurite, samba

LARGE_MIB, SMALL_FILES, HUGE_MIB = 512, 1000, 5 * 1024


def large(bench):
    write_random(bench.folder / "in/large", LARGE_MIB)


def small(bench):
    write_small_files(bench.folder / "in", SMALL_FILES)


def rclone_plain(bench, remote, *options):
    return bench.run(*rclone("copy", *options, "in", remote))


def rclone_verified(bench, remote, *options):
    copying = rclone_plain(bench, remote, *options)
    return copying + bench.run(*rclone("check", "--download", "in", remote))


PEERS = {"rclone copy and check": rclone_verified, "rclone copy alone": rclone_plain}


def to_smb(fill, bench):
    fill(bench)
    server = bench.enter_context(samba.Samba(bench.folder, "server smb encrypt = required"))
    site = server.site("out")
    bench.rule({"far": site}, to=site.location("far"))
    password = subprocess.check_output(rclone("obscure", samba.PASSWORD), text=True).strip()
    share = f":smb,host=127.0.0.1,port={server.port},user={samba.USER},pass={password}:files/out"
    peers = {name: partial(peer, bench, share) for name, peer in PEERS.items()}
    return contest(bench, digests(bench.folder / "in"), bench.once, **peers)


def rclone_azure(site):
    url = f"{site.client.url}?{site.sas()}"
    return f":azureblob,sas_url='{url}':{site.options['container']}/{site.root}"


def to_azure(fill, bench):
    fill(bench)
    expected = digests(bench.folder / "in")

    def on_new_server(work):
        # Azurite gets slower with each blob that it has ever held.
        with azurite.Azurite(bench.folder / "azurite") as server:
            seconds = work(site := server.site())
            arrived = {path: hashlib.sha256(it).hexdigest() for path, it in site.files().items()}
        bench.empty("azurite")
        assert arrived == expected
        return seconds

    def by_filemover(site):
        bench.rule({"far": site}, to=site.location("far"))
        return bench.once()

    def by_peer(peer, site):
        return peer(bench, rclone_azure(site), "--transfers", site.connection().max_connections)

    works = {"filemover": by_filemover} | {name: partial(by_peer, it) for name, it in PEERS.items()}
    return {name: partial(on_new_server, work) for name, work in works.items()}


def memory(server_class):
    """Move a huge file to the server and back, and return the peak memory of each way in MiB."""
    needed = 3.1 * HUGE_MIB * 2**20
    assert shutil.disk_usage(tempfile.gettempdir()).free > needed, "too little free disk"
    with Bench() as bench, server_class(bench.folder / "server") as server:
        write_random(bench.folder / "in/huge", HUGE_MIB)
        expected, site = digests(bench.folder / "in"), server.site()
        far = site.location("far", "kept")
        bench.rule({"far": site}, to=far, settle="0s", remove_source=True)
        up = bench.once_with_memory()
        bench.rule({"far": site}, source=far, settle="0s")
        down = bench.once_with_memory()
        assert digests(bench.folder / "out") == expected
        return up.peak_mib, down.peak_mib


CONTESTS = {
    f"{fill.__name__}_{work.__name__}": partial(work, fill)
    for work in (to_smb, to_azure)
    for fill in (large, small)
}
MEMORY = {"smb_memory": samba.Samba, "azure_memory": azurite.Azurite}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(CONTESTS | MEMORY))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.works or CONTESTS | MEMORY:
        if name in MEMORY:
            print("{}: {:.0f} MiB up, {:.0f} MiB down".format(name, *memory(MEMORY[name])))
        else:
            compare(name, CONTESTS[name], arguments.runs)


if __name__ == "__main__":
    main()
