"""Writes a history and its result out for people."""

import hashlib
import json

from tests.harness import REPOSITORY

_LEFT_OUT = ("time", "level", "rule", "event", "md5", "took", "size", "resolve", "verified")


def format_story(history, result):
    lines = [f"Seed {history.seed}, with max_connections: {history.sessions}"]
    lines += [f"  {server}: {', '.join(it)}" for server, it in history.habits.items() if it]
    if "eager_consumer" in history.features:
        lines.append("  The consumer takes each file at once.")
    lines += [f"  {name}: {json.dumps(rule)}" for name, rule in history.rules.items()]
    lines += [each if isinstance(each, str) else _log_line(each) for each in result.story]
    return "\n".join([*lines, result.refusal]).rstrip()


def digest(result):
    """Return a checksum of all that happened, in order."""
    # The times shift with each reading of the clock, and encrypted bytes are random.
    blanks = dict.fromkeys(("time", "took", "md5"))
    story = [each if isinstance(each, str) else each | blanks for each in result.story]
    text = json.dumps(story, sort_keys=True).replace(str(REPOSITORY), "")
    return hashlib.md5(text.encode()).hexdigest()


def _log_line(line):
    fields = (f"{key}={value}" for key, value in line.items() if value and key not in _LEFT_OUT)
    return f"    {line['time'][11:19]} {line['rule']} {line['event']} {' '.join(fields)}"
