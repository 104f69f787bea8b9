"""Runs `retry`, `skip` and `resend`: truthfully after checking, or blindly when advised to."""

import json
import re

from tests.simulator import groups, lookup, safety
from tests.simulator.lookup import STUCK
from tests.simulator.rest import LOSSES, has_lost_its_marker
from tests.simulator.servers import FILEMOVER

_BULK_ADVICE = re.compile(
    r"filemover ((?:retry|skip|resend)(?: --[a-z-]+)* --rule \w+(?: --[a-z-]+)*)"
)
_ADVICE = re.compile(r"filemover ((?:retry|skip)(?: --[a-z-]+)*) (\d+)")
# Nobody empties the folder in the middle of a chain, and some servers do not show who has.
_TAKEN_FOR_GOOD = re.compile(r"mid/\S+ exists|would replace the delivered file")
_NEEDS_A_DECISION = re.compile(
    "has the same content as|cannot be made again|no longer as it was|only a zip can have one"
    "|has gone out on its own|to only some of the destinations|no longer has a bundle step"
    "|older than the rule's since"
)
_COMMANDS = {"before", "after"}


class Operator:
    """The methods that take `random` are steps. Each does nothing if no file calls for it."""

    def __init__(self, world):
        self._world = world
        self._ledger = world.ledger
        self._lines_read = 0

    def _run(self, *words):
        process = self._world.workers.run_command(*words)
        output = "".join(process.output)
        # After an edit, it is this very command that finds out which rule has which history.
        if process.status == 2 and "is no longer in the rules file" not in output:
            self._ledger.violate("command-refused", output or str(words))
        return process

    def _rules(self):
        return [rule.name for rule in self._ledger.versions[-1]]

    def _find(self, condition):
        return [each for each in lookup.transfers(condition) if each.rule in self._rules()]

    def _record(self, decisions, transfers):
        for transfer in transfers:
            family = self._ledger.families[transfer.rule]
            decisions.update((family, it) for it in lookup.contents_of(self._ledger, transfer))

    def resolve(self, random):
        if stuck := self._find(STUCK):
            self._resolve(random.choice(stuck))

    def _resolve(self, transfer):
        if "may have taken it to" in transfer.cause and not self._may_be_released(transfer):
            return  # A retry would mean that it is to go there again.
        doubts = lookup.doubts(self._world, transfer)
        arrived = [place for place, has_happened in doubts.items() if has_happened]
        if not arrived:
            self._run("retry", transfer.id)
        elif transfer.state != "in_doubt":
            return  # filemover has yet to look for itself.
        elif len(arrived) < len(doubts):
            self._run("skip", "--delivered", transfer.id, "--to", arrived[0])
        else:
            self._run("skip", "--delivered", transfer.id)
            if len(arrived) == 1 and arrived[0] in _COMMANDS:
                self._check_history(transfer)

    def _check_history(self, transfer):
        shown = json.loads("".join(self._run("history", "--json", "--limit", 0).output))
        (commands,) = (each["commands"] for each in shown if each["id"] == transfer.id)
        if all(command["state"] == "succeeded" for command in commands):
            self._ledger.violate("history-untrue", f"{commands} were only accepted")

    def resolve_all(self):
        """Resolve each doubt, and give up on the files that can never be delivered."""
        self._remove_fragments()
        if self._world.deleted_rules:
            self._give_up_deleted_rules()
        for transfer in self._find(STUCK):
            if transfer.state == "in_doubt" or self._may_be_released(transfer):
                self._resolve(transfer)
            elif self._is_hopeless(transfer):
                self._give_up(transfer)
        self._clear_queues()
        # A deleted rule holds its files until the operator does what the log says.
        advice = " ".join(f"{it.get('cause')} {it.get('remedy')}" for it in self._ledger.log)
        advised = set(map(int, re.findall(r"filemover skip (\d+)", advice)))
        # So does the bundle or pair of a disabled rule.
        blocking = set(map(int, re.findall(r"has gone, or: filemover skip (\d+)", advice)))
        disabled = [rule.name for rule in self._ledger.versions[-1] if not rule.is_enabled]
        for transfer in lookup.transfers("state <> 'done'"):
            is_deleted = transfer.rule not in self._rules() and transfer.id in advised
            if is_deleted or (transfer.rule in disabled and transfer.id in blocking):
                self._run("skip", transfer.id)

    def _may_be_released(self, transfer):
        """Return True if the file is rightly held for the operator, who knows that it is to go."""
        families = self._ledger.families
        rules = [it for it in self._ledger.all_rules() if it.family == families[transfer.rule]]
        if "by one with other destinations" in transfer.cause:
            return len({str(rule.keys["to"]) for rule in rules}) > 1
        # An unrelated rule has run the same command, which ours must run too.
        held = re.match(r"the rule (\w+) may have taken it to the after command", transfer.cause)
        return held and families[held[1]] != families[transfer.rule]

    def _clear_queues(self):
        """Under `order`, skip what holds up the others for a marker or original that is gone."""
        families = {it.name: it.family for it in self._ledger.versions[-1] if "order" in it.keys}
        for transfer in self._find("state = 'waiting' AND due IS NULL AND outcome IS NULL"):
            family = families.get(transfer.rule)
            if family and has_lost_its_marker(self._ledger, family, transfer.path.decode()):
                self._give_up(transfer)
        for resend in self._find("state = 'failed' AND resend_of IS NOT NULL"):
            if resend.rule in families and "is neither in the archive nor" in resend.cause:
                self._run("skip", resend.id)

    def _give_up_deleted_rules(self):
        """Skip what `status` shows of the rules that were deleted for good."""
        shown = json.loads("".join(self._run("status", "--json", "--limit", 0).output))["rules"]
        for rule in (each for each in shown if each["rule"] in self._world.deleted_rules):
            for file in (each for group in rule["unfinished"] for each in group["first"]):
                self._record(
                    self._ledger.given_up, lookup.transfers(f"transfers.id = {file['id']}")
                )
                self._run("skip", file["id"])

    def _remove_fragments(self):
        """Remove each fragment that a file fails on, if filemover cannot know it for its own."""
        for transfer in self._find("state = 'failed'"):
            is_replaced = self._ledger.logged(LOSSES, transfer.path.decode())
            for server in self._world.servers.values():
                for path, file in list(server.files.items()):
                    is_in_the_way = f"{path} exists" in transfer.cause
                    is_fragment = file.is_open and file.author == FILEMOVER
                    if is_in_the_way and is_fragment and (is_replaced or ".enc" in path):
                        self._ledger.story.append(f"The operator removes the fragment {path}")
                        server.remove(path, "operator")

    def _is_hopeless(self, transfer):
        if "no longer takes it" in transfer.cause or "may have taken it to" in transfer.cause:
            return not self._is_evenly_split(transfer)
        if _NEEDS_A_DECISION.search(transfer.cause):
            return True
        is_damaged = lookup.contents_of(self._ledger, transfer) & self._ledger.damaged
        # A file that was empty has only what a step has added.
        return (
            is_damaged
            or b"_empty" in transfer.path
            or transfer.size == 0
            or _TAKEN_FOR_GOOD.search(transfer.cause)
        )

    def _is_evenly_split(self, transfer):
        """Return True if the rule's other half is like it, and so should take its files over."""
        family = self._ledger.families[transfer.rule]
        halves = [rule.keys for rule in self._ledger.versions[-1] if rule.family == family]
        rest = [{**keys, "match": "", "exclude": ""} for keys in halves]
        return len(rest) == 2 and rest[0] == rest[1] and rest[0]["to"] and "tpyo" not in str(halves)

    def advice(self, random):
        """Do what the notices and log lines since the last time say."""
        lines, self._lines_read = self._ledger.log[self._lines_read :], len(self._ledger.log)
        advised = [f"{line.get('resolve')} {line.get('remedy')}" for line in lines]
        text = "\n".join([*self._world.host.new_notices(), *advised])
        for command in dict.fromkeys(_BULK_ADVICE.findall(text)):
            # `--all` is offered for files that must not go, which only the operator can know.
            if "--all" not in command and set(command.split()) & set(self._rules()):
                self._run(*command.split())
        numbers = {int(number) for _, number in _ADVICE.findall(text)}
        for transfer in [each for each in self._find(STUCK) if each.id in numbers][:2]:
            self._resolve(transfer)

    def bulk(self, random):
        if not (stuck := self._find(STUCK)):
            return
        rule = random.choice(stuck).rule
        in_doubt = [each for each in stuck if (each.rule, each.state) == (rule, "in_doubt")]
        answers = {it for each in in_doubt for it in lookup.doubts(self._world, each).values()}
        choices = [("retry",)]
        choices += [("skip", "--delivered")] * 2 * (False not in answers)
        choices += [("retry", "--in-doubt")] * 2 * (answers == {False})
        self._run(*random.choice(choices), "--rule", rule)

    def give_up(self, random):
        """Skip a file or a rule's stuck files, or retry a file that was skipped."""
        stuck, skipped = self._find(STUCK), self._find("outcome IN ('skipped', 'left')")
        if skipped and random.random() < 0.5:
            self._ledger.withdrawn.clear()
            self._run("retry", random.choice(skipped).id)
        elif stuck and random.random() < 0.7:
            self._give_up(random.choice(stuck))
        elif stuck:
            self._record(self._ledger.given_up, [it for it in stuck if it.rule == stuck[0].rule])
            self._run("skip", "--rule", stuck[0].rule)

    def _give_up(self, transfer):
        self._record(self._ledger.given_up, [transfer])
        has_skipped = self._run("skip", transfer.id).status == 0
        if has_skipped and str(transfer.id) in [it.name for it in self._world.host.spooled()]:
            self._ledger.violate("leftover-in-spool", f"the file of the bundle {transfer.id}")

    def withdraw(self, random):
        """Skip a file that waits for its parent, even while filemover is at work."""
        self._world.workers.interrupt(random)
        if members := self._find(
            "state = 'waiting' AND transfers.id IN (SELECT transfer FROM members)"
        ):
            transfer = random.choice(members)
            has_order = any("order" in rule.keys for rule in self._ledger.all_rules())
            if has_order and transfer.path.endswith(b".xml"):
                return  # Its lead would wait for another, and hold up the files behind it.
            has_gone = lookup.transfers(
                f"transfers.id = {lookup.parent_of(transfer).id} AND outcome IS NOT NULL"
            )
            self._record(self._ledger.given_up, [transfer])
            if has_gone:  # The id then stands for a new version, which has none of its own yet.
                self._record(self._ledger.given_up, [transfer._replace(size=None, md5=None)])
            if self._run("skip", transfer.id).status == 0 and not has_gone:
                self._record(self._ledger.withdrawn, [transfer])
                for arrival in self._ledger.arrivals.values():
                    groups.check_not_withdrawn(self._ledger, arrival)

    def skip_all(self, random):
        rule = random.choice(self._ledger.versions[-1])
        offers = [each for each in self._ledger.offers.values() if each.place == rule.source]
        self._ledger.given_up.update((rule.family, it) for each in offers for it in each.numbers)
        ready = self._world.producer.ready_files()
        if self._run("skip", "--rule", rule.name, "--all").status == 0:
            self._world.producer.note_seen(ready, [rule], 0)

    def by_hand(self, random):
        """Deliver a failed file some other way, and say so."""
        failed = [it for it in self._find("state = 'failed'") if not lookup.doubts(self._world, it)]
        if failed:
            self._record(sent := set(), [transfer := random.choice(failed)])
            is_alone = not lookup.transfers(f"transfers.id = {transfer.id} AND origin = 'bundle'")
            self._ledger.delivered_by_hand |= sent if is_alone else sent - self._ledger.withdrawn
            self._run("skip", "--delivered", transfer.id)

    def resend_to(self, random):
        if delivered := self._find("outcome = 'delivered' AND resend_of IS NULL"):
            transfer = random.choice(delivered)
            rule = next(it for it in self._ledger.versions[-1] if it.name == transfer.rule)
            if rule.keys["to"]:
                self._record(self._ledger.resends, [lookup.parent_of(transfer)])
                path, log = random.choice(rule.keys["to"])["path"], self._ledger.log
                first_line = len(log)
                self._run("resend", transfer.id, "--to", path)
                safety.check_resend_place(self._ledger, path, log[first_line:])

    def resend(self, random):
        if not (delivered := self._find("outcome = 'delivered' AND resend_of IS NULL")):
            return
        transfer = random.choice(delivered)
        if random.random() < 0.8:
            self._record(self._ledger.resends, [lookup.parent_of(transfer)])
            self._run("resend", transfer.id)
        else:
            self._record(self._ledger.resends, [it for it in delivered if it.rule == transfer.rule])
            self._run("resend", "--rule", transfer.rule)
