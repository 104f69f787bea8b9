import time
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.examples.install import install
from tests.servers.clock import Clock
from tests.servers.mail import MailServer
from tests.servers.oauth import TokenServer
from tests.servers.web import Answer, ScriptedWeb

REPORT = b"PK\x03\x04 the month's\r\nfigures\n"


def test_the_report_is_mailed_and_posted_on_the_last_business_day(project, tmp_path_factory):
    far, clock = tmp_path_factory.mktemp("far"), Clock(project.folder)

    def set_clock(moment):
        local = datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo("America/New_York"))
        clock.shift(local.timestamp() - time.time())

    def answer(request):
        return Answer(status=201 if tokens.accepts(request.headers["Authorization"]) else 401)

    # No TLS, since the test certificates are valid only around the true date.
    with (
        TokenServer(far) as tokens,
        MailServer(far, tls="none", tokens=tokens) as mail,
        ScriptedWeb(far, answer) as ledger,
    ):
        connection = {"url": f"{ledger.url}/api", "oauth": tokens.oauth}
        install(project, "month-end", connections={"ledger": connection}, email=mail.settings)
        project.put("srv/reports/close-2027-05.xlsx", REPORT)
        # 31 May 2027 is Memorial Day, so the last business day is the Friday before.
        set_clock("2027-05-28 17:00")
        service = project.start(env=clock.environment)
        assert not (mail.messages or ledger.requests)
        set_clock("2027-05-28 18:00:01")
        service.wait_for(" removed id=", seconds=60)
        service.stop()
    (message,), (post,) = mail.messages, ledger.requests
    assert message["Subject"] == "Month-end report for May 2027"
    assert message.recipients == ["controller@example.com", "treasury@example.com"]
    assert mail.attachments("treasury@example.com") == [("close-2027-05.xlsx", REPORT)]
    assert post[:2] == ("POST", "/api/reports")
    assert b'name="file"; filename="close-2027-05.xlsx"' in post.body
    assert REPORT in post.body
    assert list(project.tree("srv/reports/archive").values()) == [REPORT]
