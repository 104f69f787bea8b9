"""What a notice says. A subject holds no file name, and a body only printable ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from filemover.core.records import Trouble
from filemover.core.transfer import Transfer
from filemover.engine.pipeline.log_events import advice
from filemover.engine.pipeline.prepare import duplicate_content
from filemover.journal.journal import Tables
from filemover.journal.notices import Files
from filemover.journal.parents import Parents
from filemover.rules.location import format_location
from filemover.text.names import printable
from filemover.text.units import format_size
from filemover.text.words import counted

_MOST_DESTINATIONS = 4
_WORDS = {"in_doubt": "in doubt", "duplicate": "skipped as duplicate"}
_HEADLINES = {
    "expect": "expected files are missing",
    "reload": "the edited rules were refused",
    "hosts": "the hosts' rules differ",
}
_CLEARED = {
    "expect": "the expected files have come",
    "reload": "the rules were loaded",
    "hosts": "the hosts have the same rules",
}
_AFTER_A_LOSS = {
    "quarantined": "correct the file, and put it into the source again",
    "vanished": "if it is still needed, have it sent again",
    "superseded": "if this version is still needed, have it sent again",
    "partial": "have the other side use the whole file, which follows, in place of this copy",
}


class Section(NamedTuple):
    headline: str
    text: str
    is_alarm: bool = False


class Links(NamedTuple):
    """The console's pages. Without a `public_url`, each link is empty."""

    public_url: str | None

    def file(self, transfer: Transfer) -> str:
        return self._page(f"files/{transfer.id}")

    def rule(self, name: str) -> str:
        return self._page(f"rules/{quote(name, safe='')}" if name else "")

    def attention(self) -> str:
        return self._page("attention")

    def _page(self, path: str) -> str:
        return f"{self.public_url}/{path}" if self.public_url else ""


def _totals(files: Files) -> str:
    (first, number), *others = ((_WORDS.get(what, what), n) for what, n in files.totals.items())
    return ", ".join([f"{counted(number, 'file')} {first}", *(f"{n} {what}" for what, n in others)])


def _rest(files: Files) -> list[str]:
    more = files.number - len(files.first)
    return [f"... and {more} more"] if more else []


def _fields(**fields: str) -> str:
    lines = (f"{f'{key}:':<8} {printable(value)}" for key, value in fields.items() if value)
    return "\n".join(lines)


def _name(transfer: Transfer) -> str:
    return f"{printable(transfer.path)} (id {transfer.id})"


def _destinations(transfer: Transfer, tables: Tables) -> Iterator[str]:
    """Yield where a file is, also inside the bundle that it went in."""
    parent = Parents(tables.database).of([transfer.id]).get(transfer.id)
    ids = [parent.id] if parent and parent.outcome == transfer.outcome == "delivered" else []
    theirs = [each for each in tables.deliveries.of(ids) if each.role == "output"]
    made = [each for each in (*theirs, *tables.deliveries.of([transfer.id])) if each.delivered_at]
    for each in made[:_MOST_DESTINATIONS]:
        yield printable(format_location(each.connection, each.path))
    if len(made) > _MOST_DESTINATIONS:
        yield f"{len(made) - _MOST_DESTINATIONS} more"


def successes(files: Files, tables: Tables) -> Section:
    lines = [f"{_totals(files)}, {format_size(files.size)} in all:"]
    for transfer in files.first:
        is_empty = transfer.size == 0 and transfer.outcome == "delivered"
        outcome = "empty" if is_empty else _WORDS.get(str(transfer.outcome), transfer.outcome)
        lines.append(f"  {_name(transfer)}: {outcome}, {format_size(transfer.size or 0)}")
        lines += (f"    to {place}" for place in _destinations(transfer, tables))
    return Section(_totals(files), "\n".join(lines + _rest(files)))


def failures(rule: str, files: Files, links: Links, *, again: bool = False) -> Section:
    blocks = [
        _fields(
            Rule=rule,
            File=_name(each),
            Step=each.error_step,
            Cause=each.error_cause,
            Remedy=each.error_remedy,
            Resolve=advice(each),
            Console=links.file(each),
        )
        for each in files.first
    ]
    if files.number > 1:
        blocks += [*_rest(files), *_advice_for_many(rule, files)]
    headline = f"unresolved: {_totals(files)}" if again else _totals(files)
    return Section(headline, "\n\n".join([f"{headline}:", *blocks]), True)


def _advice_for_many(rule: str, files: Files) -> Iterator[str]:
    # The first files include one for each step that has failed.
    steps = {each.error_step for each in files.first if each.state == "failed"}
    if steps - {duplicate_content.STEP}:
        yield f"To try the failed files again: filemover retry --rule {rule}"
    if duplicate_content.STEP in steps:
        yield (
            "A file that repeats earlier content goes only if you retry it by its id. "
            f"To list them: filemover status {rule} --limit 0"
        )
    if "in_doubt" in files.totals:
        yield (
            "A file in doubt may have arrived, so ask the other side about each before you act. "
            f"To list them: filemover status {rule} --limit 0"
        )


def losses(rule: str, files: Files, tables: Tables, links: Links) -> Section:
    blocks = [
        _fields(
            Rule=rule,
            File=_name(each),
            Step=each.reason_step,
            Outcome=str(each.outcome),
            Cause=each.reason,
            Copies=", ".join(_destinations(each, tables)),
            Remedy=_AFTER_A_LOSS["partial" if each.readiness == "partial" else str(each.outcome)],
            Console=links.file(each),
        )
        for each in files.first
    ]
    text = "\n\n".join([f"{_totals(files)}:", *blocks, *_rest(files)])
    return Section(_totals(files), text, True)


def trouble(rule: str, trouble: Trouble, *, again: bool = False) -> Section:
    kind = trouble.step.split()[0]
    headline = _HEADLINES.get(kind, f"{kind} failed")
    text = _fields(Rule=rule, Step=trouble.step, Cause=trouble.cause, Remedy=trouble.remedy)
    return Section(f"unresolved: {headline}" if again else headline, text, True)


def recovery(steps: Sequence[str], files: Files, unresolved: int) -> Section:
    lines = ["Cleared:"]
    lines += (f"  {_CLEARED.get(step.split()[0], f'{step} works again')}" for step in steps)
    lines += (f"  {_name(each)}: {each.outcome}" for each in files.first)
    lines += _rest(files)
    if not unresolved:
        return Section("recovered", "\n".join(lines))
    lines.append(f"Not yet resolved: {unresolved}; see filemover status")
    return Section("partly recovered", "\n".join(lines))
