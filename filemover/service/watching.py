"""Turns file events in sources into hints. Scans find whatever the events miss."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from watchdog import events
from watchdog.observers.api import EventEmitter
from watchdog.observers.inotify import InotifyObserver
from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

from filemover.backends.renaming import is_temporary
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.rules.schedule import Interval
from filemover.service.remote_watching import RemoteWatcher

# By default a file that is moved out holds back all later events for half a second.
InotifyMoveEventGrouper.delay = 0

# A dead share must not hold up the start. Folders left by then are watched before their next scan.
_LONGEST_START_SECONDS = 10.0

_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class _Folder(events.FileSystemEventHandler):
    def __init__(self, observer: InotifyObserver, root: str, recursive: bool) -> None:
        self._observer = observer
        # Without the slash, a symbolic link would be watched in place of its folder.
        self._path = os.path.join(root, "")
        self._recursive = recursive
        self._lock = threading.Lock()
        self._emitter: EventEmitter | None = None
        self._identity: tuple[int, int] | None = None
        """The device and inode of the watched folder, which may since have been replaced."""
        self._has_warned = False
        self.schedulers: Sequence[RuleScheduler] = ()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path if event.event_type == "moved" else event.src_path)
        if event.is_directory or isinstance(event, events.EventsLostEvent):
            self._identity = None
            for scheduler in self.schedulers:
                scheduler.request_scan()
        elif path and not is_temporary(path):
            renamed = event.event_type == "moved" and not event.is_synthetic
            for scheduler in self.schedulers:
                scheduler.hint(path, renamed=renamed)

    def renew(self) -> None:
        """Watch the folder that is now at the path, if a rule needs it. Blocks on a dead share."""
        with self._lock:
            if not (schedulers := self.schedulers):
                self._unwatch()
                return
            try:
                self._watch()
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                self._unwatch()  # The scan reports the error.
            except OSError as error:
                if not self._has_warned:
                    schedulers[0].context.log.warning(
                        "unwatched",
                        cause=f"no events from {self._path}, so files wait for a scan: "
                        f"{error.strerror}",
                        remedy="raise fs.inotify.max_user_watches and max_user_instances",
                    )
                self._has_warned = True

    def _watch(self) -> None:
        status = os.stat(self._path)
        identity = (status.st_dev, status.st_ino)
        # A folder that is deleted and made again can get its old inode number.
        if identity == self._identity and self._emitter and self._emitter.is_alive():
            return
        self._unwatch()
        watch = self._observer.schedule(
            self, self._path, recursive=self._recursive, event_filter=_EVENTS
        )
        self._emitter = next(each for each in self._observer.emitters.copy() if each.watch == watch)
        self._identity, self._has_warned = identity, False

    def _unwatch(self) -> None:
        if self._emitter:
            with suppress(KeyError):
                self._observer.unschedule(self._emitter.watch)
        self._emitter = None


class Watcher:
    def __init__(self) -> None:
        self._observer = InotifyObserver(generate_full_events=True)
        self._folders: dict[tuple[str, bool], _Folder] = {}
        self._remote: dict[str, RemoteWatcher] = {}
        self._observer.start()

    def use_rules(self, schedulers: Sequence[RuleScheduler]) -> None:
        """Watch these rules' folders. A local folder that was watched before misses no event."""
        wanted: dict[tuple[str, bool], list[RuleScheduler]] = {}
        remote: dict[str, RemoteWatcher] = {}
        for scheduler in schedulers:
            rule, pool = scheduler.context.rule, scheduler.context.source
            if not isinstance(rule.schedule, Interval):
                continue
            key = rule.source.root, rule.recursive or rule.source.rest is not None
            if pool.is_local:
                wanted.setdefault(key, []).append(scheduler)
            elif pool.traits.notifies and pool.connection.max_connections > 1:
                remote.setdefault(pool.name, RemoteWatcher(pool)).add(scheduler, *key)
        self._watch_remote(remote)
        folders = {key: _Folder(self._observer, *key) for key in wanted} | self._folders
        for key, folder in folders.items():
            folder.schedulers = wanted.get(key, ())
            for scheduler in folder.schedulers:
                scheduler.before_scan = folder.renew
        self._folders = {key: folders[key] for key in wanted}
        thread = threading.Thread(target=_renew, args=(folders.values(),), daemon=True)
        thread.start()
        thread.join(_LONGEST_START_SECONDS)

    def _watch_remote(self, watchers: dict[str, RemoteWatcher]) -> None:
        for each in self._remote.values():
            each.stop()
        self._remote = watchers
        for each in watchers.values():
            each.start()


def _renew(folders: Iterable[_Folder]) -> None:
    for folder in folders:
        folder.renew()
