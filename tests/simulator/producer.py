"""Writes files into the source folder, well or badly, but always honestly with its markers."""

import hashlib

from tests.simulator import contents
from tests.simulator.kernel import kernel
from tests.simulator.routing import rules_taking
from tests.simulator.rules import SHARED_LIST
from tests.simulator.servers import FILEMOVER, File, folder_of

_ME = "producer"
_SHORTEST_USUAL_SETTLE = 5
_LONGEST_SETTLE = 60
_MONTH = 30 * 86400
_SECONDS_PER_FILE = 0.001
# Servers with whole seconds must be able to tell one version from the next.
SECONDS_PER_REWRITE = 1.1


def _in_other_case(path):
    folder, _, name = path.rpartition("/")
    return f"{folder}/{name[0].swapcase()}{name[1:]}"


class Producer:
    """Each public method is one step of a history, and returns what it did, or None."""

    def __init__(self, server, ledger, features):
        self._server = server
        self._ledger = ledger
        self._features = features
        rules = [rule for rule in ledger.versions[0] if rule.source.role == "in"]
        self._place = rules[0].source
        self._sidecars = sorted(
            {each for rule in rules for each in (*rule.sidecars, *rule.companions)}
        )
        self._has_subfolder = any("recursive" in rule.keys for rule in rules)
        self._last_number = 0
        self._written = {}
        """The last file that the producer wrote at each path."""
        self._unfinished = {}
        """The paths that lack their sidecars, each with its whole content."""
        self._abandoned = None
        self._listed = {}
        self.known_markers = set()
        """The markers that every rule has seen beside their own version."""
        server.folders.add("in")

    @property
    def has_unfinished_files(self):
        return bool(self._unfinished)

    def _number(self):
        self._last_number += 1
        return self._last_number

    def _new_path(self, random, suffix):
        folder = "in/sub" if self._has_subfolder and random.random() < 0.3 else "in"
        return f"{folder}/{random.choice(('pay', 'inv'))}_{self._last_number + 1}{suffix}"

    def _content(self, path, random):
        if path.endswith((".zip", ".tgz")):
            stem = path.rpartition("/")[2].rpartition(".")[0]
            names = (f"{stem}a.csv", random.choice((f"{stem}b.csv", f"{stem}a.csv.ok")))
            members = {name: contents.text(self._number()) for name in names}
            if path.endswith(".tgz"):
                return contents.gzipped(contents.tarred(members))
            return contents.zipped(members)
        text = contents.text(self._number())
        if path.endswith(".zst"):
            return contents.zstd.compress(text)
        return contents.gzipped(text) if path.endswith(".gz") else text

    def new_file(self, random):
        suffixes = [".csv", ".pdf"]
        suffixes += [".csv.gz"] * ("gunzip" in self._features)
        suffixes += [".zip", ".zip"] * ("unzip" in self._features)
        suffixes += [".csv.zst"] * ("decompress" in self._features)
        suffixes += [".tgz", ".tgz"] * ("untar" in self._features)
        path = self._new_path(random, random.choice(suffixes))
        return self._write(path, self._content(path, random), random)

    def burst(self, random):
        return "; ".join(self.new_file(random) for _ in range(4))

    def new_version(self, random):
        if not (paths := [path for path, file in self._written.items() if file.data]):
            return None
        path = random.choice(paths[-3:])
        return self._write(path, self._content(path, random), random)

    def other_case(self, random):
        """Write a second file, whose name differs from an earlier one's only in letter case."""
        if not (paths := [path for path, file in self._written.items() if file.data]):
            return None
        has_late_sidecars = self._sidecars and self._features & {"late_sidecar", "slow_writer"}
        if has_late_sidecars and "ignores_case" in self._server.habits:
            return None  # There the one file's marker is also the other's.
        path = _in_other_case(random.choice(paths[-3:]))
        return self._write(path, self._content(path, random), random)

    def change_case(self, random):
        """Rename a file that has yet to settle. It may then go only under its new name."""
        if self._sidecars or not (old := self._choose_present(random, (".csv", ".pdf"))):
            return None
        file, new = self._server.files[old], _in_other_case(old)
        settles_soon = any("settle" in rule.keys for rule in self._ledger.all_rules())
        is_new = kernel.now - self._ledger.offers[file].came_at < _SHORTEST_USUAL_SETTLE
        if settles_soon or not is_new or file.was_read or file.is_open or not file.data:
            return None
        if new in self._written:
            return None
        self._server.remove(old, _ME)
        self._ledger.offers[file].counts_as_new = False
        self._written[new] = self._put(new, file.data, file.mtime)
        self._written[new].number = file.number
        del self._written[old]
        return f"renames {old} to {new}"

    def same_stamp(self, random):
        """Replace a file with another of the same size and time."""
        if self._sidecars or not (path := self._choose_present(random, (".csv", ".pdf"))):
            return None
        old = self._server.files[path]
        if not old.data or old.is_open:
            return None
        data = contents.text(self._number(), len(old.data) - len(contents.text(1)) + 1)
        file = self._written[path] = self._put(path, data, old.mtime)
        self._ledger.note_same_stamp(old, file, self._server.habits)
        return f"replaces {path} by content {self._last_number}, with the same size and time"

    def old_date(self, random):
        path = self._new_path(random, ".csv")
        data = self._content(path, random)
        return self._write(path, data, random, mtime=self._server.now - _MONTH) + ", a month old"

    def empty_file(self, random):
        return self._write(f"in/pay_empty{self._number()}.csv", b"", random)

    def damaged(self, random):
        suffix = ".zip" if "unzip" in self._features else ".csv.gz"
        path = self._new_path(random, suffix)
        self._ledger.damaged.add(number := self._number())
        return self._write(path, contents.damaged(number, suffix), random) + ", damaged"

    def slow_writer(self, random):
        if "no_rename" in self._server.habits:
            return None
        path = "new_version" in self._features and self._choose_present(random, (".csv", ".pdf"))
        if path and (seen := [it.path for it in self.ready_files() if it.seen_at and it.file.data]):
            path = seen[-1] if seen[-1].endswith((".csv", ".pdf")) else path
        path = path if path and "_empty" not in path else self._new_path(random, ".csv")
        return self._begin_writing(path, random)

    def abandon_upload(self, random):
        """Delete a file that is half written, and leave the marker of the version before."""
        files = self._server.files
        if not (paths := [it for it in self._unfinished if it in files and files[it].is_open]):
            return None
        self._abandoned = path = random.choice(paths)
        del self._unfinished[path], self._written[path]
        self._server.remove(path, _ME)
        return f"gives up writing {path}, and deletes it"

    def upload_again(self, random):
        path, self._abandoned = self._abandoned, None
        return path and self._begin_writing(path, random)

    def _begin_writing(self, path, random):
        for marker in self._sidecar_paths(path, (".done", ".xml")):
            # No reader could tell which version a marker is for that it has never seen.
            if (
                marker in self._server.files
                and self._server.files[marker] not in self.known_markers
            ):
                self._server.remove(marker, _ME)
        data = self._unfinished[path] = self._content(path, random)
        self._listed.pop(path, None)
        self._written[path] = self._put(path, data[: len(data) // 2], is_open=True)
        return f"begins to write content {self._last_number} to {path}"

    def finish(self, random):
        if not self._unfinished:
            return None
        path = random.choice(list(self._unfinished))
        data, file = self._unfinished.pop(path), self._written[path]
        kernel.now += SECONDS_PER_REWRITE
        if file.is_open:
            self._server.finish(file, data)
        if self._server.files.get(path) is file:
            self._write_sidecars(path, data)
        return f"finishes {path}"

    def finish_all(self, random):
        return "; ".join(self.finish(random) for _ in list(self._unfinished))

    def take_away(self, random):
        if not (path := self._choose_present(random)) or path in self._unfinished:
            return None
        self._server.remove(path, _ME)
        return f"takes {path} away"

    def put_back(self, random):
        gone = [
            path
            for path, file in self._written.items()
            if self._ledger.offers[file].gone_by in (_ME, FILEMOVER)
            and path not in self._unfinished
        ]
        if not gone:
            return None
        path = random.choice(gone)
        return self._write(path, self._written[path].data, random) + " again"

    def _choose_present(self, random, suffixes=""):
        files = self._server.files
        paths = [path for path in self._written if path in files and path.endswith(suffixes)]
        return random.choice(paths[-3:]) if paths else None

    def _put(self, path, data, mtime=None, *, is_open=False):
        is_rewrite = self._ledger.offers_at(self._place, path.removeprefix("in/"))
        kernel.now += SECONDS_PER_REWRITE if is_rewrite else _SECONDS_PER_FILE
        file = File(data, mtime or self._server.now, _ME, is_open=is_open)
        self._server.put(path, file)
        return file

    def _write(self, path, data, random, mtime=None):
        self._listed.pop(path, None)
        file = self._written[path] = self._put(path, data, mtime)
        description = f"writes {path} {self._ledger.offers[file].numbers}"
        if self._sidecars and "late_sidecar" in self._features and random.random() < 0.4:
            self._unfinished[path] = data
            return f"{description} without its sidecars"
        self._unfinished.pop(path, None)
        self._write_sidecars(path, data)
        return description

    def _sidecar_paths(self, path, suffixes=""):
        name = path.rpartition("/")[2]
        names = [each.format(name=name, stem=name.partition(".")[0]) for each in self._sidecars]
        return [f"{folder_of(path)}/{each}" for each in names if each.endswith(suffixes)]

    def _write_sidecars(self, path, data):
        self._listed[path] = f"{hashlib.md5(data).hexdigest()}  {path.rpartition('/')[2]}\n"
        for sidecar in self._sidecar_paths(path):
            if sidecar.endswith(SHARED_LIST):
                beside = [it for it in self._listed if folder_of(it) == folder_of(path)]
                text = "".join(self._listed[each] for each in beside).encode()
                self._ledger.sidecar_writes[text] += 1
            elif sidecar.endswith(".xml"):
                text = contents.text(self._number())
            else:
                text = self._listed[path].encode() if sidecar.endswith(".md5") else b""
            self._put(sidecar, text)

    def ready_files(self):
        """Return the offers that are whole and have their sidecars, each with its markers."""
        files = self._server.files
        return {
            self._ledger.offers[file]: [files.get(each) for each in self._sidecar_paths(path)]
            for path, file in self._written.items()
            if files.get(path) is file and path not in self._unfinished
        }

    def note_seen(self, ready, rules, began_at):
        """Note that these rules have made an undisturbed scan since `ready_files` gave `ready`."""
        rules = [rule for rule in rules if "older_than" not in rule.keys]
        for offer, markers in ready.items():
            taking = rules_taking(self._ledger.versions[-1], offer)
            for family in (rule.family for rule in taking if rule in rules):
                if began_at > offer.seen_at.setdefault(family, kernel.now) + _LONGEST_SETTLE:
                    offer.queued_under.add(family)
            if taking and all(rule in rules for rule in taking):
                self.known_markers.update(markers)
