"""A file that passes from rule to rule is neither lost nor repeated."""

from filemover.engine.pipeline.prepare import repeats
from tests.simulator.takeovers import draw_steps, takeover_histories

SEEDS = [*range(40), 1079, 1133, 1466]


def test_each_file_comes_to_each_place_once():
    with takeover_histories() as play:
        for seed in SEEDS:
            violations, story = play(seed, draw_steps(seed))
            assert not violations, story


def test_the_oracle_finds_a_duplicate_if_no_file_is_held(monkeypatch):
    for check in ("refuse_repeat", "refuse_repeats_in"):
        monkeypatch.setattr(repeats, check, lambda *_: None)
    with takeover_histories() as play:
        found = (each for seed in SEEDS for each in play(seed, draw_steps(seed))[0])
        assert any(each.startswith("duplicate") for each in found)
