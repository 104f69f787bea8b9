"""Advice for a key that is no misspelling: another tool's word, or one at the wrong level."""

from filemover.config.shapes import keys_of
from filemover.rules.destination import Destination, Retention
from filemover.system import plugins

_OTHER_WORDS = {
    "from": ("source", "src", "input"),
    "to": ("destination", "destinations", "dest", "dst", "target", "output"),
    "match": ("pattern", "include", "filter", "glob"),
    "schedule": ("cron", "interval", "every"),
}


def advice_for_rule_key(key: str) -> str | None:
    for ours, others in _OTHER_WORDS.items():
        if key.lower() in others:
            return f"did you mean '{ours}'?"
    if key.lower() in ("delete", "move", "remove"):
        return "to delete each source file after its delivery, write remove_source: true"
    if key in plugins.available("steps"):
        return "it is a step, so list it under steps"
    if key in keys_of(Retention):
        return "it belongs under archive, or beside a destination's path"
    if key in keys_of(Destination) and key != "path":
        return f"it belongs to a destination, as in to: {{path: FOLDER, {key}: …}}"
    return None
