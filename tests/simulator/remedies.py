"""Adjusts drawn destinations to their servers, as an operator would after `check --connect`."""

import json
import re
from copy import deepcopy

from tests.simulator.clients import SERVERS

_NEED_STAGING = {"hidden_dot_files", "refused_dot_files"}
_NOT_FOR_POSTS = ("keep_for", "keep_last", "clear", "verify", "if_exists")


def with_remedies(rules):
    rules = deepcopy(rules)
    for destination in (each for rule in rules.values() for each in rule.get("to", ())):
        connection = destination["path"].partition(":")[0].replace("alias", "near")
        server = SERVERS.get(connection, SERVERS["disk"])
        if "no_rename" in server.habits or "atomic" in destination:
            destination.pop("staging", None)
        elif server.habits & _NEED_STAGING:
            destination.setdefault("staging", "{token}.tmp")
        is_blind = "atomic" in destination and destination.get("verify") == "none"
        if "no_rename" in server.habits or is_blind:
            destination.pop("preserve_mtime", None)
        for key in _NOT_FOR_POSTS if "posts" in server.habits else ():
            destination.pop(key, None)
    if "posts" in SERVERS["far"].habits:
        return json.loads(re.sub('"far:(archive|quarantine)', r'"near:\1', json.dumps(rules)))
    return rules
