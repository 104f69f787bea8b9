"""The files that this process has just put in Drive or exported, shared by all its clients.

Drive cannot refuse a name that is taken, and its listings can lag. So clients take turns on a
name, and look up by id whatever one of them has made and no listing has shown yet.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

_MOST_REMEMBERED = 2000

_lock = threading.Lock()
_name_locks: WeakValueDictionary[tuple[str, str], threading.Semaphore] = WeakValueDictionary()
_unlisted: dict[str, tuple[str, str]] = {}
_export_md5s: dict[tuple[str, str], str] = {}


@contextmanager
def name_lock(parent: str, name: str) -> Iterator[None]:
    """Keep this process's other clients from giving a file this name during the block."""
    with _lock:
        lock = _name_locks.setdefault((parent, name), threading.Semaphore())
    with lock:
        yield


def note(file_id: str, parent: str, name: str) -> None:
    with _lock:
        _unlisted[file_id] = (parent, name)
        if len(_unlisted) > _MOST_REMEMBERED:
            del _unlisted[next(iter(_unlisted))]


def forget(file_id: str, name: str) -> None:
    """Forget a file that is listed or gone, unless a lagging listing shows its old name."""
    with _lock:
        if file_id in _unlisted and _unlisted[file_id][1] == name:
            del _unlisted[file_id]


def unlisted(parent: str, name: str | None) -> dict[str, str]:
    """Return the names, by id, of the new files that a listing of `parent` may lack."""
    with _lock:
        return {
            file_id: its_name
            for file_id, (its_parent, its_name) in _unlisted.items()
            if its_parent == parent and name in (None, its_name)
        }


def note_export(file_id: str, suffix: str, md5: str) -> None:
    with _lock:
        _export_md5s.pop((file_id, suffix), None)
        _export_md5s[file_id, suffix] = md5
        if len(_export_md5s) > _MOST_REMEMBERED:
            del _export_md5s[next(iter(_export_md5s))]


def export_md5(file_id: str, suffix: str) -> str | None:
    """Return the MD5 of the document as it was last read in this format."""
    return _export_md5s.get((file_id, suffix))
