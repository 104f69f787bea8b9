"""Two thousand seeded histories keep every promise. `python -m tests.simulator` runs more."""

import pytest

from tests.simulator.history import draw_history
from tests.simulator.shrinking import shrink
from tests.simulator.simulation import simulation
from tests.simulator.story import format_story

HISTORIES = 2000
CHUNK = 100


@pytest.mark.parametrize("first", range(0, HISTORIES, CHUNK))
def test_histories_keep_the_promises(first):
    refused = 0
    with simulation() as running:
        for history in map(draw_history, range(first, first + CHUNK)):
            result = running.run(history)
            refused += bool(result.refusal)
            if result.violations:
                small = shrink(history, running.run)
                pytest.fail(format_story(small, running.run(small)), pytrace=False)
    assert refused <= CHUNK // 20, "the loader refuses too many of the drawn rules"
