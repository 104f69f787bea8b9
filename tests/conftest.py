import os
from contextlib import ExitStack
from multiprocessing import forkserver

import pytest
from hypothesis import settings

from filemover.system import secrets
from tests import harness
from tests.harness import Project
from tests.servers import open_site

# No client may look for credentials, or a service, beyond this machine.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
os.environ.pop("FILEMOVER_RULES", None)
# Hundreds of tests start the command, and each would compile all of it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """Forget the known secrets, so that one test's secret is not masked in another's output."""
    monkeypatch.setattr(secrets, "_revealed", set())


@pytest.fixture(scope="session")
def servers():
    """Yield the stack that stops the shared servers at the end of the session."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site_of(servers, tmp_path_factory):
    """Return a function that opens an empty `Site` of a kind in `tests.servers.KINDS`."""
    return lambda kind: open_site(kind, servers, tmp_path_factory.mktemp(kind))


@pytest.fixture
def on_sqlite(monkeypatch):
    """Keep the journal in SQLite, even when the other tests run on PostgreSQL."""
    monkeypatch.setattr(harness, "ON_POSTGRES", False)


@pytest.fixture
def new_interpreters(monkeypatch):
    """Start each command as a user does, with nothing imported and a hash seed of its own."""
    monkeypatch.setattr(harness, "FORKS", False)


@pytest.fixture(scope="session")
def fork_server():
    """Start the fork server before a test can change the environment that it inherits."""
    forkserver.ensure_running()


@pytest.fixture
def project(tmp_path, fork_server):
    with Project(tmp_path) as project:
        yield project
