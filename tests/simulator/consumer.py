"""Takes files from the destinations, and leaves files of its own there."""

from tests.simulator.kernel import AN_INSTANT, kernel
from tests.simulator.routing import place_of
from tests.simulator.servers import File, is_temporary

_ME = "consumer"


class Consumer:
    def __init__(self, servers, ledger, features, is_working):
        self._is_working = is_working
        self._servers = servers
        self._ledger = ledger
        self.has_taken_files = False
        if "eager_consumer" in features:
            ledger.on_arrival = self._take_at_once

    def _take_at_once(self, server, arrival):
        if arrival.place.role == "out":
            server.remove(arrival.path, _ME)
            self.has_taken_files = True

    def take_all(self, random):
        taken = []
        for server in self._servers.values():
            for path in list(server.files):
                if self._may_take(server, path):
                    server.remove(path, _ME)
                    taken.append(f"{server.name}:{path}")
                    self.has_taken_files = True
        return f"takes {', '.join(taken)}" if taken else None

    def _may_take(self, server, path):
        place = place_of(server.name, path)
        if place.role != "out" or is_temporary(path):
            return False
        # With `atomic: false` and `verify: none`, nothing could notice that a fragment was taken.
        is_unverified = (keys.get("verify") == "none" for _, keys in self._ledger.writers_of(place))
        return not (server.files[path].is_open and any(is_unverified))

    def foreign(self, random):
        """Put a file at a name that filemover is likely to want."""
        rules, offers = self._ledger.versions[-1], list(self._ledger.offers.values())
        places = [place for rule in rules for place, _ in rule.targets if place.role == "out"]
        if not (places and offers):
            return None
        place = random.choice(places)
        path = f"{place.folder}/{random.choice(offers[-4:]).relative_path}"
        server = self._servers[place.server]
        if path in server.files or "posts" in server.habits:
            return None
        is_in_place = any("atomic" in keys for _, keys in self._ledger.writers_of(place))
        arrivals = (it for it in self._ledger.arrivals.values() if it.path == path)
        if is_in_place and any(kernel.now - each.at < AN_INSTANT for each in arrivals):
            return None  # Until the upload is verified, this file would pass for its damaged copy.
        # Where stamps are fine enough to tell, it has the size of the copy that it follows.
        sizes = [
            len(it.data) for it in self._ledger.arrivals.values() if it.path == path and it.data
        ]
        is_settled = not self._is_working() and "whole_seconds" not in server.habits
        data = b"?" * sizes[-1] if sizes and is_settled else b"someone else's"
        server.put(path, File(data, kernel.now, _ME))
        return f"writes a file of its own to {place.server}:{path}"
