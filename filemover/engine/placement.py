"""Which of several hosts runs a rule: any, unless it involves a folder that is one host's own."""

from filemover.engine import targets
from filemover.journal.host import Host
from filemover.journal.journal import Tables
from filemover.journal.rules import Identity
from filemover.rules.location import Location
from filemover.rules.rule import Rule
from filemover.rules.rulebook import Rulebook
from filemover.text.names import printable


def identities(rulebook: Rulebook, host: Host) -> dict[str, Identity]:
    """Describe the rules as they are without `--set`, so that every run finds the same records."""
    return {
        name: Identity(
            printable(str(rulebook.path)),
            printable(str(rule.source)),
            printable(str(rule.match)),
            rule.only_deletes,
            (rule.host or host.name) if _owns(host, rule.source) else "",
            [each.id for each in targets.destinations(rule)],
        )
        for name, rule in {**rulebook.rules, **rulebook.plain_rules}.items()
    }


def register_rules(rulebook: Rulebook, tables: Tables, now: float) -> dict[str, int]:
    """Store each rule and its home, and return the rules' ids. Call it in a transaction."""
    rules = tables.rules
    ids = rules.register(identities(rulebook, tables.host), now)
    earlier = rules.homes()
    for name, rule_id in ids.items() if tables.host.name else ():
        rules.set_home(rule_id, _home(rulebook.rules[name], tables.host, earlier.get(rule_id, "")))
    return ids


def _home(rule: Rule, host: Host, earlier: str) -> str:
    """Return the only host that may run the rule, or an empty string if any host may.

    A rule that writes to a host's own folder stays where it first ran, since its files are looked
    for, recovered and pruned there.
    """
    if rule.host or _owns(host, rule.source):
        return rule.host or host.name
    written = [*(target.options.path for target in targets.all_targets(rule)), rule.report]
    return (earlier or host.name) if any(each and _owns(host, each) for each in written) else ""


def _owns(host: Host, location: Location) -> bool:
    return host.owns(location.connection, location.root)
