"""A new folder in a real Drive, which the environment names. See docs/testing.md."""

import os
import secrets

import google.auth
from googleapiclient.discovery import build
from googleapiclient.http import MediaInMemoryUpload

from filemover.text import names
from tests.servers.google.accounts import DRIVE_SCOPE
from tests.servers.google.files import FOLDER
from tests.servers.site import Site


class OwnDriveSite(Site):
    def __init__(self):
        key_file = os.path.abspath(os.environ["FILEMOVER_TEST_DRIVE_CREDENTIALS"])
        self.options = {"type": "drive", "credentials_file": key_file}
        credentials, _ = google.auth.load_credentials_from_file(key_file, [DRIVE_SCOPE])
        if user := os.environ.get("FILEMOVER_TEST_DRIVE_IMPERSONATE"):
            self.options["impersonate"] = user
            credentials = credentials.with_subject(user)
        self._files = build("drive", "v3", credentials=credentials).files()
        parent = os.environ["FILEMOVER_TEST_DRIVE_FOLDER"]
        self._top = self._create(parent, f"filemover-test-{secrets.token_hex(4)}", FOLDER)
        self.options["folder_id"] = self._top

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call("update", fileId=self._top, body={"trashed": True})

    def _call(self, method, **parameters):
        request = getattr(self._files, method)(supportsAllDrives=True, **parameters)
        return request.execute(num_retries=5)

    def _create(self, parent, name, mime_type, **media):
        body = {"name": name, "parents": [parent], "mimeType": mime_type}
        return self._call("create", body=body, **media)["id"]

    def _children(self, folder):
        page = {"nextPageToken": None}
        while "nextPageToken" in page:
            page = self._call(
                "list",
                q=f"'{folder}' in parents and trashed = false",
                includeItemsFromAllDrives=True,
                pageToken=page["nextPageToken"],
            )
            yield from page["files"]

    def _child(self, folder, name):
        return next((file["id"] for file in self._children(folder) if file["name"] == name), None)

    def _place(self, path):
        *folders, name = path.split("/")
        parent = self._top
        for folder in folders:
            parent = self._child(parent, folder) or self._create(parent, folder, FOLDER)
        return parent, name

    def put(self, path, content):
        parent, name = self._place(path)
        media = MediaInMemoryUpload(content, resumable=bool(content))
        if file := self._child(parent, name):
            self._call("update", fileId=file, media_body=media)
        else:
            self._create(parent, name, media.mimetype(), media_body=media)

    def take(self, path):
        self._call("update", fileId=self._child(*self._place(path)), body={"trashed": True})

    def files(self):
        return dict(self._walk(self._top, ""))

    def _walk(self, folder, path):
        for file in self._children(folder):
            below = names.join(path, file["name"])
            if file["mimeType"] == FOLDER:
                yield from self._walk(file["id"], below)
            else:
                yield below, self._call("get_media", fileId=file["id"])
