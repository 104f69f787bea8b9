"""Keeps a catch-all from the files that another account's rule both matches and sees."""

from collections.abc import Iterable, Iterator

from filemover.engine import other_accounts
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, Stopping
from filemover.model import Entry

Found = tuple[Entry, str]


class Rivals:
    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._may_have_any = context.selection.may_have_rivals
        self._contested: list[Found] = []
        self._unanswered: set[str] = set()
        """The connections of which the log has said that they cannot be asked."""

    def uncontested(self, files: Iterator[Found]) -> Iterator[Found]:
        """Return the files that are surely ours, and keep for `won` those that need a request."""
        self._contested = []
        return self._sort(files) if self._may_have_any else files

    def _sort(self, files: Iterable[Found]) -> Iterator[Found]:
        context = self._context
        for entry, path in files:
            rivals = context.selection.rivals(entry.path, path)
            if not rivals or other_accounts.has_found(context, context.name, entry.path, entry):
                yield entry, path
            elif not any(other_accounts.has_found(context, x.name, at, entry) for x, at in rivals):
                self._contested.append((entry, path))

    @property
    def has_contested(self) -> bool:
        return bool(self._contested)

    def won(self) -> Iterator[Found]:
        """Yield the contested files that no rival sees. The listing's client must be free."""
        contested, self._contested = self._contested, []
        for entry, path in contested:
            if self._context.engine.stopping.is_set():
                raise Stopping("stopping")
            rivals = self._context.selection.rivals(entry.path, path)
            if all(self._is_unseen(entry, it.rule.source.connection, at) for it, at in rivals):
                yield entry, path

    def _is_unseen(self, entry: Entry, connection: str, their_path: str) -> bool:
        try:
            is_unseen = other_accounts.is_only_ours(self._context, entry, connection, their_path)
        except MoverError as error:
            if connection not in self._unanswered:
                self._unanswered.add(connection)
                cause = f"cannot tell whether {connection} sees the same files: {error.cause}"
                remedy = "if it has files of its own, give this rule a match"
                self._context.log.warning("waiting", file=entry.path, cause=cause, remedy=remedy)
            return False
        self._unanswered.discard(connection)
        return is_unseen
