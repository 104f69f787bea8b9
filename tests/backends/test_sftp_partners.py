"""The contract and a whole job, against other makers' SFTP servers and by other ways to OpenSSH."""

from contextlib import closing
from functools import partial

import pytest

from filemover.errors import LoginRefused, NeedsOperator, TooManySessions
from filemover.testing.contract import StoreContract
from tests.servers.openssh import PASSWORD, install_client, make_key
from tests.servers.other_sftp import AsyncSsh
from tests.servers.proftpd import ProFtpd
from tests.servers.sftp_partners import PARTNERS, open_partner

FILES = {f"{number}.csv": b"%d\n" % number * 100 for number in range(40)}
either_client = pytest.mark.parametrize("client", ["paramiko", "openssh"])


@pytest.fixture(params=PARTNERS)
def site(request, servers, tmp_path_factory):
    return open_partner(request.param, servers, tmp_path_factory.mktemp("site"))


class TestPartners(StoreContract):
    pass


def send_and_fetch(project, site):
    """Move files to and from the site, with the default options, and assert a clean log."""
    connections = {"partner": site.options}
    if "via" in site.options:
        connections["gate"] = site.jump_host.options
    rules = {
        "send": {"from": "in", "to": site.location("partner", "inbound")},
        "fetch": {"from": site.location("partner", "outbound"), "to": "fetched"},
    }
    defaults = {"settle": "0s", "remove_source": True}
    project.write_rules({"connections": connections, "defaults": defaults, "rules": rules})
    for name, content in FILES.items():
        project.put(f"in/{name}", content)
        site.put(f"outbound/{name}", content)
    log = project.once()
    assert site.files() == {f"inbound/{name}": content for name, content in FILES.items()}
    assert (project.tree("in"), project.tree("fetched")) == ({}, FILES)
    assert " WARN " not in log and " ERROR " not in log, log


def test_a_job_runs_with_no_warning(project, site):
    send_and_fetch(project, site)


@pytest.mark.parametrize("site", ["rclone", "asyncssh", "dropbear", "proftpd"], indirect=True)
def test_a_right_password_logs_in_after_a_refused_key(site, tmp_path):
    stranger = str(make_key(tmp_path / "key"))
    site.connection(key_file=stranger, password=PASSWORD).connect().close()
    with pytest.raises(LoginRefused, match="refused the key and the password"):
        site.connection(key_file=stranger, password="wrong horse").connect()


@either_client
def test_a_server_that_takes_only_sha1_signatures_is_explained(tmp_path, client):
    install_client()
    server = AsyncSsh(tmp_path, signature_algs=["ssh-rsa"])
    server.key_file = make_key(tmp_path / "key", "rsa", "-b", 2048)
    with server:
        connection = partial(server.site().connection, key_file=str(server.key_file))
        with pytest.raises(NeedsOperator, match="it offers ssh-rsa") as caught:
            connection(client=client).connect()
        assert "{PubkeyAcceptedAlgorithms: +ssh-rsa}" in caught.value.remedy
        connection(client=client, password=PASSWORD).connect().close()
        with pytest.raises(LoginRefused, match="password"):
            connection(client=client, password="wrong horse").connect()
        advice = {"PubkeyAcceptedAlgorithms": "+ssh-rsa"}
        connection(client="openssh", ssh_options=advice).connect().close()


def test_a_server_that_allows_one_session_gets_every_file(project, tmp_path_factory):
    with ProFtpd(tmp_path_factory.mktemp("one"), "sftp", "MaxClientsPerUser 1") as server:
        send_and_fetch(project, server.site())


def test_a_limit_that_looks_like_a_wrong_key_pauses_nothing(project, tmp_path_factory):
    with AsyncSsh(tmp_path_factory.mktemp("one"), sessions=1) as server:
        send_and_fetch(project, server.site())
    assert server.refused


@either_client
@pytest.mark.parametrize("limit", ["MaxClientsPerUser", "MaxClients"])
def test_a_full_server_is_not_taken_for_a_wrong_password(tmp_path, client, limit):
    install_client()
    with ProFtpd(tmp_path, "sftp", f"{limit} 1") as server:
        connection = server.site().connection(client=client)
        with closing(connection.connect()), pytest.raises(TooManySessions, match="no more"):
            connection.connect()
