"""The contract between the engine and a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

from pydantic.alias_generators import to_snake

from filemover.errors import BadContent, MoverError
from filemover.model import Chunks, Finding, Item
from filemover.options import FilePatterns, Options
from filemover.system.streams import drain
from filemover.text.templates import Values
from filemover.text.units import format_size

T = TypeVar("T")

MAX_UNPACKED_SIZE = 100 * 1024**3
"""The default `max_size` of the steps that unpack."""


class Context(Protocol):
    """The transfer that a step works for. All that it provides lasts until the attempt ends."""

    def values(self, item: Item) -> Values:
        """Return the values of template fields for `item`."""

    def spool(self, item: Item) -> Path:
        """Return a local file with the item's content. The step must not change it."""

    def scratch(self) -> Path:
        """Return a new name for a file or folder that only this user can reach."""

    def hold(self, resource: AbstractContextManager[T]) -> T:
        """Enter `resource`, and leave it when the attempt ends."""

    def log_output(self, program: str, line: str) -> None:
        """Put a line that a program printed in the job log."""


class Step(Options, ABC):
    """One entry under `steps`. Its fields are its options."""

    shorthand: ClassVar[str | None] = None
    """The option that `step: VALUE` sets, when VALUE is not a map."""
    merges_names: ClassVar[bool] = False
    """True if the step can give files from different sources one path, whatever its options."""

    match: FilePatterns | None = None
    """Touch only these files; the others pass through."""

    @abstractmethod
    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        """Return the items that `item` becomes.

        Content is opened here only if the names depend on it, so that a dry run can show them.
        Failures, here or in the content, are the errors of `filemover.errors`. A stream that ends
        without one vouches for all that it gave.
        """

    def check(self) -> Iterable[Finding]:
        """Return the problems that would stop this step, as far as they show without a file."""
        return ()


class PastLimit(BadContent):
    """The content exceeds a limit, so it is refused without reading the rest."""


def limited(chunks: Chunks, max_size: int, path: str, *, spare: int = 0) -> Chunks:
    """Pass on what the file `path` unpacks to, and raise PastLimit beyond `max_size` bytes.

    `spare` more bytes are allowed for an archive's own headers.
    """
    size = -spare
    with closing(chunks):
        for chunk in chunks:
            size += len(chunk)
            if size > max_size:
                raise PastLimit(
                    f"{path} unpacks to more than max_size ({format_size(max_size)})",
                    "if that is expected, raise max_size",
                )
            yield chunk


@contextmanager
def judging(chunks: Chunks) -> Iterator[None]:
    """Let a BadContent from the block through only if the rest of `chunks` reads without error.

    A garbled download, a changed source or a failed `pipe` says so at its end.
    """
    try:
        yield
    except BadContent as error:
        if not isinstance(error, PastLimit):
            drain(chunks)
        raise


def apply_steps(steps: Sequence[Step], item: Item, context: Context) -> list[Item]:
    items = [item]
    for step in steps:
        items = [result for each in items for result in _apply(step, each, context)]
    return items


def _apply(step: Step, item: Item, context: Context) -> Iterable[Item]:
    if step.match and not step.match.matches(item.path, context.values(item).now):
        return [item]
    with _naming_step(step):
        results = list(step.apply(item, context))
    return [
        each if each.open == item.open else each._replace(open=_WithNamedErrors(step, each.open))
        for each in results
    ]


@dataclass(slots=True, eq=False)
class _WithNamedErrors:
    """Opens a step's output. A closure would be several times as large, for each zip member."""

    step: Step
    open: Callable[[], Chunks]

    def __call__(self) -> Chunks:
        with _naming_step(self.step):
            yield from self.open()


@contextmanager
def _naming_step(step: Step) -> Iterator[None]:
    try:
        yield
    except MoverError as error:
        error.step = error.step or to_snake(type(step).__name__)
        raise
