"""The engine's usual sequences of calls, for tests of one client."""

from contextlib import closing

from filemover.backends.base import Upload


def connect(site, **options):
    return closing(site.connection(**options).connect())


def upload_to(path, **options):
    return Upload(path, "token", scratch=None, remember=None, **options)


def deliver(store, path, content, **options):
    upload = upload_to(path, **options)
    store.stage(upload, iter([content]))
    if not upload.in_place:
        store.publish(upload)


def fetch(source, folder):
    """Return the files of a folder without subfolders, as {path: content}."""
    return {entry.path: b"".join(source.read(entry)) for entry in source.list(folder, False)}
