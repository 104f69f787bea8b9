import signal
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from filemover.errors import from_bind_error
from tests.servers.site import free_port, wait_until


def get(port, path):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False)


def scrape(port):
    families = text_string_to_metric_families(get(port, "/metrics").text)
    return {
        (sample.name.removeprefix("filemover_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def listen_on(project, port):
    project.rule(settings={"listen": f"127.0.0.1:{port}"}, steps="gunzip")


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as other:
        yield other.getsockname()[1]


def test_each_rule_has_its_figures(project):
    listen_on(project, port := free_port())
    project.put("in/good.txt", b"12345")
    project.put("in/bad.gz", b"not gzip")
    service = project.start()
    wait_until(lambda: scrape(port)["backlog_files", "failed", "job"] == 1)
    wait_until(lambda: scrape(port)["files_total", "delivered", "job"] == 1)
    wait_until(lambda: scrape(port)["last_success_timestamp_seconds", "job"] > 1e9)
    figures = scrape(port)
    assert (figures["bytes_total", "job"], figures["backlog_bytes", "job"]) == (5, 8)
    assert (figures["failures_total", "job"], figures["troubles", "job"]) == (1, 0)
    assert 0 < figures["oldest_waiting_seconds", "job"] < 1e6
    assert (get(port, "/healthz").status_code, get(port, "/").status_code) == (200, 404)
    service.stop()
    assert "GET" not in service.log


def test_it_follows_a_reload_unless_the_port_is_taken(project, taken_port):
    listen_on(project, first := free_port())
    project.put("in/a.txt", b"x")
    service = project.start()
    service.wait_for("delivered")

    listen_on(project, taken_port)
    service.wait_for("reload_refused")
    wait_until(lambda: scrape(first)["service_troubles",] == 1)

    listen_on(project, second := free_port())
    service.wait_for("reloaded")
    assert scrape(second)["files_total", "delivered", "job"] == 1
    with pytest.raises(httpx.ConnectError):
        get(first, "/healthz")


def test_a_refused_reload_keeps_the_old_address(project):
    listen_on(project, port := free_port())
    service = project.start()
    (project.folder / "folder").mkdir()
    project.rule(settings={"listen": f"127.0.0.1:{free_port()}", "log_file": "folder"})
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("cannot open the job log")
    assert get(port, "/healthz").status_code == 200


def test_a_privileged_port_has_its_own_remedy():
    error = from_bind_error(PermissionError(13, "Permission denied"), "listen", "settings.listen")
    assert "from 1024 up" in error.remedy and "CAP_NET_BIND_SERVICE" in error.remedy


def test_a_port_in_use_stops_the_start(project, taken_port):
    listen_on(project, taken_port)
    complaint = project.run("run", status=1).stderr
    assert f"cannot listen on 127.0.0.1:{taken_port}: Address already in use" in complaint
