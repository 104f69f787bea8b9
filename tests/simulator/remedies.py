"""Adjusts drawn destinations to their servers, as an operator would after `check --connect`."""

from copy import deepcopy

from tests.simulator.clients import SERVERS

_NEED_STAGING = {"hidden_dot_files", "refused_dot_files"}


def with_remedies(rules):
    rules = deepcopy(rules)
    for destination in (each for rule in rules.values() for each in rule.get("to", ())):
        server = SERVERS.get(destination["path"].partition(":")[0], SERVERS["disk"])
        if "no_rename" in server.habits or "atomic" in destination:
            destination.pop("staging", None)
        elif server.habits & _NEED_STAGING:
            destination.setdefault("staging", "{token}.tmp")
        is_blind = "atomic" in destination and destination.get("verify") == "none"
        if "no_rename" in server.habits or is_blind:
            destination.pop("preserve_mtime", None)
    return rules
