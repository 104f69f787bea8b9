"""The JSON API, and the limit to a group in the API and the pages alike."""

import json
import re

import jsonschema
import pytest

from tests.servers.site import wait_until
from tests.web.console import file_named, hidden_fields
from tests.web.office import office


@pytest.fixture
def console(tmp_path, site_of):
    with office(tmp_path, site_of("sftp")) as project:
        yield project


class Documented:
    """Calls the API, and holds each answer to the OpenAPI document."""

    def __init__(self, api):
        self._api = api
        self._document = api.get("/openapi.json").json()
        self.uncalled = {path.removeprefix("/api/v1") for path in self._document["paths"]}

    def __call__(self, path, value=None, status=200, body=None, **query):
        self.uncalled.discard(path)
        ((method, operation),) = self._document["paths"][f"/api/v1{path}"].items()
        assert operation["description"] and operation["security"]
        address = path.format(id=value, name=value)
        answer = self._api.request(method, address, json=body, params=query)
        assert answer.status_code == status, answer.text
        response = operation["responses"]["200" if status == 200 else "4XX"]
        schema = response["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json(), schema | {"components": self._document["components"]})
        return answer.json()


def test_each_call_does_what_the_document_and_the_shell_say(console):
    call, ids = Documented(console.robot), console.ids
    # The dead server's retries would change the answers between two looks.
    (paused,) = call("/rules/{name}/pause", "orders", body={"for": "2h", "reason": "outage"})
    assert paused["paused"] and paused["until"]
    for command, rule in (("status", "invoices"), ("history", "payroll"), ("audit", "orders")):
        printed = console.run(command, "--json", "--rule", rule, status=None).stdout
        assert call(f"/{command}", rule=rule) == json.loads(printed) != []
    newest, second = call("/history", limit=2)
    assert call("/history", limit=1, before=newest["id"])[0]["id"] == second["id"]
    bonus = call("/transfers/{id}", ids["Bonus_2026.csv"])
    assert call("/history", md5=bonus["md5"], state="delivered", since="1h") == [bonus]
    assert console.robot.get("/history?format=csv&glob=Bonus*").text.count("\n") == 2
    assert call("/history", glob="none") == []

    console.take("out/payroll/bonus_2026.csv")
    console.bank.take("bonus_2026.csv")
    call("/transfers/{id}/resend", bonus["id"], 400, {"to": str(console.folder / "elsewhere")})
    body = {"to": console.bank.location("bank"), "reason": "lost"}
    (new,) = call("/transfers/{id}/resend", bonus["id"], body=body)["ids"]
    assert file_named(console.robot, "Bonus*", "delivered")["id"] == new
    assert "bonus_2026.csv" in console.bank.files()
    assert list(console.tree("out/payroll")) == ["payroll_week52.csv"]
    (entry,) = call("/audit", action="resend")
    assert [entry[it] for it in ("user", "via", "address", "reason")] == [
        "robot",
        "api",
        "127.0.0.1",
        "lost",
    ]

    doubt, (first, second, _) = ids["DD_1231.xml"], (ids[f"INV-2041{it}.xml"] for it in (7, 8, 9))
    call("/transfers/{id}/retry", doubt, 409, {"if_state": "failed"})
    assert "delivred" in call("/transfers/{id}/skip", doubt, 400, {"delivred": True})["cause"]
    attempts = call("/transfers/{id}", doubt)["attempts"]
    call("/transfers/{id}/retry", doubt, 409, {"if_attempts": attempts - 1})
    call("/transfers/{id}/skip", doubt, 409, {"delivered": True, "if_attempts": attempts - 1})
    call("/transfers/{id}/skip", doubt, body={"delivered": True, "if_attempts": attempts})
    call("/transfers/{id}/skip", first)
    console.put("fixed", b"")
    call("/transfers/{id}/retry", second, body={"reason": None})
    for name, state in (("DD*", "delivered"), ("*417*", "skipped"), ("*418*", "delivered")):
        file_named(console.robot, name, state)
    assert "finished" in call("/transfers/{id}/retry", second, 409)["cause"]

    assert call("/connections/{name}/test", "bank")["ok"]
    assert not call("/connections/{name}/test", "supplier")["ok"]
    call("/connections/{name}/pause", "bank")
    assert [each["state"] for each in call("/connections")] == ["paused", "failing"]
    assert "paused" in call("/rules/{name}/run", "payroll", 400)["cause"]
    call("/connections/{name}/resume", "bank")
    assert call("/rules/{name}/resume", "logistics")[0]["was_paused"]
    console.put("in/statements/q4.pdf", b"q4")
    call("/rules/{name}/run", "statements")
    wait_until(lambda: console.tree("out/statements"))

    assert "did you mean 'payroll'" in call("/rules/{name}/run", "payrol", 404)["remedy"]
    for number in ("x", 0, -1, 10**30):
        call("/transfers/{id}", number, 404)
    for query in ({"since": "Tuesday"}, {"limit": -1}, {"state": "sent"}, {"md5": "1"}):
        assert call("/history", status=400, **query)["cause"]
    for body in ({"for": "soon"}, {"reason": "x" * 501}, {"reason": 1}, [1]):
        call("/rules/{name}/pause", "payroll", 400, body)
    for content in (b"{", b"reason=x", b"\xff"):
        headers = {"Content-Type": "application/json"}
        assert (
            console.robot.post("/rules/payroll/pause", content=content, headers=headers).status_code
            == 400
        )
    assert console.robot.get("/rules/payroll/pause").status_code == 405
    assert call.uncalled == set()


def test_a_group_sees_and_does_nothing_of_the_rest(console):
    console.add_user("clerk", "operator", "finance")
    api, pages = console.api("books", "operator", "finance"), console.logged_in("clerk")
    hidden, missing = console.ids["warehouse_1231.bak"], 999
    console.robot.post(f"/transfers/{hidden}/resend", json={"reason": "warehouse"})
    console.robot.post("/rules/backups/pause")
    problems = console.robot.get("/status").json()["problems"]
    (key,) = (each["key"] for each in problems if each["connection"] == "supplier")
    entries = len(console.robot.get("/audit?limit=0").json())

    answers = [
        *map(api.get, ("/status?limit=0", "/history?limit=0", "/audit?limit=0", "/connections")),
        *map(pages.get, ("/", "/attention", "/files", "/files.csv", "/audit", "/audit.csv")),
        *map(pages.get, ("/connections", "/connections/keys", "/rules/payroll", "/files?q=.bak")),
    ]
    assert {each.status_code for each in answers} == {200}
    assert "Bonus_2026.csv" in answers[1].text and "2 files" in answers[4].text

    # What is hidden gets the same answer as what does not exist.
    form = hidden_fields(pages.get("/act/rule/run?name=payroll")) | {"state": "done"}
    twins = {
        "id": (str(hidden), str(missing)),
        "rule": ("backups", "bxckxpx"),
        "group": ("logistics", "lxgxstxcx"),
        "connection": ("supplier", "sxpplxxr"),
        "key": (key, "0" * 12),
    }
    calls = [
        *("GET /transfers/{id}", "GET /status?rule={rule}", "GET /history?rule={group}"),
        *("GET /audit?rule={rule}", "POST /rules/{group}/pause"),
        *(f"POST /transfers/{{id}}/{it}" for it in ("retry", "skip", "resend")),
        *(f"POST /rules/{{rule}}/{it}" for it in ("run", "pause", "resume")),
        *(f"POST /connections/{{connection}}/{it}" for it in ("test", "pause", "resume")),
    ]
    visits = [
        *(
            "GET /files/{id}",
            "GET /rules/{rule}",
            "GET /rules/{group}",
            "GET /files.csv?rule={rule}",
        ),
        *("GET /act/files/resend?id={id}", "GET /act/files/skip?problem={key}"),
        *(
            "POST /act/files/resend",
            "POST /act/files/skip",
            "POST /act/connection/test?name={connection}",
        ),
        *(
            f"{method} /act/rule/{it}?name={{rule}}"
            for method in ("GET", "POST")
            for it in ("run", "resume")
        ),
    ]
    for client, request in [*((api, it) for it in calls), *((pages, it) for it in visits)]:
        texts = []
        for index in (0, 1):
            values = {name: pair[index] for name, pair in twins.items()}
            method, path = request.format_map(values).split()
            data = form | {"ids": values["id"]} if client is pages and method == "POST" else None
            answer = client.request(method, path, data=data)
            assert answer.status_code == 404, (request, answer.text)
            text = answer.text.partition("<footer")[0]
            for value in values.values():
                text = re.sub(rf"(id |&#39;|'){value}\b", "?", text)
            texts.append(text)
        assert texts[0] == texts[1], request
        answers.append(answer)
    answers += [api.post("/rules/backup/run"), pages.get("/rules/order")]
    assert len(console.robot.get("/audit?limit=0").json()) == entries

    # The two groups share this connection.
    assert api.post("/connections/bank/pause").status_code == 403
    assert "Pause" not in pages.get("/connections").text.partition("<tbody>")[2]
    answers.append(api.post("/connections/bank/test"))
    words = ("logistics", "backups", "orders", "supplier", "warehouse", "PO-88", "robot")
    assert [(it.url, word) for it in answers for word in words if word in it.text] == []
