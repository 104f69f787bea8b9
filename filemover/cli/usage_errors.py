"""Explains misplaced options and extra arguments, for which Typer would name no remedy."""

import shlex
from collections.abc import Container
from typing import Any

from typer.core import TyperCommand

from filemover.app.arguments import Usage, is_rules_file

_GLOBAL_OPTIONS = {"-h", "--help", "--version"}


def refuse_options_first(words: list[str], commands: Container[str]) -> None:
    if not words or not words[0].startswith("-") or words[0] in _GLOBAL_OPTIONS:
        return
    for index, word in enumerate(words):
        if word in commands:
            in_order = shlex.join([word, *words[:index], *words[index + 1 :]])
            raise Usage("options go after the command", f"write filemover {in_order}")


def extra_argument(command: str, word: str) -> Usage:
    quoted = shlex.quote(word)
    if command == "history":
        return Usage("history takes one glob", "put it in quotes, or the shell expands it")
    if is_rules_file(word):
        remedy = f"write filemover {command} --rules {quoted}"
        return Usage("a rules file is named with --rules", remedy)
    if command == "run":
        remedy = f"for one pass of some, write filemover once {quoted}"
        return Usage("run is the service, and runs every rule", remedy)
    if command == "check":
        remedy = f"leave out {quoted}, or for another rules file write --rules {quoted}"
        return Usage("check looks at every rule", remedy)
    return Usage(f"{quoted} is one argument too many", f"see filemover {command} --help")


class Command(TyperCommand):
    allow_extra_args = True

    def invoke(self, context: Any) -> Any:
        if context.args:
            raise extra_argument(context.info_name, context.args[0])
        return super().invoke(context)
