import pytest

from tests.servers.mail import MailServer


@pytest.fixture
def mail(tmp_path):
    with MailServer(tmp_path / "mail") as server:
        yield server
