"""A destination that is the source by another protocol, where the file would pass for its copy."""

import pytest

from tests.servers.ftp import Vsftpd
from tests.servers.web import TAKES_PUTS, Nginx


def assert_refused(project, site, source, to, **keys):
    site.put("in/Pay.csv", b"content")
    project.rule({"far": site}, source=source, to=to, remove_source=True, **keys)
    log = project.once(status=None)
    assert site.files() == {"in/Pay.csv": b"content"}
    assert "is the source under another name" in log


@pytest.mark.parametrize("direction", [1, -1], ids=["download", "upload"])
def test_an_ftp_server_that_tells_local_times(project, tmp_path_factory, monkeypatch, direction):
    monkeypatch.setenv("TZ", "EST5")
    with Vsftpd(tmp_path_factory.mktemp("far"), use_localtime=True) as server:
        monkeypatch.delenv("TZ")
        site = server.site("home")
        ends = site.location("far", "in"), str(site.folder / "in")
        assert_refused(project, site, *ends[::direction])


def test_a_share_that_ignores_letter_case(project, site_of):
    site = site_of("samba")
    to = site.location("far", "in")
    assert_refused(project, site, str(site.folder / "in"), to, steps=["lowercase"])


def test_a_web_server_that_takes_puts(project, tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("far"), tls=False, directives=TAKES_PUTS) as server:
        site = server.site("home")
        assert_refused(project, site, str(site.folder / "in"), site.location("far", "in"))
        site.put("out/Pay.csv", b"content")
        to = site.location("far", "out")
        project.rule({"far": site}, source=str(site.folder / "in"), to=to, remove_source=True)
        project.once()
        assert site.files() == {"out/Pay.csv": b"content"}
