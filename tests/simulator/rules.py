"""Draws the servers' habits and a rules file from a history's features.

Folders are named for their role: `in` is the producer's, `mid` joins a chain of two rules, and
each destination has an `out` folder of its own. A rule's `description` keeps its first name.
"""

from tests.simulator.contents import KEY_FILE
from tests.simulator.groups import draw_bundle, draw_group_keys
from tests.simulator.servers import HABITS
from tests.simulator.timing import draw_times

NOT_DRAWN = {"host": "it needs a journal in PostgreSQL"}
"""The keys that no history uses, each with its reason."""

SHARED_LIST = "MD5SUMS"
_OBJECT_STORE_HABITS = {"no_rename", "one_request", "blocks", "session_limit", "server_copy"}
_DESTINATION_CHOICES = {
    "if_exists": ("replace", "rename", "replace", "rename", "leave", "wait"),
    "if_in_doubt": ("resend", "hold"),
    "verify": ("size", "none", "md5"),
    "marker": ("{name}.ok",),
    "checksum": ("{name}.out.md5", "{name}.out.sha256"),
    "publish_last": ("true", "false"),
    "manifest": ("{rule}-{seq}.mft",),
    "preserve_mtime": ("true",),
}
_RULE_CHOICES = {
    "recursive": ("true",),
    "since": ("7d",),
    "settle": ("0s", "2s", "60s"),
    "order": ("oldest", "name"),
    "retries": ("1", "1", "3"),
    "report": ("reports/{rule}.csv",),
    "expect": ("true", {"within": "1h"}),
    "group": ("nightly",),
    "on_demand": ("false", "true", "true"),
    "before": ("before {name}",),
    "after": ("after {name}",),
    "exclude": ("*.pdf", "inv_*"),
    "match": ("*", "pay_*", "*.csv", ["*.csv", "*.pdf"], {"regex": "^(pay|inv)_"}),
}
# The steps are listed in the order in which they are applied.
_STEPS = {
    "gunzip": "gunzip",
    "unzip": "unzip",
    "untar": "untar",
    "decompress": "decompress",
    "edit_columns": {"edit_columns": {"set": {"3": "b"}, "match": "*.csv"}},
    "text": {"text": {"bom": "true", "newline": "lf", "match": "*.csv"}},
    "pipe": {"pipe": {"run": "filter", "match": ["*.csv", "*.pdf"]}},
    "lowercase": "lowercase",
    "flatten": "flatten",
    "rename": {"rename": "{var.prefix}{name}"},
    "timestamp": "timestamp",
    "gzip": "gzip",
    "compress": {"compress": "zstd"},
    "zip": "zip",
    "encrypt": {"encrypt": {"key_file": str(KEY_FILE)}},
}
_DESTINATION_STEPS = ("lowercase", "flatten", "timestamp", "gzip", "zip", "encrypt")


def draw_habits(features, random):
    habits = {"disk": ["local"]}
    for server in ("near", "far"):
        drawn = {each for each in HABITS if each in features and random.random() < 0.8}
        if drawn & {"no_rename", "one_request", "blocks"}:
            drawn = (drawn | {"no_rename"}) & _OBJECT_STORE_HABITS
        drawn -= {"posts", "one_address"}
        # A source, or the middle of a chain, has to be read.
        if server == "far" and "posts" in features and "chain" not in features:
            drawn = {"no_rename", "one_request", "posts"}
        habits[server] = sorted(drawn | features & {"one_address"})
    return habits


class RuleDrawer:
    def __init__(self, features, habits, random):
        self._features = features
        self._habits = habits
        self._random = random

    def _wants(self, feature, chance=0.8):
        return feature in self._features and self._random.random() < chance

    def _choose(self, choices):
        return {key: self._random.choice(each) for key, each in choices.items() if self._wants(key)}

    def rules(self):
        source = "near:in" if "remote_source" in self._features else "disk/in"
        rules = {"first": self._rule("first", source, ["out1", "out2"])}
        self._add_sidecars(rules["first"])
        if self._wants("shared_source", 1):
            rules["second"] = self._second_rule(rules["first"])
        if self._wants("chain", 1):
            rules["next"] = self._next_rule(rules["first"])
        return rules

    def _rule(self, name, source, folders):
        folders = folders if self._wants("two_destinations") else folders[:1]
        rule = {"description": name, "from": source, "retries": "0"}
        rule |= {"notify": {"failure": "ops@example.com"}, **self._choose(_RULE_CHOICES)}
        rule["to"] = [self.destination(folder) for folder in folders]
        if steps := [step for name, step in _STEPS.items() if self._wants(name, 0.7)]:
            rule["steps"] = steps
        if _STEPS["rename"] in steps or self._wants("vars"):
            rule["vars"] = {"prefix": "new-"}
        if self._wants("empty_file"):
            rule["empty"] = self._random.choice(("deliver", "skip", "fail"))
        if self._wants("cron") or any("clear" in each for each in rule["to"]):
            rule["schedule"] = self._random.choice(("0 3 * * *", "0 3 * * *", "manual"))
        draw_group_keys(rule, self._wants, self._random)
        if self._wants("bundle", 0.9) and "chain" not in self._features:
            self._add_bundle(rule)
        draw_times(rule, self._wants, self._random)
        if self._wants("disable", 0.1):
            rule["enabled"] = "false"
        if self._wants("archive", 0.9):
            rule["archive"] = self.archive("archive")
        if self._wants("remove_source", 0.9) or self._wants("archive", 0.1):
            rule["remove_source"] = "true" if "remove_source" in self._features else "false"
        if self._wants("quarantine"):
            rule["quarantine"] = self._random.choice((f"{source}/quarantine", "far:quarantine"))
        return rule

    def _add_bundle(self, rule):
        """Put the bundle before the steps that pack, so that those work on all of it."""
        steps = rule.setdefault("steps", [])
        packing = [_STEPS[name] for name in ("gzip", "compress", "zip", "encrypt")]
        first = min((steps.index(each) for each in packing if each in steps), default=len(steps))
        steps.insert(first, draw_bundle(rule["description"], self._wants, self._random))

    def _add_sidecars(self, rule):
        if self._wants("with", 1):
            rule["with"] = "{stem}.xml"
            for each in (it for it in rule["to"] if it.get("if_exists") == "rename"):
                del each["if_exists"]
            for each in (it for it in rule["to"] if it.get("match") == "*inv*"):
                each["match"] = "*.xml*"  # This takes the companions, and no lead.
        if self._wants("xml_marker", 1):
            rule["wait_for"] = "{stem}.xml"
            if self._random.random() < 0.5:
                rule["match"] = ["*.csv", "*.pdf", "*.xml"]
        elif self._wants("wait_for", 1):
            rule["wait_for"] = "{name}.done"
        if self._wants("verify_against", 1):
            rule["verify_against"] = SHARED_LIST if self._wants("shared_list") else "{name}.md5"

    def _second_rule(self, first):
        source = first["from"]
        if self._random.random() < 0.3:
            source = respelled(source)
        rule = self._rule("second", source, ["out3", "out4"])
        server, _, folder = first["to"][0]["path"].partition(":")
        if folder and self._wants("one_address"):
            rule["to"][0] = {"path": f"{'near' if server == 'far' else 'far'}:{folder}"}
        if self._wants("xml_marker"):
            rule["match"] = "*.xml"
        elif self._random.random() < 0.8:
            # Only rules with a `match` share a file, or else two that have none.
            rule.setdefault("match", ["*.csv", "*.pdf", "*.gz", "*.zip"])
            first.setdefault("match", "*")
            # The producer writes no sidecars for a companion, which this rule may take as data.
            if self._random.random() < 0.7 and "with" not in first:
                rule |= {key: first[key] for key in ("wait_for", "verify_against") if key in first}
        return rule

    def _next_rule(self, first):
        # The first rule of a chain neither clears the middle folder nor writes there in place.
        link = {"path": self._location("mid")}
        link |= self._choose({"if_exists": ("replace", "rename", "wait")})
        if "with" in first and link.get("if_exists") == "rename":
            del link["if_exists"]
        first["to"][0] = link
        rule = self._rule("next", link["path"], ["out5", "out6"])
        for key in ("match", "since"):
            rule.pop(key, None)
        if any(_STEPS[name] in first.get("steps", ()) for name in ("zip", "encrypt")):
            rule.pop("duplicates", None)  # These steps make unequal outputs of equal files.
        if self._wants("marker", 0.9):
            link["marker"] = rule["wait_for"] = "{name}.ok"
        if self._wants("checksum"):
            link["checksum"] = rule["verify_against"] = "{name}.out.md5"
        if _STEPS["encrypt"] in first.get("steps", ()):
            rule["steps"] = [{"decrypt": {"key_file": str(KEY_FILE)}}]
        return rule

    def _location(self, folder):
        is_remote = self._random.random() < (0.85 if self._wants("remote_destinations", 1) else 0.3)
        return (self._random.choice(("far:", "far:", "near:")) if is_remote else "disk/") + folder

    def destination(self, folder):
        path = self._location(folder)
        destination = {"path": path, **self._choose(_DESTINATION_CHOICES), **self._retention()}
        if self._wants("destination_match", 0.5):
            key = self._random.choice(("match", "exclude"))
            destination[key] = self._random.choice(("*pay*", "*inv*"))
        if steps := [_STEPS[name] for name in _DESTINATION_STEPS if self._wants(name, 0.2)]:
            destination["steps"] = steps
        if self._wants("staging"):
            beside = "stage" if ":" in path else "disk/stage"
            choices = ("{token}.tmp", beside, f"{beside}/up_{{token}}", f"{path}/work")
            destination["staging"] = self._random.choice(choices)
        if self._wants("clear", 0.5):
            destination["clear"] = "true"
        elif self._wants("dated_folder"):
            destination["path"] += "/{now:%Y%m%d%H}"
        if "no_rename" not in self._habits.get(path.partition(":")[0], ()):
            destination |= self._choose({"atomic": ("false",), "mode": ("0640",)})
        return destination

    def archive(self, folder):
        archive = self._retention()
        if folder != "archive" or self._random.random() < 0.3:
            archive["path"] = self._random.choice((folder, f"far:{folder}"))
        if self._wants("archive_name"):
            archive["name"] = "{name}"
        return archive or "true"

    def _retention(self):
        choices = ({"keep_for": "1h"}, {"keep_last": "1"}, {"keep_for": "1h", "keep_last": "2"})
        return dict(self._random.choice(choices)) if self._wants("retention", 0.6) else {}


def respelled(location):
    """Return the other name of a source: through a symbolic link, or a second connection."""
    for one, other in (("disk/", "link/"), ("link/", "disk/"), ("near:", "alias:")):
        if location.startswith(one):
            return other + location.removeprefix(one)
    return location
