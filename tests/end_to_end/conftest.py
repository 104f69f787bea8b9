from contextlib import ExitStack
from itertools import count

import pytest

from tests.harness import Project
from tests.promises import fault_injection
from tests.servers.openssh import OpenSsh


@pytest.fixture
def serve(tmp_path_factory):
    """Yield a function that starts a faulty SFTP server, and returns it and a site on it."""
    with ExitStack() as stack:

        def start(*arguments, quirks=(), config=(), **options):
            server = stack.enter_context(OpenSsh(*arguments, quirks=quirks, config=config))
            return server, server.site(tmp_path_factory.mktemp("far"), **options)

        yield start


@pytest.fixture
def killed_at(tmp_path_factory):
    """Return a function that prepares a project, and kills its `once` before an operation."""

    def kill(operation, prepare):
        # With several rules, an operation's number varies between runs, so a search can miss it.
        for _ in range(5):
            for number in count(1):
                project = Project(tmp_path_factory.mktemp("killed"))
                prepare(project)
                result = fault_injection.run(project.folder, "once", way="death", at=number)
                if not result.had_fault:
                    break
                if f", {operation}\n" in result.log:
                    return project
        pytest.fail(f"once never came to {operation}:\n{result.log}")

    return kill
