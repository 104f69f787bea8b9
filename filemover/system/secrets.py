"""`${env:…}`, `${file:…}` and `${secret:…}` references, and keeping their values out of sight."""

import configparser
import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from filemover.errors import NeedsOperator, from_os_error, suggest

_SHELL_VARIABLE = re.compile(r"\$\{\w+\}")
_REFERENCE = re.compile(rf"\$\{{(\w+):((?:{_SHELL_VARIABLE.pattern}|[^}}])*)\}}")
_URL_WITH_PATH = re.compile(r"https?://[^/?#]+(/[^?#]+)", re.IGNORECASE)
# Few folders have such a long name with a digit in it, and a file's name has a dot.
_TOKEN = re.compile(r"(?=.*\d)[^.]{16,}")
# Masking "1" or "no" wherever it stands would garble messages and protect nothing.
_SHORTEST_MASKED = 4
LARGEST_FILE = 4 * 2**20
"""The size limit for files of keys, credentials or secrets, which are read whole."""
_revealed: set[str] = set()


def mask(text: str) -> str:
    """Return `text` without any secret that this process has read."""
    for value in sorted(_revealed.copy(), key=len, reverse=True):
        text = text.replace(value, "***")
    return text


def hide(value: str) -> str:
    """Have `mask` remove `value` from now on, line by line as a command would print it."""
    lines = [line.strip() for line in value.splitlines()]
    for url in list(filter(None, map(_URL_WITH_PATH.match, lines))):
        # Messages show a URL without its query. A server may repeat a token from its path, in an
        # error or in a redirect to another address.
        lines += [url[0].rstrip("/"), *filter(_TOKEN.fullmatch, url[1].split("/"))]
    _revealed.update(line for line in lines if len(line) >= _SHORTEST_MASKED)
    return value


def hide_if_path_is_filled_in(url: str, written: str) -> None:
    """Hide a URL whose path comes from a reference, as that of a webhook with a token does."""
    found = _URL_WITH_PATH.match(url)
    if found and found[1] not in written and mask(found[1]) == found[1]:
        hide(url)


def has_reference(text: str) -> bool:
    return _REFERENCE.search(text) is not None


def is_shell_variable(text: str) -> bool:
    return _SHELL_VARIABLE.fullmatch(text) is not None


@dataclass(frozen=True)
class Vault:
    """The places where references are looked up. Nothing is cached, so secrets can be rotated."""

    folder: Path
    secrets_file: Path

    def expand(self, text: str, *, secret: bool = False) -> str:
        """Return `text` with its references replaced. Raises MoverError."""
        if is_shell_variable(text):
            # Sent as it stands, it would be a wrong password, and might lock the account.
            raise NeedsOperator("${NAME} is not a reference", "write it like ${env:NAME}")

        def look_up(reference: re.Match[str]) -> str:
            kind, name = reference.groups()
            readers = {"env": self._variable, "file": self._file, "secret": self._entry}
            if kind not in readers:
                # The text is not quoted, since it may be part of a password.
                raise NeedsOperator("this kind of ${…} is not a reference", suggest(kind, readers))
            value = readers[kind](name)
            return hide(value) if secret or kind == "secret" else value

        return _REFERENCE.sub(look_up, text)

    def _variable(self, name: str) -> str:
        if name not in os.environ:
            raise NeedsOperator(f"the environment variable {name} is not set", "set it")
        return os.environ[name]

    def _file(self, name: str) -> str:
        return _read(self.folder / os.path.expanduser(os.path.expandvars(name))).rstrip("\r\n")

    def _entry(self, name: str) -> str:
        section, _, key = name.rpartition(".")
        if not section:
            remedy = f"write it like ${{secret:SECTION.{key}}}"
            raise NeedsOperator(f"${{secret:{name}}} names no section", remedy)
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(_read(self.secrets_file))
        except configparser.Error as error:
            # The parser's own message quotes the line, which may be a password.
            line = getattr(error, "lineno", None) or getattr(error, "errors", [["?"]])[0][0]
            raise NeedsOperator(
                f"{self.secrets_file}, line {line}, is malformed or repeats a name",
                "write [section] lines with key = value lines below them",
            ) from None
        if not parser.has_option(section, key):
            known = [f"{each}.{key}" for each in parser.sections() for key in parser[each]]
            # The names are not listed, since a password on a line of its own can pass for a key.
            near = get_close_matches(name, known, n=1, cutoff=0.75)
            advice = suggest(name, near) if near else f"add '{key} = …' under [{section}]"
            raise NeedsOperator(f"{self.secrets_file} has no {name}", advice)
        return parser[section][key]


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise NeedsOperator(f"{path} is over 4 MiB, too large for secrets", "name another file")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise NeedsOperator(f"{path} does not exist", "put the secret in that file") from None
    except OSError as error:
        raise from_os_error(error, f"read {path}") from None
    except UnicodeDecodeError:
        raise NeedsOperator(f"{path} is not UTF-8 text", "save it as UTF-8") from None


@dataclass(frozen=True)
class Secret:
    """A password or the like. It is read anew at each use and never printed."""

    text: str = field(repr=False)
    vault: Vault = field(repr=False)

    def reveal(self) -> str:
        """Read the secret, and mask it in all later output. Raises MoverError."""
        return hide(self.vault.expand(self.text, secret=True))

    def __str__(self) -> str:
        return "***"
