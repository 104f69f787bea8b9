"""The servers that tests start on loopback, each seen through the same `Site`."""

import os
from importlib import import_module

# Each kind's module has `open_site(kind, servers, folder)`.
KINDS = {
    "local": "local",
    "sftp": "openssh",
    "s3": "s3",
    "radosgw": "radosgw",
    "vsftpd": "ftp",
    "pyftpdlib": "ftp",
    "drive": "google",
    "shared-drive": "google",
    "sheet": "google",
    "http": "web",
    "samba": "samba",
    "azurite": "azurite",
    "memory": "memory",
    "memory-objects": "memory",
}
# A contributor's own account joins in only when the environment names it.
if "FILEMOVER_TEST_S3_BUCKET" in os.environ:
    KINDS["own-s3"] = "s3"
if "FILEMOVER_TEST_DRIVE_FOLDER" in os.environ:
    KINDS["own-drive"] = "google"

READ_ONLY = ("sheet", "http")
WRITABLE = [kind for kind in KINDS if kind not in READ_ONLY]


def open_site(kind, servers, folder):
    """Return an empty site of this kind. A server that outlives the test joins `servers`."""
    return import_module(f"tests.servers.{KINDS[kind]}").open_site(kind, servers, folder)
