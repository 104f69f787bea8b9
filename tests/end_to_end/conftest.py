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
        numbers = count(1)
        while True:
            project = Project(tmp_path_factory.mktemp("killed"))
            prepare(project)
            result = fault_injection.run(project.folder, "once", way="death", at=next(numbers))
            assert result.had_fault
            if f", {operation}\n" in result.log:
                return project

    return kill
