"""Who gets in, and what each request must prove, over plain HTTP."""

import csv
import io
import re
import socket
from itertools import product

import pytest
from starlette.requests import Request

from filemover.config.loader import load
from filemover.web import login_limit
from filemover.web.application import application
from filemover.web.peer import peer_of
from tests.web.console import PASSWORD, ConsoleProject, confirm, file_named, hidden_fields, log_in

PROXY = "127.0.0.2"
HOSTILE = "=1+1<img src=x onerror=alert(1)>\u202e\udcff.csv"


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with ConsoleProject(tmp_path_factory.mktemp("guards")) as project:
        settings = {
            "listen": project.listen,
            "public_url": "https://Files.example.com:443/",
            "trusted_proxies": PROXY,
            "user_header": "X-User",
        }
        project.rule(settings={"console": settings}, group="finance", archive=True)
        project.put("in/a.csv", b"a")
        project.put(f"in/{HOSTILE}", b"b")
        service = project.start()
        project.robot = project.api("robot", "operator")
        project.file = file_named(project.robot, "a.csv", "delivered")["id"]
        yield project
        service.stop()


def every_route():
    """Return each method and address that the application has, the hidden ones too."""
    app = application()
    for router in app.router.routes:
        if hasattr(router, "include_context"):
            router.include_context.include_in_schema = True
    values = {"name": ["job"], "id": ["1"], "number": ["1"], "subject": ["rule", "connection"]}
    values["action"] = ["retry", "pause"]
    routes = [
        (method.upper(), path.format_map(dict(zip(values, choice, strict=True))))
        for path, methods in app.openapi()["paths"].items()
        for method in methods
        for choice in product(*values.values())
    ]
    assert ("GET", "/audit.csv") in routes
    return [each for each in dict.fromkeys(routes) if not each[1].startswith("/login")]


def test_no_route_serves_a_stranger_and_none_lets_a_viewer_act(console):
    console.add_user("reader", "viewer")
    stranger, reader, viewer = (
        console.client(),
        console.logged_in("reader"),
        console.api("v", "viewer"),
    )
    form = hidden_fields(reader.get("/")) | {"form_id": "1", "ids": "1", "state": "done"}
    for method, path in [*every_route(), ("GET", "/api/v1/openapi.json"), ("GET", "/docs")]:
        refused = stranger.request(method, path)
        if path.startswith("/api/"):
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
            # A browser sends its cookie whichever site asks, so that must not open the API.
            assert reader.request(method, path).status_code == 401 or "openapi" in path
        else:
            assert refused.headers["Location"].startswith("/login"), path
        assert "a.csv" not in refused.text
        if method == "POST" and path.startswith("/api/"):
            assert viewer.post(console.url + path, json={}).status_code == 403, path
        elif method == "POST" and path != "/logout":
            assert reader.post(path, data=form, params={"name": "job"}).status_code == 403, path
    assert reader.get(f"/act/files/resend?id={console.file}").status_code == 403
    assert [it for it in viewer.get("/audit?user=reader").json() if it["action"] != "login"] == []


def test_a_form_needs_its_token_and_the_consoles_own_origin_and_host(console):
    console.add_user("clerk", "operator")
    clerk, other, address = (
        console.logged_in("clerk"),
        console.logged_in("clerk"),
        "/act/rule/run?name=job",
    )
    form = hidden_fields(clerk.get(address))
    for fields, headers in [
        ({"csrf": ""}, {}),
        ({"csrf": "é"}, {}),
        (hidden_fields(other.get(address)), {}),
        ({}, {"Origin": "https://elsewhere.example"}),
        ({}, {"Origin": "null"}),
        ({}, {"Origin": f"http://127.0.0.1:{console.port + 1}"}),
    ]:
        assert clerk.post(address, data=form | fields, headers=headers).status_code == 403
    login = {"name": "clerk", "password": PASSWORD}
    foreign = console.client().post("/login", data=login)
    assert (foreign.status_code, "Set-Cookie" in foreign.headers) == (403, False)
    refused = clerk.get("/", headers={"Host": "elsewhere.example"})
    assert (refused.status_code, "public_url" in refused.text) == (400, True)
    assert console.robot.get("/status", headers={"Host": "elsewhere.example"}).status_code == 400
    assert console.robot.get("/audit?user=clerk&action=run").json() == []

    for origin in (console.url, "https://files.example.com"):
        assert clerk.post(address, data=form, headers={"Origin": origin}).status_code == 303
    assert len(console.robot.get("/audit?user=clerk&action=run").json()) == 1, "one form acts once"


def test_every_answer_has_the_strict_policy_and_the_cookie_is_out_of_reach(console):
    for path in ("/login", "/", "/static/console.js", "/static/none", "/api/v1/status"):
        headers = console.client().get(path).headers
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "Server" not in headers
        assert headers["Cache-Control"] == ("no-cache" if "static" in path else "no-store")
    cookie = console.client().get("/login").headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    cookie = console.client(PROXY).get("/login").headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie


def test_a_login_gets_a_new_cookie_and_leads_only_to_the_console(console):
    console.add_user("returning", "viewer")
    client = console.client()
    assert client.get("/files?q=a b").headers["Location"] == "/login?next=%2Ffiles%3Fq%3Da%2520b"
    client.get("/login")
    before = dict(client.cookies)
    assert log_in(client, " Returning ", next="/files?q=a").headers["Location"] == "/files?q=a"
    assert console.client(cookies=before).get("/").status_code == 303
    for wanted in (
        "//elsewhere.example",
        "/\\elsewhere.example",
        "https://elsewhere.example",
        "/\t/x",
    ):
        assert client.get("/login", params={"next": wanted}).headers["Location"] == "/"

    session = dict(client.cookies)
    assert console.client(cookies=session).get("/").status_code == 200
    client.post("/logout", data=hidden_fields(client.get("/")))
    assert console.client(cookies=session).get("/").status_code == 303


def test_guessing_is_limited_and_reveals_no_name(console):
    console.add_user("target", "viewer")
    guesser = console.client("127.0.0.3")
    wrong, unknown = log_in(guesser, "target", "wrong"), log_in(guesser, "hunter2secret", "wrong")
    assert (wrong.status_code, unknown.status_code) == (401, 401)
    assert unknown.text.replace("hunter2secret", "target") == wrong.text
    assert [log_in(guesser, "TARGET", "wrong").status_code for _ in range(5)] == [401] * 4 + [429]
    # Only a trusted proxy may say that the request is from someone else.
    guesser.headers["X-Forwarded-For"] = "127.0.0.4"
    refused = log_in(guesser, "target")
    assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
    assert log_in(console.client(), "target").status_code == 303
    failures = console.robot.get("/audit?action=login_failed").json()
    assert {it["user"] for it in failures if it["address"] == "127.0.0.3"} == {
        "target",
        "(unknown)",
    }


def test_the_limit_on_guesses_covers_many_names_and_many_addresses_and_ends(monkeypatch):
    now = 1000.0
    monkeypatch.setattr(login_limit.time, "monotonic", lambda: now)
    limit = login_limit.LoginLimit()
    assert [limit.admit(f"user{it}", f"2001:db8::{it}") for it in range(31)] == [0] * 30 + [300]
    assert [limit.admit("root", f"192.0.2.{it}") for it in range(51)] == [0] * 50 + [300]
    now += 300
    assert limit.admit("root", "2001:db8::1") == 0


def test_only_a_trusted_proxy_names_the_user_and_the_client(console):
    console.add_user("sso@example.com", "operator", password=None)
    header = {"X-User": "SSO@example.com"}
    assert console.client(headers=header).get("/").status_code == 303
    assert log_in(console.client(), "sso@example.com", "").status_code == 401
    proxy = console.client(PROXY, headers={"X-Forwarded-Proto": "http"})
    assert proxy.get("/").status_code == 303
    assert proxy.get("/", headers=[("X-User", "sso@example.com")] * 2).status_code == 303
    assert proxy.get("/api/v1/status", headers=header).status_code == 401
    # To the proxy, a name that only looks like the user's is someone else's.
    for name in ("nobody", "\u017fso@example.com", "sso@example.com\u2028"):
        stranger = proxy.get("/", headers={"X-User": name.encode()})
        assert (stranger.status_code, "user add" in stranger.text) == (403, True), name

    proxy.headers.update(header | {"X-Forwarded-For": f"192.0.2.1, 192.0.2.7, {PROXY}"})
    assert proxy.post("/act/rule/run?name=job", data={"form_id": "1"}).status_code == 403
    assert "Asked job to run now" in confirm(proxy, "/act/rule/run?name=job").text
    (entry,) = console.robot.get("/audit?user=sso@example.com&action=run").json()
    assert (entry["via"], entry["address"]) == ("console", "192.0.2.7")


def test_a_request_that_bypasses_the_proxy_in_the_clear_counts_as_unprotected(console):
    settings = load(console.rules_file).settings.console

    def is_protected(address, scheme):
        scope = {"type": "http", "client": (address, 1), "scheme": scheme}
        request = Request(scope | {"headers": [(b"x-forwarded-proto", b"https")]})
        return peer_of(request, settings).is_protected

    assert not is_protected("192.0.2.1", "http")
    assert is_protected("192.0.2.1", "https") and is_protected(f"::ffff:{PROXY}", "http")


def test_an_oversized_request_is_refused_before_its_body_has_come(console):
    def status_after(request):
        with socket.create_connection(("127.0.0.1", console.port), timeout=15) as connection:
            connection.sendall(request)
            return connection.recv(12)[-3:]

    start = b"POST /login HTTP/1.1\r\nHost: localhost\r\n"
    assert status_after(start + b"Content-Length: 1000000000\r\n\r\n") == b"413"
    chunked = start + b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n"
    assert status_after(chunked + b"x" * 65537) == b"413"
    assert status_after(b"not HTTP\r\n\r\n") == b"400"
    assert console.robot.get("/history", params={"glob": "x" * 5000}).status_code == 414
    assert console.robot.get("/history", params={"glob": "\0"}).status_code == 400


def test_names_and_reasons_stay_text_and_no_content_is_served(console):
    client = console.client()
    client.get(console.link())
    number = file_named(console.robot, "=1*", "delivered")["id"]
    reason = '@SUM(1)"><script>alert(2)</script>'
    confirm(client, f"/act/files/resend?id={number}", reason=reason)
    pages = ["/files", f"/files/{number}", "/audit", "/rules/job", f"/act/files/resend?id={number}"]
    for page in map(client.get, pages):
        assert "=1+1&lt;img src=x onerror=alert(1)&gt;\\u202e\\xff.csv" in page.text, page.url
        assert not re.search(r"<img src=x|<script>| style=|<style", page.text), page.url
    assert "<script>" not in client.get("/files", params={"q": reason, "rule": reason}).text
    assert console.robot.get(f"/transfers/{number}").json()["file"] == HOSTILE
    for export in ("/files.csv", "/audit.csv"):
        cells = [cell for row in csv.reader(io.StringIO(client.get(export).text)) for cell in row]
        assert any(reason in cell for cell in cells) and any("1+1<img" in cell for cell in cells)
        assert [cell for cell in cells if cell.startswith(("=", "@"))] == []
    for path in ("/static/%2e%2e/guard.py", "/static/..%2ftemplates/base.html", "/out/a.csv"):
        assert client.get(path).status_code == 404
