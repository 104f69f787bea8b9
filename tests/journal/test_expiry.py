"""A pass of retention that reads only what is new finds just what a whole pass finds."""

import random
from types import SimpleNamespace

import pytest

from filemover.cli.context import working_engine
from filemover.config.loader import load
from filemover.core.delivery import Delivery
from filemover.core.records import Sighting
from filemover.core.variables import Variables
from filemover.engine import expiry
from filemover.engine.expiry import Expiry
from filemover.engine.ranking import Ranking
from filemover.journal.kept import Retained
from filemover.model import Entry


class History:
    """Writes to a journal what the workers of this and other processes would."""

    def __init__(self, context):
        self.context, self.journal, self.random = context, context.journal, random.Random(2)
        self.target, self.other = context.destinations
        self.expiry = Expiry(context, self.target)
        self.now, self.ids, self.scans = 1e9, [], []

    def change(self, transfer, **values):
        settings = ", ".join(f"{name} = ?" for name in values)
        sql = f"UPDATE transfers SET {settings} WHERE id = ?"
        self.journal.database.execute(sql, [*values.values(), transfer])

    def any_transfer(self):
        return self.journal.transfers.get(self.random.choice(self.ids[-12:]))

    def deliver(self, transfer, target, name, ours=True):
        row = Delivery(transfer, target.id, "", "output", self.context.id, "", name, "token")
        row.deliver(self.now, ours=ours)
        self.journal.deliveries.save([row])

    def finish(self, transfer):
        self.change(transfer, state="done", due=None, outcome="delivered", finished_at=self.now)

    def arrive(self, like=None, found_at=None, name=None, ours=True, finishes=True):
        key = str(len(self.ids))
        path = like.path if like else f"{self.random.choice('aab')}/{key}"
        mtime = like.mtime if like else len(self.ids) - self.random.choice([0, 0, 0, 3, 50])
        self.scans.append(found_at or self.now - 0.5)
        sighting = Sighting(Entry(key, key, 1, mtime, "stamp"), path, self.now)
        self.journal.transfers.add(self.context.id, "", [sighting], self.scans[-1], "")
        self.ids.append(transfer := self.journal.transfers.last_id())
        self.deliver(transfer, self.target, name or f"/out/{transfer}", ours)
        if self.random.random() < 0.5:
            self.deliver(transfer, self.other, f"/all/{transfer}")
        if finishes:
            self.finish(transfer)

    def arrive_with_earlier_scan(self):
        self.arrive(found_at=self.random.choice(self.scans[-3:]))

    def resend(self):
        self.arrive(like=self.any_transfer())

    def replace(self):
        ours, finishes = self.random.choices([True, False], k=2)
        self.arrive(name=f"/out/{self.any_transfer().id}", ours=ours, finishes=finishes)

    def reopen(self):
        self.change(self.any_transfer().id, state="waiting", outcome=None, finished_at=None)

    def finish_late(self):
        for transfer in self.journal.kept.open_transfers(self.context.id):
            self.finish(transfer)

    def touch(self):
        self.change(self.any_transfer().id, mtime=self.random.choice([-1, 1e6]))
        self.journal.kept.note_revision(self.context.id)

    def disown(self, transfers, target):
        rows = [it for it in self.journal.deliveries.of(transfers) if it.target == target.id]
        for row in (rows := [each for each in rows if each.ours]):
            row.disown(was_removed=True)
        self.journal.deliveries.save(rows)
        self.journal.kept.note_revision(self.context.id)

    def prune_in_another_process(self):
        self.disown([self.any_transfer().id], self.target)

    def prune_another_target(self):
        self.disown([self.any_transfer().id], self.other)
        self.expiry.note_own_revision()

    def arrive_by_a_slow_clock(self):
        self.now -= 4
        self.random.choice([self.arrive, self.replace])()
        self.now += 4

    def step(self):
        self.now += 1
        unusual = [
            *(self.arrive_with_earlier_scan, self.resend, self.replace, self.reopen, self.touch),
            *(self.finish_late, self.finish_late, self.arrive_by_a_slow_clock),
            *(self.prune_in_another_process, self.prune_another_target),
        ]
        is_unusual = self.ids and self.random.random() < 0.2
        with self.journal.commit(durable=False):
            (self.random.choice(unusual) if is_unusual else self.arrive)()
        self.now += 0.25

    def prune(self):
        expired = self.expiry.find()
        assert expired == Expiry(self.context, self.target).find()
        removed = [each for each in expired if self.random.random() < 0.9]
        with self.journal.commit(durable=False):
            self.disown(removed, self.target)
        self.expiry.note_own_revision()
        return len(removed)


@pytest.mark.parametrize(
    "keys", [{"keep_last": 3}, {"keep_last": 2, "keep_for": "9s"}, {"keep_for": "7s"}], ids=str
)
def test_a_pass_that_remembers_finds_what_a_whole_pass_finds(project, monkeypatch, keys):
    project.rule(to=[{"path": "out", **keys}, "all"], remove_source=True)
    with working_engine(load(project.rules_file)) as engine:
        history = History(engine.contexts["job"])
        clock = SimpleNamespace(time=lambda: history.now, monotonic=lambda: 0)
        monkeypatch.setattr(expiry, "time", clock)
        monkeypatch.setattr(expiry, "_FEWEST_REMEMBERED", 1)
        pruned = whole_passes = 0
        for _ in range(400):
            for _ in range(history.random.choice([0, 1, 1, 3])):
                history.step()
            pruned += history.prune()
            whole_passes += bool(history.expiry.compared)
    assert pruned > 300 and whole_passes < 200


def test_the_heaps_give_up_what_two_sorts_would():
    chance = random.Random(0)
    for _ in range(300):
        files = [
            Retained(number, chance.choice("abc"), *chance.choices(range(4), k=2), 0, 0, is_current)
            for number, is_current in enumerate(chance.choices([True, True, False], k=12))
        ]
        scans, arrived = {}, {}
        for each in files:
            scan = scans.setdefault(each.found_at, each.transfer)
            arrived.setdefault((each.mtime, each.path), scan)
        by_date = sorted({(each.mtime, each.path) for each in files if each.is_current})
        last = {*by_date[-2:], *sorted(by_date, key=arrived.get)[-2:]}
        surplus = [it for it in files if not it.is_current or (it.mtime, it.path) not in last]
        assert Ranking(2, files, Variables()).surplus(1) == surplus
