"""The edits that an operator makes to the rules in mid-history.

Each function changes the rule called `name` in `rules`, and returns what it did, or None if it
cannot. `drawer` draws new parts, and `number` has not been used in any name yet.
"""

from copy import deepcopy

from tests.simulator.contents import PASSWORD
from tests.simulator.rules import respelled

_TYPO = "*.tpyo"
_RULE_TOGGLES = {
    "remove_source": "true",
    "archive": "true",
    "order": "name",
    "recursive": "true",
    "since": "7d",
}
_DESTINATION_TOGGLES = {
    "if_exists": "rename",
    "verify": "size",
    "publish_last": "true",
    "keep_last": "1",
    "atomic": "false",
    "staging": "{token}.new",
}


def _plain_destinations(rule):
    return [each for each in rule["to"] if "out" in each["path"]]


def edit_destinations(rules, name, drawer, number, random):
    to, plain = rules[name]["to"], _plain_destinations(rules[name])
    kind = random.choice(("add", "add beside", "add beside", "remove", "reorder", "narrow"))
    if kind == "add":
        to.insert(random.randint(0, len(to)), drawer.destination(f"out{number}"))
    elif kind == "reorder":
        to.reverse()
    elif not plain:
        return None
    elif kind == "add beside":
        to.append({"path": random.choice(plain)["path"], "match": "*inv*"})
    elif kind == "remove":
        to.remove(random.choice(plain))
    else:
        random.choice(plain)["match"] = random.choice(("*pay*", "*inv*"))
    return f"{kind}, giving to: {to}"


def repurpose(rules, name, drawer, number, random):
    """Give the rule other files and another destination, in one edit."""
    rule = rules[name]
    if "mid" in str(rule) or rule.get("match") == _TYPO:
        return None
    rule["match"] = "*pay*" if "inv" in str(rule.get("match")) else "*inv*"
    rule["to"] = [drawer.destination(f"out{number}")]
    return f"match: {rule['match']}, to: {rule['to']}"


def move_archive(rules, name, drawer, number, random):
    rule = rules[name]
    if "quarantine" in rule and random.random() < 0.3:
        rule["quarantine"] = f"far:quarantine{number}"
        return f"quarantine: {rule['quarantine']}"
    if "archive" not in rule:
        return None
    rule["archive"] = drawer.archive(f"archive{number}")
    return f"archive: {rule['archive']}"


def typo(rules, name, drawer, number, random):
    """Put a typo in the rule's `match`, or undo that. The correct pattern is saved in `vars`."""
    rule = rules[name]
    if rule.get("match") == _TYPO:
        rule["match"] = rule["vars"].pop("match").split()
        return f"undo the typo, giving match: {rule['match']}"
    match = rule.get("match")
    if not match or isinstance(match, dict):
        return None
    rule.setdefault("vars", {})["match"] = match if isinstance(match, str) else " ".join(match)
    rule["match"] = _TYPO
    return f"match: {_TYPO}"


def rename_rule(rules, name, drawer, number, random):
    rules[f"renamed{number}"] = rules.pop(name)
    return f"rename it to renamed{number}"


def split(rules, name, drawer, number, random):
    rule = rules[name]
    if "exclude" in rule or rule.get("match") in ("*pay*", "*inv*") or "clear" in str(rule):
        return None
    if all(word in str(rule) for word in ("bundle", "replace", "atomic")):
        return None  # Two uploads in place to one name take each other for damaged copies.
    key = "match" if len(rules) == 1 and "match" not in rule else "exclude"
    rules[f"half{number}"] = deepcopy(rule) | {key: "*inv*"}
    rule[key] = "*pay*"
    return f"give it {key}: *pay*, and a copy called half{number} {key}: *inv*"


def respell(rules, name, drawer, number, random):
    rule = rules[name]
    if ":" in rule["from"]:
        return None  # The files of a renamed connection are new to the rule, as the manual says.
    rule["from"] = respelled(rule["from"])
    return f"from: {rule['from']}"


def respell_destination(rules, name, drawer, number, random):
    # The disk in memory takes all paths of one upload to be spelled alike.
    if not (plain := [it for it in _plain_destinations(rules[name]) if "staging" not in it]):
        return None
    destination = random.choice(plain)
    destination["path"] = respelled(destination["path"])
    return f"to: {destination['path']}"


def divide_destination(rules, name, drawer, number, random):
    """Divide a destination in two, by names. Neither half continues it."""
    if not (plain := _plain_destinations(rules[name])):
        return None
    to, whole = rules[name]["to"], random.choice(plain)
    to.remove(whole)
    to += [deepcopy(whole) | {"match": each} for each in ("*pay*", "*inv*")]
    return f"divide, giving to: {to}"


def disable(rules, name, drawer, number, random):
    return _toggle(rules[name], "enabled", "false")


def drop_with(rules, name, drawer, number, random):
    return "remove with" if rules[name].pop("with", None) else None


def password(rules, name, drawer, number, random):
    for bundle in (it["bundle"] for it in rules[name].get("steps", ()) if "bundle" in it):
        bundle["name"] = bundle["name"].rpartition(".")[0] + ".zip"
        return _toggle(bundle, "password", PASSWORD)
    return None


def add_bundle(rules, name, drawer, number, random):
    if "steps" in rules[name] or "mid" in str(rules[name]["to"]):
        return None
    rules[name]["steps"] = [{"bundle": {"name": f"late{number}-{{seq}}.zip", "quiet": "20s"}}]
    return f"steps: {rules[name]['steps']}"


def toggle(rules, name, drawer, number, random):
    plain = _plain_destinations(rules[name])
    if plain and random.random() < 0.5:
        destination = random.choice(plain)
        change = _toggle(destination, *random.choice(list(_DESTINATION_TOGGLES.items())))
        return f"at {destination['path']}, {change}"
    return _toggle(rules[name], *random.choice(list(_RULE_TOGGLES.items())))


def _toggle(options, key, value):
    if options.pop(key, None):
        return f"remove {key}"
    options[key] = value
    return f"{key}: {value}"


EDITS = {
    each.__name__: each
    for each in (
        edit_destinations,
        repurpose,
        move_archive,
        typo,
        rename_rule,
        split,
        respell,
        respell_destination,
        divide_destination,
        disable,
        drop_with,
        password,
        add_bundle,
        toggle,
    )
}
