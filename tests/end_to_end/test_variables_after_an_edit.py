"""An action on a file with `--set` values uses no rules that the service has not taken up."""

from contextlib import closing

import pytest

from filemover.app.actions import Request
from filemover.config.loader import load
from filemover.engine.engine import Engine
from filemover.errors import NeedsOperator
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from tests.end_to_end.test_variables import fail_for_b, rule


def test_a_retry_does_not_follow_an_edit_that_is_not_in_force(project):
    rule(project)
    fail_for_b(project)
    rulebook = load(project.rules_file)
    with (
        closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal,
        closing(Engine(rulebook, journal)) as engine,
    ):
        rule(project, to="refused/{var.customer}")
        request = Request(engine, [1], None, Actor("ann", "console"), pytest.fail)
        with pytest.raises(NeedsOperator, match="edited"):
            request.retry(request.to_retry(in_doubt=False))
    assert project.tree("refused") == project.tree("out") == {}
