"""A rule's `expect`: how many files must come, and by when."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from filemover.options import TEXTS_SCHEMA, Options, PositiveDuration, as_switch, from_texts
from filemover.rules.cron import Cron
from filemover.rules.schedule import parse_cron


class Expect(Options):
    """Files that must come. With neither `by` nor `within`, they must come in each run."""

    at_least: int = Field(default=1, ge=1, le=1_000_000_000)
    """How many files must be delivered."""
    by: Annotated[Cron, from_texts(parse_cron), TEXTS_SCHEMA] | None = None
    """Cron lines. The files must be delivered between one such time and the next."""
    within: PositiveDuration | None = None
    """The files must be delivered in every period of this length."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.by and self.within:
            raise ValueError("by and within exclude each other; remove one of the two")
        return self

    @property
    def in_each_run(self) -> bool:
        return not (self.by or self.within)


def _switch(value: object) -> object:
    is_on = as_switch(value)
    return value if is_on is None else {} if is_on else None


Expectation = Annotated[Expect | None, BeforeValidator(_switch)]
