"""Deletes rules, or points them at another folder, and puts them back as they were."""

# The rules file must have a rule.
_SPARE = {"description": "spare", "from": "disk/idle", "to": [{"path": "disk/out0"}]}


class Deletions:
    """The methods that take `random` are steps of a history."""

    def __init__(self, world):
        self._world = world
        self._deleted = world.deleted_rules

    def delete_rule(self, random):
        world = self._world
        if random.random() < 0.3:
            world.workers.interrupt(random)
        rules = dict(world.rules)
        rule = rules.pop(name := random.choice(list(rules)))
        world.servers["disk"].folders.add("idle")
        if world.save_rules(rules or {"spare": _SPARE}, name, "delete it"):
            self._deleted[name] = rule

    def misplace_source(self, random):
        """Point a rule at an empty folder for one run, and then undo that."""
        world = self._world
        rules, name = world.rules, random.choice(list(world.rules))
        world.servers["disk"].folders.add("idle")
        moved = rules | {name: rules[name] | {"from": _SPARE["from"]}}
        if world.save_rules(moved, name, f"from: {_SPARE['from']}"):
            world.act("work")
            world.save_rules(rules, name, f"from: {rules[name]['from']}")

    def restore_rule(self, random):
        if self._deleted:
            name = random.choice(list(self._deleted))
            if self._world.save_rules(
                self._world.rules | {name: self._deleted[name]}, name, "put it back"
            ):
                del self._deleted[name]
