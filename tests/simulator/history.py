"""Draws a history from a seed: habits, rules and steps. It is plain data, so it can shrink."""

from dataclasses import dataclass
from random import Random

from tests.simulator.additions import Step, with_additions
from tests.simulator.edits import EDITS
from tests.simulator.features import draw_features
from tests.simulator.rules import RuleDrawer, draw_habits

STEPS = 25
_ALWAYS = {"new_file": 3, "work": 4, "interrupt": 2, "wait": 1}
# The steps that a feature adds, with their weights. Most add one step of their own name.
_STEPS_OF_FEATURE = {
    **{name: {name: 2} for name in EDITS},
    **{name: {name: 1} for name in ("old_date", "empty_file", "damaged", "skip_all")},
    **{
        name: {name: 2}
        for name in (
            *("new_version", "same_stamp", "take_away", "put_back", "foreign"),
            *("kill", "stop", "power_cut", "cut", "mishap"),
            *("resolve", "advice", "bulk", "give_up", "by_hand", "withdraw"),
        )
    },
    "resend": {"resend": 2, "resend_to": 1},
    "keep_history": {"grow_old": 3},
    "pause": {"pause": 2, "resume": 1},
    "disable": {"disable": 2, "disable_during_scan": 1},
    "report": {"kill_during_cron_run": 2},
    "window": {"end_of_hour": 2},
    "consumer": {"take_all": 2},
    "slow_writer": {"slow_writer": 2, "finish": 1},
    "late_sidecar": {"finish": 1},
    "outage": {"outage": 2, "heal": 1},
}


@dataclass(frozen=True)
class History:
    seed: int
    features: frozenset
    habits: dict
    sessions: int
    rules: dict
    steps: tuple


def draw_history(seed):
    random = Random(seed)
    features = draw_features(random)
    habits = draw_habits(features, random)
    rules = RuleDrawer(features, habits, random).rules()
    weights = dict(_ALWAYS)
    for feature in sorted(features):
        weights |= _STEPS_OF_FEATURE.get(feature, {})
    actions = ["new_file", *random.choices(list(weights), list(weights.values()), k=STEPS - 1)]
    steps = tuple(Step(action, random.getrandbits(32)) for action in actions)
    sessions = random.choice((1, 1, 2, 4))
    return with_additions(History(seed, features, habits, sessions, rules, steps))
