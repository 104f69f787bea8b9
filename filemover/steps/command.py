"""A user's command: how it is written in a rule, and how it is filled in for a file."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from shutil import which
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from filemover.errors import NeedsOperator
from filemover.model import Finding
from filemover.options import Options, PositiveDuration, SecretText, as_text, scope_of
from filemover.system.processes import Program
from filemover.text.templates import Template, Values

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_SHELL_OPERATORS = {"|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1"}
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
# The switch `-c` may stand among others, as in `-ec` or `-cx`.
_SCRIPT_SWITCH = re.compile(r"-[a-zA-Z]*c|-[eiluvx]*c[eiluvx]+")


def _split(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"the command cannot be split into words: {error}") from None
    for operator in _SHELL_OPERATORS.intersection(_QUOTED.sub("quoted", text).split()):
        raise ValueError(f"commands run without a shell, so '{operator}' needs a script or sh -c")
    return words


def _scripts(words: list[str]) -> Iterator[int]:
    """Yield the indexes of the words that a shell may run as code."""
    in_shell = awaits_script = False
    for place, word in enumerate(words):
        if awaits_script:
            yield place
            awaits_script = word.startswith(("-", "+")) or words[place - 1] == "-o"
        else:
            awaits_script = in_shell and bool(_SCRIPT_SWITCH.fullmatch(word))
        in_shell = in_shell or os.path.basename(word) in _SHELLS


def _arguments(value: object, info: ValidationInfo) -> tuple[Template, ...]:
    words = list(map(as_text, value)) if isinstance(value, list) else _split(as_text(value))
    if not words or not words[0]:
        raise ValueError("the command is empty; name a program")
    arguments = tuple(scope_of(info).template(word, "path") for word in words)
    if arguments[0].fields:
        raise ValueError("a file may not choose the program; name it without fields")
    if any(not field.format for at in _scripts(words) for field in arguments[at].fields):
        raise ValueError(
            "the shell would run parts of a file's name as code; "
            'write "$FILEMOVER_PATH" or "$FILEMOVER_NAME" in its script instead'
        )
    return arguments


def _variable_name(name: str) -> str:
    if not as_text(name) or "=" in name:
        raise ValueError(f"'{name}' cannot name a variable; write NAME: value")
    return name


_VariableName = Annotated[str, AfterValidator(_variable_name)]
_WORDS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}


class Command(Options):
    """A program to run, without a shell, in the rules file's folder."""

    run: Annotated[tuple[Template, ...], PlainValidator(_arguments), WithJsonSchema(_WORDS)]
    """The command, as a list of arguments or as a string that is split as a shell would."""
    timeout: PositiveDuration = 600.0
    """After this long, the command and its child processes are ended."""
    env: dict[_VariableName, SecretText] = Field(default_factory=dict)
    """Extra environment variables. Use these to pass a secret."""

    _folder: Path = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"run": value}

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> "Command":
        self._folder = scope_of(info).folder
        return self

    @property
    def uses_path(self) -> bool:
        """Return True if the arguments ask for the content as a local file."""
        return any(word.uses("path") or "FILEMOVER_PATH" in str(word) for word in self.run)

    def program(self, values: Values, variables: Mapping[str, str]) -> Program:
        """Fill in the command for one file. Raises MoverError."""
        words: list[str] = []
        for argument in self.run:
            word = argument.render(values)
            if word.startswith("-") and not str(argument).startswith("-") and "--" not in words:
                raise NeedsOperator(
                    f"{words[0]} would take the name {word!r} for an option",
                    "put -- before it in the command, or use {path}",
                )
            words.append(word)
        own = {name: secret.reveal() for name, secret in self.env.items()}
        return Program(words, self._folder, {**variables, **own}, self.timeout)

    def check(self) -> Iterable[Finding]:
        name = str(self.run[0])
        search_path = self.env["PATH"].reveal() if "PATH" in self.env else None
        if not which(self._folder / name if "/" in name else name, path=search_path):
            yield Finding(f"{name} is not an executable program; check its path and its mode")
