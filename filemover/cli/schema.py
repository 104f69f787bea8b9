"""`filemover schema`."""

from filemover.cli.context import JsonOption, RulesOption, print_json
from filemover.config.schema import json_schema


def schema(_rules: RulesOption = None, _as_json: JsonOption = False) -> None:
    """Print the JSON Schema of a rules file, for editors.

    Example: filemover schema > rules.schema.json
    """
    print_json(json_schema())
