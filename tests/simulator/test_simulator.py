"""The simulator itself: it draws every key, repeats exactly, and notices what it should."""

import os
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from filemover.engine import rule_scheduler
from filemover.rules.destination import Archive, Destination
from filemover.rules.rule import Rule
from filemover.system import plugins
from tests.simulator.clients import FileClient
from tests.simulator.history import Step, draw_history
from tests.simulator.kernel import kernel
from tests.simulator.reverted_fixes import FAULTS
from tests.simulator.rules import NOT_DRAWN
from tests.simulator.shrinking import shrink
from tests.simulator.simulation import simulation
from tests.simulator.test_histories import HISTORIES


def drawn_rules():
    return [rule for seed in range(2000) for rule in draw_history(seed).rules.values()]


def test_every_key_is_drawn_or_has_a_reason():
    rules = drawn_rules()
    drawn = {
        Rule: rules,
        Destination: [each for rule in rules for each in rule["to"]],
        Archive: [rule["archive"] for rule in rules if isinstance(rule.get("archive"), dict)],
    }
    missing = {
        key
        for model, maps in drawn.items()
        for name, field in model.model_fields.items()
        if not any((key := field.alias or name) in each for each in maps)
    }
    assert missing == set(NOT_DRAWN)


def test_every_built_in_step_is_drawn():
    steps = [step for rule in drawn_rules() for step in rule.get("steps", ())]
    points = plugins.available("steps").values()
    built_in = {point.name for point in points if point.module.startswith("filemover.")}
    assert {step if isinstance(step, str) else next(iter(step)) for step in steps} == built_in


def test_a_history_repeats_whatever_ran_before_and_however_strings_hash():
    script = """
import re, sys
from tests.simulator.history import draw_history
from tests.simulator.simulation import simulation
from tests.simulator.story import format_story
with simulation() as running:
    seeds = sorted(range(25), reverse=sys.argv[1] == "2")
    stories = {seed: format_story(it := draw_history(seed), running.run(it)) for seed in seeds}
print(*(stories[seed] for seed in sorted(stories)), sep="\\n")
"""
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", script, number],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": number},
            text=True,
        )
        for number in "12"
    )
    assert one.count("delivered") > 25
    assert one == other


def test_nothing_of_a_killed_process_runs():
    ran = []

    def main():
        try:
            kernel.checkpoint("store call")
            ran.append("the rest")
        finally:
            ran.append("finally")

    kernel.reset(0)
    process = kernel.start_process("once", main)
    kernel.run(lambda: True, calls=1)
    kernel.kill(process)
    kernel.run(lambda: False)
    assert ran == []
    kernel.close()


def test_a_loss_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(FileClient, "publish", FileClient.discard)
    rule = {"description": "first", "from": "disk/in", "remove_source": "true", "settle": "2s"}
    rules = {"first": rule | {"to": [{"path": "disk/out1"}]}}
    steps = tuple(Step(action, 1) for action in ("wait", "new_file", "new_file", "work", "wait"))
    history = replace(draw_history(0), features=frozenset(), rules=rules, steps=steps)
    with simulation() as running:
        assert running.run(history).kind == "lost"
        small = shrink(history, running.run)
    assert [step.action for step in small.steps] == ["new_file"]
    assert "settle" not in small.rules["first"]


def test_the_text_of_each_fix_that_can_be_taken_out_is_still_found():
    package = Path(__file__).parents[2] / "filemover"
    edits = [edit for each in FAULTS.values() for edit in each.edits]
    assert [edit for edit in edits if (package / edit[0]).read_text().count(edit[1]) != 1] == []


def test_the_seed_of_each_fix_passes_while_the_fix_is_in():
    seeds = {each.seed for each in FAULTS.values() if each.seed >= HISTORIES}
    with simulation() as running:
        assert [each for each in seeds if running.run(draw_history(each)).violations] == []


def test_the_real_clock_and_threads_come_back():
    with simulation():
        assert rule_scheduler.time is not time
    assert (rule_scheduler.time, rule_scheduler.threading) == (time, threading)
