"""The recipes in which files go together, and the housekeeping."""

import time

from tests.end_to_end.forked_commands import consume, history, once, put_all, put_dated, run
from tests.examples.install import install
from tests.steps import archivers

AT_ONCE = {"    from:": "    settle: 0s\n    from:"}


def test_invoices(project):
    install(project, "invoices", AT_ONCE | {"${env:ZIP_PASSWORD}": "open sesame"})
    invoices = {"1001.pdf": b"%PDF one", "1002.pdf": b"%PDF second"}
    put_all(project, "srv/outbox/invoices", invoices)

    def received():
        files = consume(project, "mnt/printer/inbound")
        assert files.pop("invoices_20270104.ctl") == b"1001.pdf;8\n1002.pdf;11\nCOUNT;2\n"
        project.put("received.zip", files.pop("invoices_20270104.zip"))
        archivers.run(
            "7z", "x", "-y", "-popen sesame", "-ounpacked", "received.zip", cwd=project.folder
        )
        assert not files
        return consume(project, "unpacked")

    once(project, "--now", "2027-01-04 18:00")
    assert received() == invoices
    assert "invoices_20270104.zip" in run(project, "history", "1002.pdf")
    run(project, "resend", history(project, "*.zip")[-1]["id"])
    assert received() == invoices


def test_scans(project):
    install(project, "scans", AT_ONCE)
    put_all(project, "srv/scanner", {"a.pdf": b"first", "b.xml": b"<b/>"})
    once(project)
    assert not project.tree("mnt")
    project.put("srv/scanner/b.pdf", b"second")
    once(project)
    assert project.tree("mnt/documents/import") == {"b.pdf": b"second", "b.xml": b"<b/>"}


def test_store_sales(project):
    install(project, "store-sales", AT_ONCE)
    for shop in range(40):
        end = "\r\n" if shop % 2 else "\n"
        project.put(f"srv/shops/{shop:02}/sales.csv", f"shop,total{end}{shop},9.50{end}".encode())
    once(project, "--now", "2027-01-05 02:00")
    rows = "".join(f"{shop},9.50\n" for shop in range(40))
    assert project.tree("srv/warehouse") == {
        "load/sales_20270104.csv": f"shop,total\n{rows}".encode()
    }
    assert not project.tree("srv/shops") and len(project.tree("srv/archive")) == 40


def test_housekeeping(project, site_of):
    vault = site_of("s3")
    swaps = {
        "vault:projects": vault.location("vault", "projects"),
        "defaults:": "defaults:\n  settle: 0s",
    }
    install(project, "housekeeping", swaps, {"vault": vault.options})
    for path, days in {"a/b/old": 31, "c/recent": 8, "new": 1}.items():
        for top in ("projects", "scratch"):
            put_dated(project, f"srv/{top}/{path}", path.encode(), time.time() - days * 86400)
    once(project)
    assert vault.files() == {"projects/a/b/old": b"a/b/old"}
    left = {
        str(each.relative_to(project.folder / "srv")) for each in project.folder.glob("srv/*/**/*")
    }
    assert left == {"projects/c", "projects/c/recent", "projects/new", "scratch/new"}
