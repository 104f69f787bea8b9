"""The console's settings, and its server through starts, reloads and stops."""

import os
import shutil
import signal
import socket
import ssl
import subprocess

import httpx
import pytest

from filemover.app.check import check_rules
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.web.refresh import RefreshPace
from tests.servers import certificates, postgres
from tests.servers.site import FolderSite, free_port, wait_until
from tests.web.console import ConsoleProject, confirm, file_named

HERE = {"listen": "127.0.0.1:8400"}


@pytest.mark.parametrize(
    ("console", "words"),
    [
        ("8400", "not host:port; write it like"),
        ("http://127.0.0.1:8400", "not host:port"),
        ("0.0.0.0:8400", "unencrypted; add tls or trusted_proxies"),
        ("files.example.com:8400", "unencrypted"),
        (HERE | {"user_header": "X-User"}, "name the proxy in trusted_proxies"),
        (HERE | {"trusted_proxies": "0.0.0.0/0"}, "would trust everyone"),
        (HERE | {"trusted_proxies": ["proxy"]}, "not an IP address or network"),
        (HERE | {"public_url": "files.example.com"}, "write it like https://"),
        (HERE | {"public_url": "https://example.com/files"}, "without a path"),
        (HERE | {"tls": {"certificate": "none.pem", "key": "rules.yaml"}}, "does not exist"),
        (HERE | {"public-url": "https://example.com"}, "did you mean 'public_url'?"),
    ],
)
def test_an_unsafe_or_mistaken_setting_is_refused(project, console, words):
    project.rule(settings={"console": console})
    with pytest.raises(RulesError) as raised:
        load(project.rules_file)
    assert words in str(raised.value)


def test_check_finds_a_certificate_that_is_not_the_keys(project, tmp_path):
    one, other = (certificates.issue(tmp_path / name) for name in ("one", "other"))

    def errors(key):
        tls = {"certificate": str(one.cert_file), "key": str(key)}
        project.rule(settings={"console": HERE | {"tls": tls}})
        results = check_rules(load(project.rules_file), with_secrets=True)
        return [each.message for each in results if each.level == "error"]

    assert errors(one.key_file) == []
    (message,) = errors(other.key_file)
    assert "are not a certificate and its key; give settings.console.tls" in message


def test_the_console_follows_each_reload(tmp_path, new_interpreters):
    with ConsoleProject(tmp_path) as project, socket.create_server(("127.0.0.1", 0)) as taken:
        busy = f"127.0.0.1:{taken.getsockname()[1]}"
        project.rule(settings={"console": busy})
        (line,) = project.run("run", status=1).stderr.splitlines()
        assert f"cannot serve the console on {busy}: Address already in use; give" in line

        project.rule()
        variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        service = project.start("run", env=variables, stdout=subprocess.PIPE)
        service.wait_for("filemover started")
        assert [it for it in ("fastapi", "uvicorn", "jinja2") if it in service.log] == []

        def reload(console, event="filemover reloaded", **keys):
            before = service.log.count(event)
            project.rule(settings={"console": console} if console else {}, **keys)
            service.wait_for(event, before + 1)

        reload(project.listen)
        assert "fastapi" in service.log
        browser = project.client()
        assert "job" in browser.get(project.link(), follow_redirects=True).text
        reload(busy, "reload_refused")
        assert "Address already in use" in browser.get("/attention").text

        old, new = (certificates.issue(tmp_path / name) for name in ("old", "new"))
        tls = {"certificate": str(old.cert_file), "key": str(new.key_file)}
        reload({"listen": project.listen, "tls": tls}, "are not a certificate and its key")
        assert browser.get("/").status_code == 200
        tls["key"] = str(old.key_file)
        reload({"listen": project.listen, "tls": tls}, description="Edited")

        def over_tls(certificate):
            trust = ssl.create_default_context(cafile=certificate.ca_file)
            return project.client(verify=trust, base_url=f"https://{project.listen}")

        link = project.link().replace("http:", "https:")
        answer = over_tls(old).get(link, follow_redirects=True)
        assert "Edited" in answer.text and "Secure" in answer.history[0].headers["Set-Cookie"]
        shutil.copy(new.cert_file, old.cert_file)
        shutil.copy(new.key_file, old.key_file)
        reloads = service.log.count("filemover reloaded")
        service.process.send_signal(signal.SIGHUP)
        service.wait_for("filemover reloaded", reloads + 1)
        assert over_tls(new).get("/login").status_code == 200

        moved = f"127.0.0.1:{free_port()}"
        reload(moved)
        with pytest.raises(httpx.ConnectError):
            browser.get("/")
        assert browser.get(f"http://{moved}/login").status_code == 200
        reload(None)
        with pytest.raises(httpx.ConnectError):
            browser.get(f"http://{moved}/login")
        service.stop()
        with service.process.stdout as output:
            assert output.read() == b"", "a link is printed only on a terminal"


def test_one_hosts_console_shows_and_runs_the_rules_of_all_hosts(tmp_path):
    database = postgres.new_schema()
    for name in "ab":
        FolderSite(tmp_path).put(f"{name}/.filemover/host", name.encode())
    with (
        ConsoleProject(tmp_path / "a", database) as a,
        ConsoleProject(tmp_path / "b", database) as b,
    ):
        for host in (a, b):
            host.rule(settings={"console": "${env:CONSOLE}"}, schedule="manual", host="b")
        a.add_user("clerk", "operator")
        services = [host.start(env=os.environ | {"CONSOLE": host.listen}) for host in (a, b)]
        b.put("in/far.csv", b"far")
        clerk = a.logged_in("clerk")
        wait_until(lambda: clerk.get("/").text.count("Running") == 2)
        assert "Asked job to run now" in confirm(clerk, "/act/rule/run?name=job").text
        file = file_named(a.api("robot", "viewer"), "far.csv", "delivered")
        assert b.tree("out") == {"far.csv": b"far"}
        for client in (clerk, b.logged_in("clerk")):
            for page in ("/files?q=FAR", f"/files/{file['id']}", "/rules/job", "/", "/files.csv"):
                assert "far.csv" in client.get(page).text, page
            for page in ("/attention", "/connections", "/audit"):
                assert client.get(page).status_code == 200
        for service in services:
            service.stop()


def test_more_open_pages_refresh_less_often():
    pace = RefreshPace()
    assert pace.pause_after(0.001) == 3
    pauses = [pace.pause_after(0.06) for _ in range(40)]
    assert 30 < pauses[9] < 41 and pauses[-1] == pytest.approx(120)
