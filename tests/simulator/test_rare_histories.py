"""Histories that once failed, and are too rare for the seeded ones to guard against."""

from dataclasses import replace

from tests.simulator.history import Step, draw_history
from tests.simulator.simulation import simulation
from tests.simulator.telling import tell


def test_the_half_of_a_disabled_rule_takes_over_from_its_killed_worker():
    rules = {"first": {"description": "first", "from": "near:in", "to": [{"path": "far:out1"}]}}
    habits = {"disk": ["local"], "near": [], "far": []}
    # These seeds kill the worker in a batch, and disable the half that has the old name.
    actions = ("new_file", "kill", "split", "disable")
    steps = tuple(Step(action, seed) for seed, action in enumerate(actions, 370))
    history = replace(
        draw_history(0), features=frozenset(), habits=habits, sessions=1, rules=rules, steps=steps
    )
    with simulation() as running:
        result = running.run(history)
    story = tell(history, result)
    assert "still at work on it" in story
    assert not result.violations, story
