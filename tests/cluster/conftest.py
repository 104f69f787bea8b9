import pytest

from tests.cluster.hosts import Hosts
from tests.servers import postgres
from tests.servers.site import FolderSite


@pytest.fixture
def hosts(tmp_path):
    """The hosts `a` and `b`."""
    with Hosts(tmp_path, postgres.new_schema(), "ab") as hosts:
        yield hosts


@pytest.fixture
def share(tmp_path):
    (tmp_path / "share/in").mkdir(parents=True)
    return FolderSite(tmp_path / "share")
