"""Ceph's S3 server, with one monitor and one disk behind it.

It is heavy, so all of a user's test processes share one. Each holds a shared lock while it needs
the server. A keeper process, which is this module run as a program, stops the server and removes
its data as soon as no lock is left, however its users have ended.
"""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers import debian
from tests.servers.s3 import new_bucket
from tests.servers.site import free_port, wait_for_port

ACCESS_KEY = "radosgw-access-key"
SECRET_KEY = "radosgw-secret-key"

_SHARED = debian.CACHE / "radosgw-running"
_endpoints = {}
_CONFIGURATION = """
[global]
fsid = {fsid}
mon_host = v2:127.0.0.1:{monitor_port}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
ms_mon_client_mode = crc
ms_mon_cluster_mode = crc
ms_mon_service_mode = crc
run_dir = {folder}
crash_dir = {folder}
admin_socket =
log_file = {folder}/$name.log
mon_cluster_log_file = {folder}/cluster.log
keyring = /dev/null
plugin_dir = {libraries}/ceph
erasure_code_dir = {libraries}/ceph/erasure-code
osd_class_dir = {libraries}/rados-classes
mon_data = {folder}/mon
mon_data_avail_crit = 0
paxos_propose_interval = 0.01
paxos_min_wait = 0.01
osd_data = {folder}/osd
osd_pool_default_size = 1
osd_pool_default_pg_num = 8
osd_pool_default_pgp_num = 8
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
osd_crush_update_on_start = false
osd_class_update_on_start = false
bluestore_block_create = true
bluestore_block_size = 64G
rgw_data = {folder}
rgw_frontends = beast endpoint=127.0.0.1:{port}
rgw_thread_pool_size = 64
rgw_override_bucket_index_max_shards = 1
"""


def open_site(kind, servers, folder):
    if servers not in _endpoints:
        _endpoints[servers] = servers.enter_context(endpoint())
        servers.callback(_endpoints.pop, servers)
    return new_bucket(_endpoints[servers], ACCESS_KEY, SECRET_KEY)


@contextmanager
def endpoint():
    """Yield the server's URL. The server runs at least until the block ends."""
    _SHARED.mkdir(parents=True, exist_ok=True)
    with open(_SHARED / "users", "w") as users:
        with open(_SHARED / "starting", "w") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            fcntl.flock(users, fcntl.LOCK_SH)
            if not _keeper_runs():
                _start_keeper()
        yield (_SHARED / "url").read_text()


def _keeper_runs():
    with open(_SHARED / "keeper", "w") as keeper:
        try:
            fcntl.flock(keeper, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _start_keeper():
    with open(_SHARED / "log", "w") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    with keeper.stdout:
        assert keeper.stdout.readline(), f"Ceph did not start:\n{(_SHARED / 'log').read_text()}"


def _keep():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # The `users` lock goes last, so that a newcomer never finds a keeper that is leaving.
    with open(_SHARED / "users", "w") as users, ExitStack() as stack:
        fcntl.flock(stack.enter_context(open(_SHARED / "keeper", "w")), fcntl.LOCK_EX)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="radosgw-")))
        try:
            (_SHARED / "url").write_text(_start_ceph(folder, stack))
        except Exception:
            for log in folder.glob("*.log"):
                print(log.name, log.read_text()[-2000:], sep="\n", file=sys.stderr)
            raise
        print("ready", flush=True)
        fcntl.flock(users, fcntl.LOCK_EX)


def _start_ceph(folder, stack):
    root = debian.unpack("radosgw", "ceph-mon", "ceph-osd")
    libraries = next(root.glob("usr/lib/*/rados-classes")).parent
    environment = {
        **os.environ,
        **debian.library_path(root, libraries / "ceph"),
        "PATH": f"{root / 'usr/bin'}:{os.environ['PATH']}",
        "CEPH_CONF": str(folder / "ceph.conf"),
    }
    options = {"env": environment, "cwd": folder, "stdout": sys.stderr}

    def run(*command):
        subprocess.run(command, check=True, timeout=120, **options)

    def start(*command):
        daemon = stack.enter_context(subprocess.Popen([*command, "--foreground"], **options))
        stack.callback(daemon.kill)

    fsid, monitor_port, port = str(uuid.uuid4()), free_port(), free_port()
    (folder / "ceph.conf").write_text(
        _CONFIGURATION.format(
            fsid=fsid, monitor_port=monitor_port, port=port, folder=folder, libraries=libraries
        )
    )
    (folder / "osd").mkdir()
    monitor = f"[v2:127.0.0.1:{monitor_port}]"
    run("monmaptool", "--create", "--fsid", fsid, "--addv", "a", monitor, "monmap")
    # With the disk in the first map there is no need for `ceph`, which wants Debian's own Python.
    run("osdmaptool", "--createsimple", "1", "osdmap")
    run("ceph-mon", "--id", "a", "--mkfs", "--monmap", "monmap", "--osdmap", "osdmap")
    start("ceph-mon", "--id", "a")
    run("ceph-osd", "--id", "0", "--mkfs", "--no-mon-config")
    start("ceph-osd", "--id", "0")
    keys = ("--access-key", ACCESS_KEY, "--secret-key", SECRET_KEY)
    run("radosgw-admin", "user", "create", "--uid=t", "--display-name=t", "--max-buckets=0", *keys)
    start("radosgw")
    wait_for_port(port, seconds=120)
    return f"http://127.0.0.1:{port}"


if __name__ == "__main__":
    _keep()
