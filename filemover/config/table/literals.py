"""Escapes a cell's text, so that a rules file reads it literally."""

import glob
import re

from filemover.rules.location import format_location

DOLLAR = "{var.dollar}"
"""The escape for `$` in a location, where `${` is refused. A variable's value is only text."""


def in_template(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def in_glob(text: str) -> str:
    return in_template(glob.escape(text))


def location(connection: str, folder: str) -> str:
    if not connection and re.match(r"[^/]*:|\$", folder):
        folder = f"./{folder}"
    return format_location(connection, in_template(folder).replace("${", DOLLAR + "{"))
