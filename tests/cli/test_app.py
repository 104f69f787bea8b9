"""The queries and actions, called on an engine that is already at work, as in the service."""

from contextlib import closing

import pytest

from filemover.app.actions import Request
from filemover.app.arguments import Usage
from filemover.app.history import HistoryFilter, find_transfers
from filemover.app.status import StatusQuery
from filemover.app.view import View
from filemover.config.loader import load
from filemover.core.delivery import Delivery
from filemover.engine import actions
from filemover.engine.engine import Engine
from filemover.journal.events import Actor
from filemover.journal.journal import Journal

pytestmark = pytest.mark.usefixtures("on_sqlite")
ANN = Actor("ann", "console", "10.0.0.5")


@pytest.fixture
def engine(project):
    """An engine whose transfer 1 is delivered, and whose transfer 2 has failed on a taken name."""
    project.rule()
    project.put("in/a", b"a")
    project.once()
    project.put("in/b", b"b")
    project.put("out/b", b"other")
    project.once(status=1)
    rulebook = load(project.rules_file)
    with (
        closing(Journal(rulebook.state_dir)) as journal,
        closing(Engine(rulebook, journal)) as engine,
    ):
        yield engine


def test_queries_read_the_engines_own_journal(engine, capsys):
    view = View(engine.rulebook.path, engine.rulebook, engine.journal)
    status = StatusQuery(view, 5).run()
    assert (status.ok, status.running, status.rules[0].state) == (False, True, "failed")
    found = [(each.file, each.state) for each in find_transfers(view, HistoryFilter())]
    assert found == [("b", "failed"), ("a", "delivered")]
    with pytest.raises(Usage, match="no state"):
        find_transfers(view, HistoryFilter(states=["lost"]))
    assert capsys.readouterr().out == ""


def test_a_refusal_goes_to_the_caller_and_the_other_transfers_go_on(project, engine, capsys):
    project.take("out/b")
    refusals = []
    request = Request(engine, [1, 2], None, ANN, refusals.append)
    request.retry(request.to_retry(in_doubt=False))
    assert (request.files, request.ok) == (2, False)
    assert [each.cause for each in refusals] == ["a is finished (delivered)"]
    assert project.tree("out") == {"a": b"a", "b": b"b"}
    assert capsys.readouterr().out == ""


def test_a_file_that_vanished_earlier_does_not_fail_a_later_request(project, engine):
    project.take("in/b")
    first = Request(engine, [2], None, ANN, pytest.fail)
    first.retry(first.to_retry(in_doubt=False))
    assert not first.ok

    project.take("out/a")
    second = Request(engine, [1], None, ANN, pytest.fail)
    second.resend(second.to_resend(None))
    assert second.ok and project.tree("out")["a"] == b"a"


def test_skip_keeps_the_doubt_of_a_file_that_a_worker_published_after_the_look(
    engine, project, monkeypatch
):
    delivery = Delivery(2, "out", "", "output", 1, "", project.path("out/c"), "token")
    delivery.begin_publishing()
    with engine.journal.commit():
        engine.journal.deliveries.save([delivery])

    def look_just_before_a_worker(*_):
        project.journal("UPDATE transfers SET attempts = attempts + 1")
        return True

    monkeypatch.setattr(actions, "_is_unsent", look_just_before_a_worker)
    seen = [engine.journal.transfers.get(2)]
    actions.skip(actions.Decision(engine.contexts["job"], ANN, seen, pytest.fail))
    assert [each.state for each in engine.journal.deliveries.of([2])] == ["in_doubt"]
