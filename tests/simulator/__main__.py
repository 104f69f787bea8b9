"""Runs a range of seeds, or replays one. See docs/simulator.md."""

import argparse
import sys
import time
from collections import defaultdict
from multiprocessing import Pool
from pathlib import Path

from tests.simulator.history import draw_history
from tests.simulator.shrinking import shrink
from tests.simulator.simulation import simulation
from tests.simulator.story import digest, format_story

_SEEDS_PER_TASK = 500
_SEEDS_SHOWN = 8


def _seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end))


def _run_seeds(seeds):
    """Return the failures, a line for each history that ran, and the processor's time."""
    failures, traces = [], []
    with simulation() as running:
        started = time.process_time()
        for seed in seeds:
            result = running.run(draw_history(seed))
            if not result.refusal:
                traces.append(f"{seed} {digest(result)}\n")
            if result.violations:
                failures.append((seed, result.violations[0]))
    return failures, traces, time.process_time() - started


def _survey(seeds, processes, traces_file):
    tasks = [seeds[at : at + _SEEDS_PER_TASK] for at in range(0, len(seeds), _SEEDS_PER_TASK)]
    by_kind, traces, seconds = defaultdict(list), [], 0
    with Pool(processes) as pool:
        for failures, ran, took in pool.imap(_run_seeds, tasks):
            traces += ran
            seconds += took
            for seed, violation in failures:
                by_kind[violation.kind].append((seed, violation.detail))
    if traces_file:
        traces_file.write_text("".join(traces))
    for kind, failures in sorted(by_kind.items()):
        print(f"{kind}: {len(failures)}, at", *(seed for seed, _ in failures[:_SEEDS_SHOWN]))
        print(f"    {failures[0][1]}")
    failed = sum(map(len, by_kind.values()))
    print(f"{len(traces)} histories ran, and {failed} failed.", end=" ")
    print(f"Each took {1000 * seconds / len(seeds):.1f} ms.", end=" ")
    print(f"The loader refused the rules of {len(seeds) - len(traces)} more.")
    return bool(failed)


def _find_first(seeds):
    with simulation() as running:
        for seed in seeds:
            if kind := running.run(draw_history(seed)).kind:
                print(f"{kind}: 1, at {seed}")
                return True
    print("No history failed.")
    return False


def _replay(seeds, is_whole):
    has_failed = False
    with simulation() as running:
        for history in map(draw_history, seeds):
            if running.run(history).violations:
                has_failed = True
                history = history if is_whole else shrink(history, running.run)
            print(format_story(history, running.run(history)), end="\n\n")
    return has_failed


def main():
    parser = argparse.ArgumentParser("python -m tests.simulator", description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--seeds", type=_seed_range, metavar="A:B", help="run A, and up to B")
    what.add_argument("--seed", type=int, nargs="+", help="print this history, shrunk if it fails")
    parser.add_argument("--whole", action="store_true", help="with --seed: do not shrink it")
    parser.add_argument("--processes", type=int, default=1, help="with --seeds")
    parser.add_argument(
        "--having", nargs="+", default=[], metavar="FEATURE", help="with --seeds: skip the others"
    )
    parser.add_argument("--first", action="store_true", help="with --seeds: stop at a failure")
    parser.add_argument(
        "--traces", type=Path, help="with --seeds: write each history's digest here"
    )
    options = parser.parse_args()
    if options.seed:
        return _replay(options.seed, options.whole)
    seeds = options.seeds
    if wanted := {*options.having}:
        seeds = (each for each in seeds if wanted <= draw_history(each).features)
    if options.first:
        return _find_first(seeds)
    if not (seeds := list(seeds)):
        parser.error("no seed is left to run; check the range, and the names after --having")
    return _survey(seeds, options.processes, options.traces)


if __name__ == "__main__":
    sys.exit(main())
