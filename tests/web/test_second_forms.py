"""Of two forms for one file, only the first acts, however they overlap."""

from contextlib import closing

import pytest

from filemover.app.actions import Request
from filemover.config.loader import load
from filemover.engine.engine import Engine
from filemover.journal.events import Actor
from filemover.journal.journal import Journal

ACTED_ON = ["a has been acted on by ann meanwhile"]


@pytest.fixture
def engine(project):
    """An engine whose transfer 1 has delivered `a`, which the other side has taken."""
    project.rule(archive=True)
    project.put("in/a", b"a")
    project.once()
    project.take("out/a")
    rulebook = load(project.rules_file)
    with (
        closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal,
        closing(Engine(rulebook, journal)) as engine,
    ):
        yield engine


def form(engine, number):
    """Return the request of a page that is opened now, with the causes of its refusals."""
    refusals = []
    request = Request(
        *(engine, [number], None, Actor("ann", "console"), lambda it: refusals.append(it.cause)),
        last_event=engine.journal.events.last_id(),
    )
    request.refusals = refusals
    return request


def resend(request):
    request.resend(request.to_resend(None))
    return request


def test_the_second_of_two_resends_sends_nothing(project, engine):
    # The last two are from the page of the file and from that of its resend.
    for numbers in ((1, 1), (1, 2), (2, 1)):
        first, second = (form(engine, each) for each in numbers)
        # They are sent at the same instant, so each has chosen its file before either acts.
        chosen = second.to_resend(None)
        resend(first)
        assert project.tree("out") == {"a": b"a"}
        project.take("out/a")
        second.resend(chosen)
        assert (second.refusals, project.tree("out")) == (ACTED_ON, {})


def test_a_resend_that_takes_up_a_failed_one_counts_as_an_action_on_the_file(project, engine):
    project.put("out/a", b"other")
    assert not resend(form(engine, 1)).ok
    project.take("out/a")
    first, second = form(engine, 1), form(engine, 1)
    assert resend(first).ok
    project.take("out/a")
    assert (resend(second).refusals, project.tree("out")) == (ACTED_ON, {})


def test_a_retry_does_not_undo_a_skip_of_the_same_instant(project, engine):
    project.put("out/a", b"other")
    resend(form(engine, 1))
    project.take("out/a")
    first, second = form(engine, 2), form(engine, 2)
    chosen = second.to_retry(in_doubt=False)
    first.skip(first.to_skip())
    second.retry(chosen)
    assert (second.refusals, project.tree("out")) == (ACTED_ON, {})
