"""Counts the sessions that each kill or cut of the soak breaks, and the doubts that it leaves."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_ESTABLISHED = "01"


@dataclass
class Cut:
    """One kill or cut. The counters are by destination: a kind of server, or a local rule."""

    kind: str
    sessions: Counter
    doubts: Counter = field(default_factory=Counter)

    @property
    def excess(self):
        return (self.doubts - self.sessions).total()


def open_connections(process_id):
    """Count a process's established TCP connections, by the port at their other end."""
    process, sockets = Path("/proc", str(process_id)), set()
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    rows = map(str.split, (process / "net/tcp").read_text().splitlines()[1:])
    return Counter(
        int(row[2].partition(":")[2], 16)
        for row in rows
        if row[3] == _ESTABLISHED and f"socket:[{row[9]}]" in sockets
    )


def report(cuts):
    """Print the totals and the worst case of each kind, and return the cuts over their bound."""
    print("\nSessions are the connections that were open, and one for each local worker.")
    print(f"{'':16}{'times':>7}{'sessions':>10}{'in doubt':>10}  worst case")
    for kind in sorted({cut.kind for cut in cuts}):
        own = [cut for cut in cuts if cut.kind == kind]
        sessions = sum(cut.sessions.total() for cut in own)
        doubts = sum(cut.doubts.total() for cut in own)
        worst = max(own, key=lambda cut: (cut.excess, cut.doubts.total()))
        case = ", ".join(
            f"{count} in doubt of {worst.sessions[place]} sessions ({place})"
            for place, count in worst.doubts.items()
        )
        print(f"{kind:16}{len(own):7,}{sessions:10,}{doubts:10,}  {case or '-'}")
    over = [cut for cut in cuts if cut.excess]
    print(f"more in doubt than sessions: {len(over)} times")
    return over
