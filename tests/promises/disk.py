"""Replays a trace of system calls, and knows at each moment what a power cut would leave.

It assumes the least that POSIX allows: content is on disk after a sync of its file, and a name, or
its removal, after a sync of its folder. Anything may also get there sooner.
"""

import os
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tests.servers import debian

_CALLS = "/^(open(at)?|p?write(64)?|ftruncate|f(data)?sync|syncfs|(rename|unlink|mkdir)(at2?)?)$"
_SUCCESS = re.compile(r"([\d.]+) (\w+)\((.*)\) += \d")
_BYTES = r"((?:\\x..)*)"
_ARGUMENT = re.compile(rf'<{_BYTES}>(?:\(deleted\))?|"{_BYTES}"')


def strace(output, calls=_CALLS):
    """Return the words to put before a command, so that strace records its calls."""
    program, variables = debian.program("strace", "strace")
    return [
        *("env", *(f"{name}={value}" for name, value in variables.items()), program),
        *("-f", "--seccomp-bpf", "-y", "-xx", "-ttt", "-s", "65536"),
        *("-e", f"trace={calls}", "-o", str(output)),
    ]


class Call(NamedTuple):
    time: float
    name: str
    """The call's name, without the endings that differ between processors, such as `at`."""
    descriptors: list
    strings: list
    text: str

    @property
    def paths(self):
        """The files that the call acts on."""
        if self.name not in ("open", "rename", "unlink", "mkdir"):
            return self.descriptors[:1]
        folder = self.descriptors[0] if self.descriptors else Path("/")
        return [folder / os.fsdecode(each) for each in self.strings]


def _whole_lines(trace):
    """Yield the trace's lines, and rejoin the ones that another thread's line has split."""
    unfinished = {}
    for line in trace.read_text().splitlines():
        thread, text = line.split(maxsplit=1)
        if text.endswith(" <unfinished ...>"):
            unfinished[thread] = text.removesuffix(" <unfinished ...>")
        elif " resumed>" in text:
            yield unfinished.pop(thread) + text.partition(" resumed>")[2]
        else:
            yield text


def read_calls(trace):
    """Return the calls that succeeded, in the order in which they began."""
    calls = []
    for line in _whole_lines(trace):
        if found := _SUCCESS.match(line):
            time, name, text = found.groups()
            call = Call(float(time), re.sub(r"(at2?|64)$", "", name), [], [], text)
            for argument in _ARGUMENT.finditer(text):
                raw = bytes.fromhex(argument[argument.lastindex].replace("\\x", ""))
                if argument.lastindex == 1:
                    call.descriptors.append(Path(os.fsdecode(raw)))
                else:
                    call.strings.append(raw)
            calls.append(call)
    return sorted(calls, key=lambda call: call.time)


class Disk:
    """One file system. The journal must be made during the trace, since it is rebuilt from it."""

    def __init__(self, journal, files):
        self.files = set(files)
        self.unsynced_content = set()
        self.unsynced_names = set()
        self._journal_files = (journal, Path(f"{journal}-wal"))
        self._written = {path: bytearray() for path in self._journal_files}
        self._synced = dict.fromkeys(self._journal_files, b"")
        self._answers = {}

    def holds(self, path):
        """Return True if the file is sure to survive a power cut, whole and under that name."""
        is_named = self.unsynced_names.isdisjoint([path, *path.parents])
        return path in self.files and is_named and path not in self.unsynced_content

    def lacks(self, path):
        return path not in self.files and path not in self.unsynced_names

    def is_journal_write(self, call):
        return call.name == "pwrite" and call.paths[0] in self._written

    def journal_may_say(self, sql):
        """Return a query's rows as if every write to the journal had reached the disk."""
        return self._ask(tuple(map(bytes, self._written.values())), sql)

    def journal_is_sure_to_say(self, sql):
        """Return a query's rows as if only the synced writes had reached the disk."""
        is_named = {p: self.unsynced_names.isdisjoint([p, *p.parents]) for p in self._synced}
        return self._ask(tuple(it if is_named[p] else b"" for p, it in self._synced.items()), sql)

    def _ask(self, contents, sql):
        if (contents, sql) not in self._answers:
            with tempfile.TemporaryDirectory() as folder:
                for name, content in zip(("db", "db-wal"), contents, strict=True):
                    Path(folder, name).write_bytes(content)
                with closing(sqlite3.connect(Path(folder, "db"))) as database:
                    is_made = database.execute("PRAGMA table_info(deliveries)").fetchall()
                    rows = database.execute(sql).fetchall() if is_made else []
            self._answers[contents, sql] = rows
        return self._answers[contents, sql]

    def apply(self, call):
        path = call.paths[0]
        if call.name == "mkdir" or (call.name == "open" and "O_CREAT" in call.text):
            if path not in self.files:
                self.files.add(path)
                self.unsynced_names.add(path)
        elif call.name in ("write", "pwrite", "ftruncate"):
            self._write(path, call)
        elif call.name in ("rename", "unlink"):
            self.files = self.files - {path} | set(call.paths[1:])
            self.unsynced_names.update(call.paths)
            if path in self.unsynced_content:
                self.unsynced_content.update(call.paths)
        elif call.name in ("fsync", "fdatasync"):
            self._sync({path}, {each for each in self.unsynced_names if each.parent == path})
        elif call.name == "syncfs":
            self._sync(set(self.unsynced_content), set(self.unsynced_names))

    def _write(self, path, call):
        self.unsynced_content.add(path)
        if (content := self._written.get(path)) is not None:
            offset = int(call.text.rpartition(", ")[2])
            content.extend(bytes(max(offset - len(content), 0)))
            if call.name == "ftruncate":
                del content[offset:]
            else:
                content[offset : offset + len(call.strings[0])] = call.strings[0]

    def _sync(self, contents, names):
        self.unsynced_content -= contents
        self.unsynced_names -= names
        for path in contents & self._written.keys():
            self._synced[path] = bytes(self._written[path])
