"""Makes a bundle's file from its members, with only a few of them in memory."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, count

from filemover.backends.local.read_ahead import Contents
from filemover.core.records import ListedFile
from filemover.core.transfer import Transfer
from filemover.engine.companion_names import companion_paths
from filemover.engine.hashing import HashingReader
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.groups import companions, generated, reading
from filemover.engine.pipeline.measuring import Measures
from filemover.engine.pipeline.prepare import deselected
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, NeedsOperator, NotReady, Stopping
from filemover.model import CHUNK_SIZE, Item
from filemover.steps.base import apply_steps
from filemover.steps.bundle import Bundle, form_of
from filemover.steps.bundle.joining import heading_of
from filemover.system.streams import drain, read_file, sliced, write_file
from filemover.text import names

_HELD_IN_MEMORY = 4 * CHUNK_SIZE
_DECRYPTED_MODE, _NOT_FOR_THE_WORLD = 0o640, 0o660


class OddHeader(NeedsOperator):
    """A file's header is not that of the files that it was to be joined to."""

    step: str = "header"


def require_released(transfer: Transfer) -> None:
    """Hold a file with an odd header until `retry`, or it would make a bundle of its own."""
    if transfer.error_step == OddHeader.step:
        raise OddHeader(transfer.error_cause, transfer.error_remedy)


def make(attempt: Attempt) -> Item | None:
    """Return the bundle as an item, or None if it has lost all its members."""
    transfer, step = attempt.transfer, attempt.context.rule.bundle
    is_fixed = bool(transfer.resend_of) or attempt.is_exposed
    if not step:
        if is_fixed:
            raise NeedsOperator("the rule no longer has a bundle step", "put it back")
        return None
    if is_fixed and not transfer.resend_of:
        _require_wanted(attempt)
    if is_fixed and generated.is_kept(attempt):
        return generated.use(attempt, transfer.path, transfer.size, transfer.md5, transfer.mode)
    if not is_fixed:
        return _Builder(attempt, step, is_fixed=False).build()
    try:
        return _Builder(attempt, step, is_fixed=True).build()
    except MoverError as error:
        if not attempt.deliveries:
            raise
        return Item(transfer.path, partial(reading.unreadable, error))


def _require_wanted(bundle: Attempt) -> None:
    """Raise if the bundle would take a file to a place where no rule sends it since an edit."""
    context, journal = bundle.context, bundle.context.journal
    served = {each.target for each in bundle.deliveries.values() if each.is_finished}
    places = {each.place for each in context.records.values() if each.id not in served}
    for member in journal.transfers.in_order(journal.members.ids_of(bundle.transfer.id)):
        if deselected.is_deselected(attempt := Attempt(bundle.batch, member)):
            is_reachable = member.connection in context.engine.pools
            takers = deselected.matching_rules(attempt) if is_reachable else ()
            if not any(places <= {it.place for it in rule.records.values()} for rule, _ in takers):
                raise deselected.NoLongerTaken(
                    f"{member.path} is in this bundle, but the rule no longer takes it",
                    "correct the rule's from, match or exclude, or skip the bundle",
                )


def try_member(attempt: Attempt, items: list[Item]) -> bool:
    """Do with a file what its bundle will, and return True if it has any outputs."""
    step = attempt.context.rule.bundle
    assert step
    outputs = _outputs(attempt, items, ())
    for item, _ in outputs:
        _heading(step, str(step.name), item)
    return bool(outputs)


def _heading(step: Bundle, name: str, item: Item) -> bytes | None:
    return heading_of(name, item, has_header=step.header) if form_of(name) == "joined" else None


def _outputs(
    attempt: Attempt, items: list[Item], measures: tuple[str, ...]
) -> list[tuple[Item, ListedFile]]:
    """Make a member's outputs whole, since a failure in mid-stream would spoil the bundle."""
    outputs, room = [], _HELD_IN_MEMORY
    for source in items:
        for item in apply_steps(attempt.context.rule.file_steps, source, attempt):
            outputs.append(_load(attempt, item, room, measures))
            room = max(room - outputs[-1][1].size, 0)
    return outputs


def _load(
    attempt: Attempt, item: Item, room: int, wanted: tuple[str, ...]
) -> tuple[Item, ListedFile]:
    """Read an item into memory if it fits in `room`, and otherwise into the spool."""
    # The source is hashed as it is read, so unchanged content needs no second hash.
    reader = None if attempt.is_source(item) else HashingReader()
    held: list[bytes] = []
    size = 0
    content = partial(sliced, held, CHUNK_SIZE)
    with closing(reader.read(item.open()) if reader else item.open()) as chunks:
        for chunk in chunks:
            held.append(chunk)
            if (size := size + len(chunk)) > room:
                write_file(path := attempt.scratch(), sliced(chain(held, chunks), CHUNK_SIZE))
                content = partial(read_file, path)
    read, values = reader or attempt.content, {}
    if wanted:
        measures = Measures(wanted)
        for chunk in content():
            measures.add(chunk)
        values = measures.values()
    lines = int(values["lines"]) if "lines" in values else None
    listed = ListedFile(item.path, read.size or 0, read.md5 or "", values.get("sha256"), lines)
    return Item(item.path, content, listed.size, item.member, item.private), listed


class _Builder:
    """One making of a bundle. Unless it `is_fixed`, members that cannot be read are left out."""

    def __init__(self, attempt: Attempt, step: Bundle, *, is_fixed: bool) -> None:
        self._attempt = attempt
        self._context = context = attempt.context
        self._journal = context.journal
        self._step = step
        self._is_fixed = is_fixed
        transfer = attempt.transfer
        self._id = (self._journal.transfers.original(transfer) or transfer).id
        self._name = transfer.path if is_fixed else step.name.render(context.values_of(transfer))
        manifests = filter(None, (each.manifest for each in context.rule.to))
        self._measures = tuple({name for each in manifests for name in each.measures})
        self._names: set[str] = set()
        self._headings: Counter[bytes] = Counter()
        self._heading: bytes | None = None
        self._odd: dict[int, bytes] = {}
        """The header of each member that differs from the others."""
        self._mode: int | None = None

    def build(self) -> Item | None:
        made = self._write()
        # A first file with an odd header must not keep all the others out.
        for usual, _ in self._headings.most_common(1):
            if usual != self._heading:
                self._heading, self._odd, self._names = usual, {}, set()
                made = self._write()
        self._hold_odd_members()
        if not self._names:
            return None
        return generated.use(self._attempt, self._name, made.size, made.md5, self._mode)

    def _write(self) -> HashingReader:
        if not self._attempt.is_exposed:  # Otherwise a manifest may need them at any moment.
            with self._attempt.batch.lazy_commit():
                self._journal.bundle_entries.clear(self._attempt.transfer.id)
        with closing(self._files()) as files:
            chunks = self._step.pack(self._name, files, self._context.zone, self._attempt)
            return generated.write(self._attempt, self._name, chunks)

    def _files(self) -> Generator[tuple[Item, float], None, None]:
        ids = self._journal.members.ids_of(self._id, self._context.rule.order or "name")
        with closing(reading.pages_of(self._context, ids)) as pages:
            for page, contents in pages:
                yield from self._files_of(page, contents)

    def _files_of(self, page: list[Transfer], contents: Contents) -> Iterator[tuple[Item, float]]:
        journal, ids = self._journal, [each.id for each in page]
        md5s = journal.members.read_md5s(ids)
        if not (self._context.rule.companions or self._is_fixed):
            # An edit may have taken `with` out since these files joined.
            reading.leave_out(self._attempt.batch, journal.members.ids_below(ids))
        position, listed, versions = len(self._names), [], []
        for part, transfer in self._with_parts(page):
            attempt, outputs = self._read(part, transfer, md5s.get(transfer.id), contents)
            for item, entry in outputs:
                if (name := self._free_name(item.path)) != item.path:
                    item, entry = item._replace(path=name), entry._replace(name=name)
                listed.append(entry)
                self._restrict_mode(transfer, item)
                yield item, transfer.mtime
            versions += [reading.version_read(attempt)] if attempt else []
        with self._attempt.batch.lazy_commit():
            journal.members.note_read([] if self._is_fixed else versions)
            # A step such as `encrypt` makes other files each time.
            journal.bundle_entries.put(self._attempt.transfer.id, position, listed)

    def _with_parts(self, page: list[Transfer]) -> Iterator[tuple[Batch, Transfer]]:
        """Yield each member with a part of the batch. A part's spool is freed once it is used."""
        transfers = iter(page)
        for first in transfers:
            part = self._attempt.batch.part()
            with part.resources:
                for transfer in chain([first], transfers):
                    yield part, transfer
                    if part.spool.is_used:
                        break

    def _read(
        self, part: Batch, transfer: Transfer, md5: str | None, contents: Contents
    ) -> tuple[Attempt | None, list[tuple[Item, ListedFile]]]:
        """Return a member's attempt and outputs, or nothing if it is not in the bundle."""
        bundle = self._attempt
        if self._context.engine.stopping.is_set():
            raise Stopping("filemover is stopping")
        if self._is_fixed and not md5:
            return None, []
        try:
            attempt, items = self._open(part, transfer, md5, contents)
            outputs = _outputs(attempt, items, self._measures)
            if not outputs:
                raise NotReady(f"{transfer.path} holds no file")
            if attempt.content.md5 is None:
                drain(items[-1].open())
            headings = [_heading(self._step, self._name, each) for each, _ in outputs]
        except MoverError as error:
            if not reading.concerns_only_the_member(error, bundle):
                raise
            if self._is_fixed:
                raise _cannot_be_made_again(transfer, error) from None
            self._context.log.warning(
                "left_out", id=transfer.id, file=transfer.path, bundle=self._id, cause=error.cause
            )
            reading.leave_out(part, [transfer.id])
            return None, []
        if any(headings) and not self._has_usual_header(transfer, headings):
            return None, []
        return attempt, outputs

    def _open(
        self, part: Batch, transfer: Transfer, md5: str | None, contents: Contents
    ) -> tuple[Attempt, list[Item]]:
        """Return a member's attempt, and its file after those of its companions."""
        bundle = self._attempt.transfer
        if not self._is_fixed:
            _require_checked(self._context, transfer)
        attempt, item = reading.open_member(part, transfer, md5, bundle)
        entry = attempt.content.entry
        if read := contents.get((entry.path, entry.stamp)):
            attempt.content.use_read_ahead(*read)
        items = [item]
        if self._context.rule.companions or self._is_fixed:
            items[:0] = companions.taken_by(attempt, transfer.id, bundle)
        if not self._is_fixed:
            _require_whole_pair(attempt, items)
        return attempt, items

    def _has_usual_header(self, transfer: Transfer, headings: list[bytes | None]) -> bool:
        found = list(filter(None, headings))
        self._headings[found[0]] += 1
        self._heading = self._heading or found[0]
        odd = next((each for each in found if each != self._heading), None)
        if odd and not self._is_fixed:
            self._odd[transfer.id] = odd
        return transfer.id not in self._odd

    def _hold_odd_members(self) -> None:
        """Fail the members with another header. Their own attempts could not see the difference."""
        remedy = "correct its first line, or its separator; retry puts it in the next bundle"
        failures, log = self._context.rule.retries + 1, self._context.log

        def hold(member: Transfer) -> None:
            own, usual = _quoted(self._odd[member.id]), _quoted(self._heading or b"")
            cause = f"its header is {own}, but the other files in {self._name} have {usual}"
            member.fail(OddHeader.step, cause, remedy, failures, None, False)
            about = {"id": member.id, "file": member.path}
            log.error("failed", **about, step=OddHeader.step, cause=cause, remedy=remedy)

        if self._odd:
            with self._attempt.batch.lazy_commit():
                self._journal.members.remove(list(self._odd))
                self._journal.transfers.change_unclaimed(dict.fromkeys(self._odd, hold))

    def _free_name(self, wanted: str) -> str:
        """Return a name that no other file in the bundle has, as unpacking would lose one."""
        name, numbers = wanted, count(1)
        while name in self._names:
            name = names.numbered(wanted, next(numbers))
        self._names.add(name)
        return name

    def _restrict_mode(self, transfer: Transfer, item: Item) -> None:
        """Let nobody read the bundle who could not read a copy of this member."""
        source, mode = self._context.source, transfer.mode
        if item.private:
            mode = _DECRYPTED_MODE
        elif (
            source.traits.file_system and not source.is_local and (not mode or "/" in transfer.path)
        ):
            mode = _NOT_FOR_THE_WORLD  # Asking about each file and folder would cost a request.
        if mode is not None:
            self._mode = (0o666 if self._mode is None else self._mode) & (mode | 0o600)


def _require_checked(context: RuleContext, member: Transfer) -> None:
    """Raise for a file that joined before an edit added `before`, a marker or a checksum."""
    rule = context.rule
    lacks_sidecar = rule.verify_against or (rule.wait_for and not member.marker)
    if lacks_sidecar and member.origin == "file" and member.readiness != "verified":
        raise NotReady(f"{member.path} has yet to get its marker or checksum file")
    if rule.before and member.has_source and not context.journal.commands.of(member.id, "before"):
        raise NotReady(f"{member.path} has yet to pass the before command")


def _require_whole_pair(member: Attempt, files: list[Item]) -> None:
    """Raise for a file that joined before an edit put it in a pair."""
    rule, transfer = member.context.rule, member.transfer
    if rule.companions and len(files) <= len(companion_paths(rule, transfer)):
        raise NotReady(f"{transfer.path} has yet to join with the files that it travels with")


def _quoted(heading: bytes) -> str:
    return f"'{names.printable(names.from_bytes(heading[:80]))}'"


def _cannot_be_made_again(member: Transfer, error: MoverError) -> NeedsOperator:
    return NeedsOperator(
        f"it cannot be made again with the same files, because of {member.path}: {error.cause}",
        "put that file back as it was, or copy the bundle from a destination that has it",
    )
