"""Destinations, the archive and the quarantine, as one kind of thing to deliver to."""

from collections import Counter
from dataclasses import dataclass

from filemover.core.delivery import Role
from filemover.model import Item
from filemover.rules.destination import Destination
from filemover.rules.rule import Rule
from filemover.steps.base import Context, apply_steps
from filemover.steps.naming import Rename, Timestamp
from filemover.text import names


@dataclass(frozen=True)
class Target:
    id: str
    """The target's id in the journal. `RuleContext` gives a destination its stored id."""
    role: Role
    options: Destination
    label: str
    """The target's name in the job log."""

    @property
    def connection(self) -> str:
        return self.options.path.connection

    @property
    def is_write_only(self) -> bool:
        """True if the options need no request to the server but the upload itself."""
        return self.options.verify == "none" and self.options.if_exists == "replace"

    def shortened(self, path: str) -> str:
        """Shorten a name that filemover has made too long. An output's name is never changed."""
        return path if self.role == "output" else names.shortened(path)

    def takes(self, item: Item, context: Context) -> bool:
        match, exclude = self.options.match, self.options.exclude
        if not (match or exclude):
            return True
        now = context.values(item).now
        is_matched = not match or match.matches(item.path, now)
        return is_matched and not (exclude and exclude.matches(item.path, now))

    def prepare(self, item: Item, context: Context) -> list[tuple[Item, str]]:
        """Apply the target's steps, and return each resulting item with its whole path."""
        items = apply_steps(self.options.steps, item, context)
        return [(each, self.shortened(self._path(each, context))) for each in items]

    def _path(self, item: Item, context: Context) -> str:
        location = self.options.path
        if location.rest is None:
            return names.join(location.root, item.path)
        places_subfolder = location.rest.uses("dir", "source.dir")
        tail = names.split(item.path)[1] if places_subfolder else item.path
        return names.join(location.folder(context.values(item)), tail)


def _target(name: str, role: Role, options: Destination) -> Target:
    label = names.printable(name)
    return Target(label, role, options, label)


def destinations(rule: Rule) -> list[Target]:
    locations = Counter(str(each.path) for each in rule.to)
    ids: Counter[str] = Counter()
    targets = []
    for each in rule.to:
        name = str(each.path)
        if locations[name] > 1:
            name += f" for {each.match or '*'}" + (f" but {each.exclude}" if each.exclude else "")
        ids[name] += 1
        name += f" ({ids[name]})" if ids[name] > 1 else ""
        targets.append(_target(name, "output", each))
    return targets


def manifest(destination: Target) -> Target:
    """Return the target for a destination's manifests, which retention counts by themselves."""
    dropped = ("match", "exclude", "marker", "checksum", "manifest")
    changes = {**dict.fromkeys(dropped), "steps": (), "clear": False}
    options = destination.options.model_copy(update=changes)
    return Target(f"manifest {destination.id}", "output", options, destination.label)


def archive(rule: Rule) -> Target | None:
    if not (rule.archive and rule.archive_location):
        return None
    name = rule.archive.name
    options = Destination.model_construct(
        path=rule.archive_location,
        steps=(Rename.model_construct(name=name) if name else Timestamp.model_construct(),),
        if_exists="rename",
        keep_for=rule.archive.keep_for,
        keep_last=rule.archive.keep_last,
    )
    return _target(f"archive {options.path}", "archive", options)


def quarantine(rule: Rule) -> Target | None:
    if not rule.quarantine:
        return None
    options = Destination.model_construct(path=rule.quarantine, if_exists="rename")
    return _target(f"quarantine {options.path}", "quarantine", options)


def all_targets(rule: Rule) -> list[Target]:
    return [*destinations(rule), *filter(None, (archive(rule), quarantine(rule)))]
