"""One entry under `rules`."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    model_validator,
)

from filemover.options import (
    Duration,
    FilePatterns,
    OneOrMore,
    Options,
    Size,
    WindowText,
    as_switch,
    from_text,
)
from filemover.rules.calendars import CalendarName
from filemover.rules.destination import Archive, Destination, SidecarName
from filemover.rules.expect import Expectation
from filemover.rules.location import DestinationLocation, Location, ReportLocation, SourceLocation
from filemover.rules.notify import Notify
from filemover.rules.schedule import Interval, Schedule
from filemover.rules.sequence import Sequence
from filemover.rules.steps import Steps
from filemover.steps.base import Step
from filemover.steps.bundle import Bundle
from filemover.steps.command import Command
from filemover.text.calendars import OnHoliday
from filemover.text.dates import parse_moment
from filemover.text.templates import Field as TemplateField
from filemover.text.templates import Template

_SETTLE_WITH_WRITERS_VISIBLE = 5.0
_SETTLE_WITH_WRITERS_UNSEEN = 30.0


def _archive(value: Any) -> Any:
    if (is_on := as_switch(value)) is not None:
        return {} if is_on else None
    return {"path": value} if isinstance(value, str) else value


def _companion_name(template: Template) -> Template:
    if not template.is_named_for_file or "/" in str(template):
        raise ValueError(f"'{template}' is not named for its file; write it like \"{{stem}}.xml\"")
    if template.uses("now", "mtime", "seq"):
        raise ValueError(f"'{template}' must follow from the file's name alone; leave out the rest")
    return template


def templates_in(value: object) -> Iterator[Template]:
    """Yield every template in an option's value, however deep it lies."""
    if isinstance(value, Template):
        yield value
    elif isinstance(value, Location):
        yield from templates_in(value.rest)
    elif isinstance(value, Options | dict):
        yield from templates_in(list(dict(value).values()))
    elif isinstance(value, tuple | list):
        for each in value:
            yield from templates_in(each)


def uses_seq(*values: object) -> bool:
    return any(each.uses("seq") for each in templates_in(values))


class Rule(Options):
    """Which files to take, what to do with them, and where they go."""

    description: str = ""
    """A note for people, which the console shows."""
    group: str = ""
    """A name for a set of rules, which commands accept and console users can be limited to."""
    enabled: bool = True
    """A disabled rule does not run, but no other rule removes the files that it matches."""
    vars: dict[str, str] = Field(default_factory=dict)
    """Values for `{var.NAME}`. `once --set NAME=VALUE` overrides them."""
    source: SourceLocation = Field(alias="from")
    """The source folder, which is local or `connection:folder`."""
    recursive: bool = False
    """Take files in subfolders too, and keep their layout."""
    match: FilePatterns | None = None
    """The files to take, as globs or `{regex: …}`. By default, those that no other rule matches."""
    exclude: FilePatterns | None = None
    """Files to leave alone."""
    since: Annotated[datetime | float, from_text(lambda text, _: parse_moment(text))] | None = None
    """Ignore files modified before this date, or this long before the rule's first run."""
    older_than: Duration | None = None
    """Take only files that were modified at least this long ago."""
    min_size: Size | None = None
    """Ignore files that are smaller than this."""
    max_size: Size | None = None
    """Ignore files that are larger than this."""
    schedule: Schedule = Interval(30.0)
    """When to scan: an interval, a cron line, a list of cron lines, or `manual`."""
    calendar: CalendarName = None
    """The business days: a name under `calendars`, a code such as `XFED`, or `none`."""
    on_holiday: OnHoliday = "skip"
    """What happens to a cron run or an `expect.by` deadline that falls on a closed day."""
    window: WindowText = None
    """When work may start, such as `"Mon-Fri 06:00-17:00"`, or a list, or `always`."""
    host: str = Field(default="", pattern=r"^[\w.-]*$")
    """With `settings.database`: the only host that runs it, as `status` names it."""
    on_demand: bool = True
    """Whether `filemover once` may run it."""
    settle: Duration | None = None
    """How long a file must stay unchanged before it is taken. By default 5s where writers can be
    detected, none on object stores and the web, and otherwise 30s."""
    wait_for: SidecarName | None = None
    """A marker file to wait for, such as `"{name}.done"`. It is removed with the source."""
    verify_against: SidecarName | None = None
    """A file with an MD5 or SHA digest to wait for and check, such as `"{name}.md5"`."""
    companions: OneOrMore[Annotated[SidecarName, AfterValidator(_companion_name)]] = Field(
        default=(), alias="with"
    )
    """Files that travel with the matched one, such as `"{stem}.xml"`. All go, or none."""
    duplicates: Literal["deliver", "hold", "skip"] = "deliver"
    """What to do with content that the rule has delivered before, under any name."""
    sequence: Sequence = Field(default_factory=Sequence)
    """How `{seq}` counts."""
    order: Literal["oldest", "name"] | None = None
    """Deliver one file at a time, in this order. A stuck file holds up those behind it."""
    empty: Literal["deliver", "skip", "fail"] = "deliver"
    """What to do with an empty file, or a zip with no files. Skipped ones are still archived."""
    before: Command | None = None
    """A command to run for each source file. If it fails, the file is not delivered."""
    steps: Steps = ()
    """What happens to each file, in this order."""
    to: OneOrMore[Destination] = ()
    """The destinations. A rule that runs a command, archives or deletes old files needs none."""
    after: Command | None = None
    """A command to run for each output, when all are delivered. If it fails, the source stays."""
    archive: Annotated[Archive | None, BeforeValidator(_archive)] = None
    """Keep a copy of the original. Give `true`, a location, or a map."""
    remove_source: bool | None = None
    """Remove the source once it is delivered. By default this is true if the rule archives."""
    remove_empty_folders: bool = False
    """Remove the subfolders of `from` that this rule has emptied."""
    quarantine: DestinationLocation | None = None
    """Where a file that can never succeed is moved. Without it, such a file stays."""
    retries: int = Field(default=3, ge=0, le=1000)
    """How often a failure is retried before `once` gives up or the service sends a notice."""
    notify: Notify = Field(default_factory=Notify)
    """Who is told of `success` and of `failure`."""
    report: ReportLocation | None = None
    """A local CSV file, written for each run that found files."""
    expect: Expectation = None
    """Report a failure if too few files are delivered. Give `true` or a map."""

    _selects_by_variable: bool = False

    @cached_property
    def removes_source(self) -> bool:
        return self.archive is not None if self.remove_source is None else self.remove_source

    @cached_property
    def only_deletes(self) -> bool:
        """True if the rule deletes old files, and does nothing else with them."""
        has_work = self.to or self.archive or self.commands
        return bool(self.remove_source) and self.older_than is not None and not has_work

    @cached_property
    def bundle(self) -> Bundle | None:
        return next((each for each in self.steps if isinstance(each, Bundle)), None)

    @cached_property
    def file_steps(self) -> tuple[Step, ...]:
        """The steps that work on each source file: those before `bundle`, or else all."""
        return self.steps[: self.steps.index(self.bundle)] if self.bundle else self.steps

    @cached_property
    def bundle_steps(self) -> tuple[Step, ...]:
        """The steps after `bundle`."""
        return self.steps[len(self.file_steps) + 1 :]

    @property
    def output_steps(self) -> tuple[Step, ...]:
        """The steps that decide the names of the rule's outputs."""
        return self.steps[len(self.file_steps) :] or self.steps

    @cached_property
    def is_numbered(self) -> bool:
        """True if each file, or each bundle, takes a `{seq}`."""
        destinations = [(it.path, it.steps, it.marker, it.checksum) for it in self.to]
        return uses_seq(self.steps, destinations, self.commands, self.archive)

    @cached_property
    def has_limits(self) -> bool:
        return self.older_than is not None or bool(self.min_size or self.max_size)

    def allows_size(self, size: int | None) -> bool:
        """Return True if the size is within `min_size` and `max_size`, or is not known."""
        return size is None or (self.min_size or 0) <= size <= (self.max_size or size)

    def is_too_young(self, mtime: float, now: float) -> bool:
        return bool(self.older_than) and now - mtime < (self.older_than or 0)

    @cached_property
    def archive_location(self) -> Location | None:
        return self.archive.path.anchored(self.source) if self.archive else None

    @property
    def commands(self) -> list[Command]:
        return [command for command in (self.before, self.after) if command]

    @cached_property
    def sidecars(self) -> list[Template]:
        """The name templates of each source file's marker and checksum file."""
        return list(dict.fromkeys(filter(None, (self.wait_for, self.verify_against))))

    @cached_property
    def date_fields(self) -> list[TemplateField]:
        """The fields in `from` and `match`, which change what the rule looks for as time passes."""
        patterns = self.match.items if self.match else ()
        templates = (self.source.rest, *(pattern.template for pattern in patterns))
        return [field for template in templates if template for field in template.fields]

    @model_validator(mode="wrap")
    @classmethod
    def _note_variables(cls, written: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        rule = validate(written)
        if isinstance(written, dict):
            rule._selects_by_variable = "{var." in f"{written.get('from')} {written.get('match')}"
        return rule

    @property
    def selects_by_variable(self) -> bool:
        """True if `once --set` can change which files the rule looks at."""
        return self._selects_by_variable

    def groups(self, path: str) -> dict[str, str]:
        """Return the value of each `match.GROUP` for a file."""
        found = self.match.any_date.search(path) if self.match else None
        if not found:
            return {}
        groups = (*enumerate(found.groups(""), 1), *found.groupdict("").items())
        return {f"match.{name}": text for name, text in groups}

    def settle_time(self, writers_visible: bool) -> float:
        if self.settle is not None:
            return self.settle
        return _SETTLE_WITH_WRITERS_VISIBLE if writers_visible else _SETTLE_WITH_WRITERS_UNSEEN
