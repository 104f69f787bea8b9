"""Turns file events in local sources into hints. Scans stay the truth."""

import os
import threading
from contextlib import suppress

from watchdog import events
from watchdog.observers.api import EventEmitter, ObservedWatch
from watchdog.observers.inotify import InotifyObserver
from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

from filemover.backends.renaming import TEMPORARY_PREFIX
from filemover.engine.runner import Runner

# By default a file that is moved out holds back all later events for half a second.
InotifyMoveEventGrouper.delay = 0

_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class _Folder(events.FileSystemEventHandler):
    def __init__(self) -> None:
        self.runners: list[Runner] = []
        self.watch: ObservedWatch | None = None
        self.emitter: EventEmitter | None = None
        self.identity: tuple[int, int] | None = None
        """Of the folder that is being watched, which may since have been replaced."""
        self.complained = False

    def dispatch(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path if event.event_type == "moved" else event.src_path)
        if event.is_directory or isinstance(event, events.EventsLostEvent):
            self.identity = None
            for runner in self.runners:
                runner.request_scan()
        elif path and TEMPORARY_PREFIX not in path:
            renamed = event.event_type == "moved" and not event.is_synthetic
            for runner in self.runners:
                runner.hint(path, renamed=renamed)


class Watcher:
    def __init__(self) -> None:
        self._observer = InotifyObserver(generate_full_events=True)
        self._folders: dict[tuple[str, bool], _Folder] = {}
        self._lock = threading.Lock()
        self._observer.start()

    def watch(self, runner: Runner) -> None:
        """Call it before each scan: it also follows a folder that has been replaced."""
        rule = runner.route.rule
        path, recursive = rule.source.root, rule.recursive or rule.source.rest is not None
        with self._lock:
            folder = self._folders.setdefault((path, recursive), _Folder())
            if runner not in folder.runners:
                folder.runners = [*folder.runners, runner]
            try:
                status = os.stat(path)
                identity = (status.st_dev, status.st_ino)
                # A folder that is deleted and made again can get its old inode number.
                if identity != folder.identity or not (
                    folder.emitter and folder.emitter.is_alive()
                ):
                    self._unwatch(folder)
                    folder.watch = self._observer.schedule(
                        folder, path, recursive=recursive, event_filter=_EVENTS
                    )
                    emitters = self._observer.emitters
                    folder.emitter = next(each for each in emitters if each.watch is folder.watch)
                    folder.identity, folder.complained = identity, False
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                self._unwatch(folder)  # The scan reports it.
            except OSError as error:
                if not folder.complained:
                    runner.route.log.warning(
                        "unwatched",
                        cause=f"no events from {path}, so files wait for a scan: {error.strerror}",
                        remedy="raise fs.inotify.max_user_watches and max_user_instances",
                    )
                folder.complained = True

    def _unwatch(self, folder: _Folder) -> None:
        if folder.watch:
            with suppress(KeyError):
                self._observer.unschedule(folder.watch)
        folder.watch = folder.identity = None

    def forget_all(self) -> None:
        with self._lock:
            self._observer.unschedule_all()
            self._folders.clear()

    def stop(self) -> None:
        self._observer.stop()
