import csv
import html
import re
import ssl
from datetime import UTC, datetime

from tests.examples.install import install
from tests.servers import certificates
from tests.servers.site import wait_until
from tests.web.console import ConsoleProject, confirm, log_in

TUESDAY = datetime(2026, 6, 2, 10, tzinfo=UTC).timestamp()


def test_the_colleague_finds_tuesdays_file_and_the_auditor_exports_the_quarter(tmp_path, site_of):
    bank, tls = site_of("sftp"), certificates.issue(tmp_path / "tls")
    with ConsoleProject(tmp_path) as project:
        url = f"https://{project.listen}"
        swaps = {
            "0.0.0.0:8443": project.listen,
            "https://files.example.com:8443": url,
            "console.pem": str(tls.cert_file),
            "console.key": str(tls.key_file),
            "bank:inbound": bank.location("bank"),
            "    from:": "    settle: 0s\n    from:",
            "  keep_history:": "  timezone: UTC\n  keep_history:",
        }
        install(project, "console", swaps, {"bank": bank.options})
        for path in ("payroll/june.csv", "payroll/later.csv", "reports/merger.pdf"):
            project.put(f"srv/{path}", path.encode())
        project.start()

        def person(name, *rights):
            project.add_user(name, *rights)
            trust = ssl.create_default_context(cafile=tls.ca_file)
            client = project.client(base_url=url, verify=trust)
            assert log_in(client, name).status_code == 303
            return client

        operations = person("operations", "operator")
        wait_until(lambda: operations.get("/files?state=delivered").text.count("badge good") == 3)
        number = re.search(r'/files/(\d+)">june', operations.get("/files").text)[1]
        confirm(operations, f"/act/files/resend?id={number}", reason="the bank lost it")
        wait_until(lambda: operations.get("/files?state=delivered").text.count("badge good") == 4)
        # All but the later file happened on that Tuesday.
        times = "found_at = ?, finished_at = ?"
        project.journal(
            f"UPDATE transfers SET {times} WHERE path <> ?", TUESDAY, TUESDAY, b"later.csv"
        )
        project.journal("UPDATE events SET first_at = ? WHERE kind = 'resend'", TUESDAY)

        finance = person("finance", "viewer", "payments")
        found = finance.get("/files", params={"since": "2026-06-02", "until": "2026-06-02"}).text
        assert "june.csv" in found and "later.csv" not in found and "merger" not in found
        page = finance.get(f"/files/{number}").text
        assert "Delivered on Tuesday 2 June 2026" in page and "verified by checksum" in page
        assert "/act/" not in page

        auditor, quarter = (
            person("auditor", "viewer"),
            {"since": "2026-04-01", "until": "2026-06-30"},
        )

        def export(page):
            link = re.search(r'href="([^"]*)" download', auditor.get(page, params=quarter).text)[1]
            lines = auditor.get(html.unescape(link)).content.decode("utf-8-sig").splitlines()
            return list(csv.DictReader(lines))

        assert sorted(
            (it["file"], it["resent_by"], it["resend_reason"]) for it in export("/files")
        ) == [
            ("june.csv", "", ""),
            ("june.csv", "operations", "the bank lost it"),
            ("merger.pdf", "", ""),
        ]
        assert [
            [it[key] for key in ("user", "action", "subject", "reason")] for it in export("/audit")
        ] == [["operations", "resend", "june.csv", "the bank lost it"]]
