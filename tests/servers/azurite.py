"""Azurite, Microsoft's emulator of Azure Blob Storage. It is installed by npm, and needs Node."""

import base64
import shutil
import uuid
from functools import cache

from azure.storage.blob import ContainerClient, generate_container_sas

from tests.servers import debian
from tests.servers.loopback import Daemon, shared
from tests.servers.site import Site

VERSION = "3.35.0"
ACCOUNT = "acme"
KEY = base64.b64encode(b"a made-up key for the emulator".ljust(64, b".")).decode()


def open_site(kind, servers, folder):
    return shared(Azurite, servers, folder.parent / "azurite").site()


@cache
def _script():
    """Return the path of Azurite's blob service, which is installed on first use."""
    assert shutil.which("npm"), "the tests of Azure need Node.js 18 or later, with npm"
    root = debian.CACHE / f"azurite-{VERSION}"
    with debian.locked(root.name):
        if not root.exists():
            work = debian.CACHE / "azurite-work"
            shutil.rmtree(work, ignore_errors=True)
            options = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
            debian.run(["npm", "install", "--prefix", work, *options, f"azurite@{VERSION}"])
            work.rename(root)
    return root / "node_modules/azurite/dist/src/blob/main.js"


class Azurite(Daemon):
    """An account whose data is kept in `folder`."""

    def start(self):
        address = ("--blobHost", "127.0.0.1", "--blobPort", str(self.port))
        options = ("--location", self.folder, "--silent", "--disableTelemetry")
        self.launch(
            ["node", _script(), *address, *options], {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
        )

    def site(self):
        """Return a folder in a new container."""
        return ContainerSite(f"http://127.0.0.1:{self.port}/{ACCOUNT}", f"t{uuid.uuid4().hex[:12]}")


class ContainerSite(Site):
    """Azure cannot abort an upload, and drops its blocks after a week. They are no `leftovers`."""

    root = "site"

    def __init__(self, endpoint_url, container):
        self.options = {
            "type": "azure",
            "account": ACCOUNT,
            "container": container,
            "key": KEY,
            "endpoint_url": endpoint_url,
        }
        login = {"account_name": ACCOUNT, "account_key": KEY}
        self.client = ContainerClient(endpoint_url, container, login, api_version="2025-05-05")
        self.client.create_container()

    def sas(self, permission="rwdl", expiry="2099-01-01"):
        container = self.options["container"]
        return generate_container_sas(ACCOUNT, container, KEY, permission=permission, expiry=expiry)

    def blob(self, path):
        return self.client.get_blob_client(self.path(path))

    def put(self, path, content, **options):
        self.blob(path).upload_blob(content, overwrite=True, **options)

    def take(self, path):
        self.blob(path).delete_blob()

    def files(self):
        names = self.client.list_blob_names(name_starts_with=f"{self.root}/")
        paths = [name.removeprefix(f"{self.root}/") for name in names]
        return {path: self.blob(path).download_blob().readall() for path in paths}
