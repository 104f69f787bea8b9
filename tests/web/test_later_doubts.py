"""An answer about one delivery in doubt does not count for one that came into doubt later."""

from tests.servers.site import wait_until
from tests.servers.web import Answer, ScriptedWeb
from tests.web.console import ConsoleProject, confirm, file_named, hidden_fields


def test_a_form_answers_only_for_the_doubts_that_its_page_has_shown(tmp_path):
    with (
        ConsoleProject(tmp_path) as project,
        ScriptedWeb(tmp_path / "bank") as bank,
        ScriptedWeb(tmp_path / "ledger", Answer(status=429)) as ledger,
    ):
        bank.options["method"] = ledger.options["method"] = "POST"
        sites, settings = {"bank": bank, "ledger": ledger}, {"console": project.listen}
        project.rule(sites, settings, to=["bank:", "ledger:"], retries=9)
        project.put("in/pay", b"pay")
        service, robot, browser = project.start(), project.api("bot", "operator"), project.client()
        browser.get(project.link())
        file_named(robot, "pay", "in_doubt")
        # The file is still being tried at the ledger, and has no such pages during an attempt.
        robot.post("/rules/job/pause")
        file_named(robot, "pay", "in_doubt")
        pages = [browser.get(f"/act/files/{it}?id=1") for it in ("skip_delivered", "retry")]
        assert all(it.status_code == 200 and "ledger:" not in it.text for it in pages)

        ledger.answer = None
        robot.post("/rules/job/resume")
        wait_until(lambda: "ledger:" in file_named(robot, "pay", "in_doubt")["ask"])
        for page in pages:
            answer = browser.post(page.url.path, data=hidden_fields(page), follow_redirects=True)
            assert "pay has a new failure" in answer.text
        assert (robot.get("/transfers/1").json()["state"], len(bank.requests)) == ("in_doubt", 1)
        assert "Marked 1 file" in confirm(browser, "/act/files/skip_delivered?id=1").text
        service.stop()
