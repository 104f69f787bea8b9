import pytest

from tests.cluster.hosts import Hosts
from tests.servers import postgres


@pytest.fixture
def hosts(tmp_path):
    """The hosts `a` and `b`."""
    with Hosts(tmp_path, postgres.new_schema(), "ab") as hosts:
        yield hosts
