"""The pages for bundles, held duplicates, missed deadlines, edited rules and a broken journal."""

import html
import re

from tests.servers.site import wait_until
from tests.web.console import ConsoleProject, confirm, file_named, hidden_fields


def link(page, text):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{text}<', page.text)[1])


def test_the_rarer_states_are_explained_and_their_actions_warn(tmp_path):
    with ConsoleProject(tmp_path) as project:
        rules = {
            "packs": {"from": "in", "steps": [{"bundle": "pack_{seq}.zip"}], "to": "out"},
            "payments": {"from": "pay", "to": "bank", "duplicates": "hold", "schedule": "1s"},
            "expected": {"from": "in", "match": "x", "to": "x", "expect": {"within": "1s"}},
        }
        rules["packs"] |= {"schedule": "manual", "archive": True}
        rules["expected"] |= {"schedule": "1h"}
        data = {"settings": {"console": project.listen}, "defaults": {"settle": "0s"}}
        project.write_rules(data | {"rules": rules})
        for number in range(60):
            project.put(f"in/part{number:02}.csv", b"%d" % number)
        project.put("pay/first.xml", b"pay")
        service, api, client = project.start(), project.api("robot", "operator"), project.client()
        client.get(project.link())
        assert "No connections" in client.get("/connections").text

        confirm(client, "/act/rule/run?name=packs")
        member = file_named(api, "part59.csv", "delivered")
        bundle = client.get(link(client.get(f"/files/{member['id']}"), r"pack_\S*"))
        members = client.get(link(bundle, "60 files in all"))
        older = client.get(link(members, "Older"))
        names = [re.findall(r">(part\d+)\.csv<", page.text) for page in (members, older)]
        assert (len(names[0]), len({*names[0], *names[1]})) == (50, 60)
        asked = client.get(f"/act/files/resend?id={member['id']}", follow_redirects=True)
        assert "a duplicate of 60 files" in asked.text

        first = file_named(api, "first.xml", "delivered")
        project.put("pay/second.xml", b"pay")
        file_named(api, "second.xml", "failed")
        wait_until(lambda: "Run expected now" in client.get("/attention").text)
        address = link(client.get("/attention"), "Send anyway")
        assert "This sends 1 duplicate" in client.get(address).text
        confirm(client, address)
        wait_until(lambda: "second.xml" in project.tree("bank"))
        assert client.get(address).status_code == 404

        # A resend goes only where its page has said. A rule that has gone keeps its history.
        form = hidden_fields(client.get(f"/act/files/resend?id={first['id']}"))
        rules["payments"]["to"] = "elsewhere"
        del rules["packs"]
        project.write_rules(data | {"rules": rules})
        service.wait_for("reloaded")
        assert client.post("/act/files/resend", data=form).status_code == 409
        assert api.get("/audit?action=resend").json() == []
        gone = client.get("/rules/packs").text
        assert "no longer in the rules file" in gone and "/act/" not in gone

        project.journal("ALTER TABLE tokens RENAME TO lost")
        project.journal("ALTER TABLE run_requests RENAME TO lost_too")
        form = hidden_fields(client.get("/act/rule/run?name=expected"))
        for answer in (api.get("/status"), client.post("/act/rule/run?name=expected", data=form)):
            assert (answer.status_code, "job log has the cause" in answer.text) == (503, True)
            assert str(tmp_path) not in answer.text
        service.wait_for("failed step=console", 2)
        service.stop()
