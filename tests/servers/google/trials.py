"""Short ways for the tests of Drive and Sheets to use a client as the engine does."""

import secrets

from filemover.backends.base import Upload
from filemover.model import Entry


def stage(store, path, content=b"ours", **options):
    upload = new_upload(path, **options)
    store.stage(upload, iter([content]))
    return upload


def new_upload(path, **options):
    return Upload(path, secrets.token_hex(4), scratch=None, remember=lambda _: None, **options)


def journalled(upload):
    """Return an upload with only the fields that are known after a crash."""
    return Upload(upload.path, upload.token, upload.scratch, upload.remember, upload.handle)


def read_all(source, folder=""):
    """Return each file in the folder as (path, content), in order."""
    entries = [each for each in source.list(folder, False) if isinstance(each, Entry)]
    return sorted((entry.path, b"".join(source.read(entry))) for entry in entries)
