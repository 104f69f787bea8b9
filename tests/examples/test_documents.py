import csv
import io
import socket
from datetime import UTC, datetime

import pytest

from filemover.config.loader import load
from tests.end_to_end.passes import collect
from tests.examples.install import install
from tests.servers.mail import MailServer
from tests.servers.openssh import OpenSsh
from tests.steps.archivers import archive_of

TODAY = ("--now", "2027-01-04 09:00")
AT_ONCE = {"    empty: skip": "    settle: 0s\n    retries: 0\n    empty: skip"}
PDFS = {"A/1.pdf": b"%PDF one", "A/2.pdf": b"%PDF two", "B/3.pdf": b"%PDF three"}
INDEXES = {
    "A/index.txt": b"x\tInvoice\t1.pdf\r\nx\tLetter\t2.pdf\r\n",
    "B/index.txt": b"y\tInvoice\t3.pdf\r\n",
}
FULL, EMPTY = "Test_20270104_1.zip", "Test_20270104_2.zip"
ZIPS = {FULL: archive_of(INDEXES | PDFS), EMPTY: archive_of({})}


@pytest.fixture
def mail(tmp_path_factory):
    with MailServer(tmp_path_factory.mktemp("mail")) as mail:
        yield mail


@pytest.fixture
def scanner(project, mail):
    with OpenSsh() as server:
        site = server.site(server.home / "outbound")
        install(project, "documents", AT_ONCE, {"scanner": site.options}, mail.settings)
        for name, content in (
            ZIPS | {"Test_20270103_1.zip": archive_of({"old.pdf": b"x"})}
        ).items():
            site.put(name, content)
        yield site


def text_of(message):
    return message["Subject"] + message.get_body(("plain",)).get_content()


def test_two_runs(project, scanner, mail):
    project.put("srv/staging/Old/0.pdf", b"%PDF stale")
    on_the_server = scanner.files()
    project.once(*TODAY)

    assert project.tree("srv/staging") == PDFS
    assert project.tree("mnt/fileserver/zips") == ZIPS
    assert scanner.files() == on_the_server
    staging = f"{project.folder}/srv/staging"
    assert {name: text.decode() for name, text in collect(project, "srv/import").items()} == {
        "Test_20270104_1_A.txt": f"ACME\tInvoice\t{staging}/A/1.pdf\r\n"
        f"ACME\tLetter\t{staging}/A/2.pdf\r\n",
        "Test_20270104_1_B.txt": f"ACME\tInvoice\t{staging}/B/3.pdf\r\n",
    }
    (report,) = project.tree("srv/logs").values()
    rows = csv.DictReader(io.StringIO(report.decode()))
    assert {row["file"]: row["outcome"] for row in rows} == {FULL: "delivered", EMPTY: "empty"}
    (notice,) = mail.messages
    assert notice.recipients == ["documents@example.com"]
    assert FULL in text_of(notice)

    scanner.put("Test_20270104_3.zip", archive_of({"C/4.pdf": b"4", "C/index.txt": b"z\t\t4.pdf"}))
    project.once("--now", "2027-01-04 09:30")
    assert project.tree("srv/staging") == {"C/4.pdf": b"4"}
    assert list(project.tree("srv/import")) == ["Test_20270104_3_C.txt"]
    assert len(project.tree("srv/logs")) == len(mail.messages) == 2


def test_an_index_appears_after_its_pdfs(project, scanner):
    project.once(*TODAY)
    # Publishing is a rename, which sets the ctime.
    pdfs = [(project.folder / "srv/staging" / name).stat().st_ctime_ns for name in PDFS]
    indexes = [path.stat().st_ctime_ns for path in (project.folder / "srv/import").iterdir()]
    assert max(pdfs) <= min(indexes)


def test_no_index_appears_while_its_pdfs_cannot_be_placed(project, scanner, mail):
    project.put("srv/staging", b"a file where the folder should be")
    project.once(*TODAY, status=1)
    assert project.tree("srv/import") == {}
    (alert,) = (each for each in mail.messages if each.recipients == ["ops@example.com"])
    assert FULL in text_of(alert) and "srv/staging" in text_of(alert)
    project.take("srv/staging")
    project.once(*TODAY)
    assert (project.tree("srv/staging"), len(project.tree("srv/import"))) == (PDFS, 2)
    assert project.tree("mnt/fileserver/zips") == ZIPS


def test_another_host_key_is_refused_and_mailed(project, scanner, mail):
    pinned = {key: value for key, value in scanner.options.items() if key != "host_key"}
    install(project, "documents", AT_ONCE, {"scanner": pinned}, mail.settings)
    project.once(*TODAY, status=1)
    assert project.tree("mnt") == project.tree("srv/staging") == {}
    (alert,) = mail.messages
    assert alert.recipients == ["ops@example.com"]
    assert scanner.options["host_key"] in text_of(alert)


def test_it_runs_every_half_hour(project, scanner):
    schedule = load(project.rules_file).rules["documents"].schedule
    moment = datetime(2027, 1, 4, 9, 1, tzinfo=UTC)
    assert schedule.next_after(moment) == moment.replace(minute=30)


def test_a_mail_server_that_never_greets_costs_no_second_delivery(project, scanner, mail):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        email = mail.settings | {"port": silent.getsockname()[1], "timeout": "500ms"}
        install(project, "documents", AT_ONCE, {"scanner": scanner.options}, email)
        assert "documents@example.com" in project.once(*TODAY, status=None, timeout=60)
    assert len(collect(project, "srv/import")) == 2
    install(project, "documents", AT_ONCE, {"scanner": scanner.options}, mail.settings)
    project.once(*TODAY)
    assert (project.tree("srv/staging"), project.tree("srv/import")) == (PDFS, {})
