"""Makes servers and commands fail, and heals them."""

from typing import NamedTuple

from tests.simulator.kernel import kernel
from tests.simulator.mail import RECIPIENTS


class Cut(NamedTuple):
    """How a request that changes something fails."""

    takes_effect: bool
    is_answered: bool
    """True if a server that publishes in one request answers 500. Otherwise no reply comes."""


class Faults:
    """Each public method is one step of a history, and returns what it did."""

    def __init__(self, world):
        self._world = world

    def _likely_servers(self):
        rules = self._world.ledger.versions[-1]
        targets = [self._world.servers[place.server] for it in rules for place, _ in it.targets]
        return [*targets, *targets, self._world.source]

    def outage(self, random):
        if random.random() < 0.4:
            self._world.workers.interrupt(random)
        server = random.choice(self._likely_servers())
        server.fault = random.choice(("down", "down", "full", "refusing"))
        return f"{server.name} is {server.fault}"

    def cut(self, random):
        if not (servers := [each for each in self._likely_servers() if each.name != "disk"]):
            return None
        server, cut = random.choice(servers), Cut(random.random() < 0.6, random.random() < 0.6)
        server.cuts += [None] * random.choice((0, 0, 1, 1, 2, 3, 5, 7)) + [cut]
        return f"change number {len(server.cuts)} at {server.name} will meet a {cut}"

    def refuse_recipient(self, random):
        refusals = {random.choice(RECIPIENTS): random.choice(("450 try later", "550 unknown"))}
        self._world.servers["far"].refusals = refusals
        return f"far refuses {refusals}"

    def set_clock_back(self, random):
        if random.random() < 0.5:
            self._world.workers.interrupt(random)
        kernel.set_back += (seconds := random.choice((20, 1000, 7200, 2 * 86400)))
        return f"the host's clock is set back by {seconds} seconds"

    def mishap(self, random):
        mishaps = self._world.host.programs.mishaps
        mishaps.append(random.choice(("fails", "hangs", "hangs after its work")))
        return f"command number {len(mishaps)} from now {mishaps[-1]}"

    def heal(self, random):
        mishaps, servers = self._world.host.programs.mishaps, self._world.servers.values()
        has_faults = mishaps or any(it.fault or it.cuts or it.refusals for it in servers)
        mishaps.clear()
        for server in servers:
            server.fault, server.cuts, server.refusals = None, [], {}
        return "all are healed" if has_faults else None
