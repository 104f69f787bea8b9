"""A table that uses every column and every kind of place, from `import` to the last mail."""

import gzip
import io
import zipfile

import pytest
import yaml

from filemover.config.table.rows import COLUMNS
from tests.cli.tables import dest, row, source, table
from tests.servers.mail import MailServer
from tests.servers.openssh import PASSWORD, USER
from tests.steps.partner import open_partner

STAMP = "_20270104060000"


@pytest.fixture
def partner(tmp_path_factory):
    with open_partner(tmp_path_factory.mktemp("keys")) as partner:
        yield partner


@pytest.fixture
def mail(tmp_path_factory):
    with MailServer(tmp_path_factory.mktemp("mail")) as mail:
        yield mail


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def rows_for(sftp, s3, drive, sheet, web):
    account = (f"127.0.0.1:{sftp.options['port']}", USER, PASSWORD)
    bucket = (s3.bucket, s3.options["access_key"], s3.options["secret_key"])
    return [
        row(Rule_Name="sales", Description="Sales, for the bank", Grouping_Name="finance")
        | {"Source_File": "sales", "Exclude_String": "old", "Dest_File": "ACME_#FILE#_EU"}
        | dest("sftp", *account)
        | {"Dest_Dir": sftp.path("inbound"), "Lower_Case_Flag": "Y", "Add_Datetime_Flag": "Y"}
        | {"Gzip_Gunzip": "gzip", "Encrypt_Decrypt": "encrypt"}
        | {"Remove_Source_Flag": "Y", "Archive_Flag": "Y", "Email_Job_Log": "sales@example.com"}
        | {"Pre_Exit_Call": "./record.sh before", "Post_Exit_Call": "./record.sh after"},
        row(Rule_Name="rest", Source_Server="localhost", Exclude_String="draft")
        | dest("aws", *bucket)
        | {"Dest_Dir": s3.path("rest"), "Zip_Unzip": "zip", "Remove_Source_Flag": "Y"},
        row(Rule_Name="statements", Grouping_Name="finance", Service_Flag="N")
        | source("ftp", *account)
        | dest("drive", drive.options["folder_id"])
        | {"Source_Dir": sftp.path("outbound"), "Dest_Dir": drive.path("Statements")}
        | {"Encrypt_Decrypt": "decrypt", "Zip_Unzip": "unzip", "Dest_File": "bank_#FILE#"}
        | {"Remove_Source_Flag": "Y"},
        row(Rule_Name="logs", Source_Dir=s3.path("logs"), Dest_Dir=sftp.path("logs"))
        | source("aws", *bucket)
        | dest("linux", *account)
        | {"Gzip_Gunzip": "gunzip", "Archive_Flag": "Y"},
        row(Rule_Name="forms", Source_Dir=drive.path("Forms"), Exclude_String="draft")
        | source("drive", drive.options["folder_id"]),
        row(Rule_Name="prices", Source_Dir="", Source_File="Retail", Dest_File="prices.csv")
        | source("sheet", sheet.options["sheet_id"]),
        row(Rule_Name="rates", Source_Dir=web.path("daily"), Source_File="rates")
        | source("http", web.options["url"].removeprefix("https://"))
        | {"Remove_Source_Flag": "Y"},
        row(Rule_Name="service-only", Batch_Flag="N", Source_Dir="later"),
    ]


def fill_gaps(written, answers):
    """Replace each gap, and nothing else, with the answer for its key."""
    for key, value in written.items() if isinstance(written, dict) else enumerate(written):
        if isinstance(value, dict | list):
            fill_gaps(value, answers)
        elif str(value).startswith("TODO: "):
            written[key] = answers[key]


def test_an_imported_table_does_its_work(project, site_of, partner, mail):
    sites = sftp, s3, drive, sheet, web = [*map(site_of, ("sftp", "s3", "drive", "sheet", "http"))]
    rows = rows_for(*sites)
    assert all(any(each[column] for each in rows) for column in COLUMNS)
    project.put("table.csv", table(*rows).encode())
    project.put("record.sh", b'#!/bin/sh\necho "$1 $FILEMOVER_NAME" >> runs.txt\n')
    (project.folder / "record.sh").chmod(0o755)

    imported = project.run("import", "table.csv", "--secrets", ".secrets.ini")
    assert [line.split(": ")[1] for line in imported.stderr.splitlines()] == [
        "row 6, column Exclude_String",
        "row 8, column Remove_Source_Flag",
    ]
    assert PASSWORD not in imported.stdout
    project.write_rules(imported.stdout)
    gaps = project.run("check", status=2).stderr
    assert gaps.count("this is a marked gap") == imported.stdout.count("TODO: ") == 8

    written = yaml.safe_load(imported.stdout)
    connections, rules = written["connections"], written["rules"]
    assert [each["type"] for each in connections.values()] == [s.options["type"] for s in sites]
    for connection, site in zip(connections.values(), sites, strict=True):
        fill_gaps(connection, site.options)
        # These stand in for Amazon, Google and the public certificate authorities.
        stand_ins = site.options.keys() & {"endpoint_url", "ca_file"}
        connection |= {key: site.options[key] for key in stand_ins}
    fill_gaps(rules["sales"], {"pgp": str(partner.folder / "bank.pub")})
    fill_gaps(rules["statements"], {"pgp": str(partner.folder / "acme.sec")})
    rules["rates"]["from"] = rules["rates"]["from"].split()[-1].replace("EXT", "json")
    written["settings"]["email"] = mail.settings
    project.write_rules(written | {"defaults": {"settle": "0s", "retries": 0}})
    project.run("check")

    for name in ("sales.csv", "sales.old.csv", "sales2.csv", "a_draft.csv"):
        project.put(f"in/{name}", name.encode())
    project.put("later/a.csv", b"for the service")
    statement = partner.gpg("--encrypt", "-r", "acme", content=zipped({"May.txt": b"balance"}))
    sftp.put("outbound/may.zip.gpg", statement)
    s3.put("logs/app.log.gz", log := gzip.compress(b"a line"))
    drive.put("Forms/draft.txt", b"a form")
    sheet.put("Retail.csv", b"tea,3\r\n")
    sheet.put("Wholesale.csv", b"tea,2\r\n")
    web.put("daily/rates.json", b"{}")

    project.once("finance", "--now", "2027-01-04 06:00")
    assert project.tree("out") == {}
    for _ in range(2):
        project.once("--now", "2027-01-04 06:00")

    sent = f"acme_sales_eu{STAMP}.csv.gz.gpg"
    at_bank = sftp.files()
    assert at_bank.keys() == {f"inbound/{sent}", "logs/app.log"}
    decrypted = partner.gpg("--decrypt", content=at_bank[f"inbound/{sent}"])
    assert gzip.decompress(decrypted) == b"sales.csv"
    assert at_bank["logs/app.log"] == b"a line"

    in_bucket = s3.files()
    assert in_bucket.keys() == {"rest/sales2.csv.zip", f"logs/archive/app{STAMP}.log.gz"}
    assert in_bucket[f"logs/archive/app{STAMP}.log.gz"] == log
    with zipfile.ZipFile(io.BytesIO(in_bucket["rest/sales2.csv.zip"])) as archive:
        assert archive.read("sales2.csv") == b"sales2.csv"

    assert drive.files() == {"Statements/bank_May.txt": b"balance", "Forms/draft.txt": b"a form"}
    assert project.tree("out") == {
        "draft.txt": b"a form",
        "prices.csv": b"tea,3\r\n",
        "rates.json": b"{}",
    }
    assert project.tree("in").keys() == {
        "sales.old.csv",
        "a_draft.csv",
        f"archive/sales{STAMP}.csv",
    }
    assert (project.folder / "runs.txt").read_text() == f"before sales.csv\nafter {sent}\n"

    (message,) = mail.messages
    assert message.recipients == ["sales@example.com"]
    assert "sales.csv" in message.get_body().get_content()
