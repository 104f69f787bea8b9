"""Under `once --set`, a file reaches only the customer that it was meant for."""

from filemover.config import loader
from filemover.core.variables import Variables
from tests.simulator.customers import customer_histories

SEEDS = range(25)


def test_each_file_reaches_only_its_own_customer():
    with customer_histories() as play:
        for violations, story in map(play, SEEDS):
            assert not violations, story


def test_the_oracle_finds_a_leak_if_transfers_do_not_keep_their_values(monkeypatch):
    monkeypatch.setattr(loader, "used_variables", lambda *_: Variables())
    with customer_histories() as play:
        assert any(it.startswith("leak") for seed in SEEDS for it in play(seed)[0])
