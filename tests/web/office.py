"""A service in the middle of a working day, with a rule in each state that the console shows."""

from contextlib import contextmanager

from tests.servers import certificates
from tests.servers.site import free_port, wait_until
from tests.web.console import ConsoleProject, file_named

LOOKS = {"light": ("light", 1200), "dark": ("dark", 1200), "phone": ("light", 360)}
"""Each look's colour scheme and width."""

# Each of these commands works once the file `fixed` exists.
_FAILS = "sh -c 'test -e fixed || (echo the period is closed >&2; exit 1)'"
_IS_KILLED = "sh -c 'test -e fixed || kill -9 $$'"


def _rule(group, source, description, **keys):
    rule = {"group": group, "description": description, "from": f"in/{source}", "archive": True}
    return rule | keys


def rules(project, bank):
    """Return the rules file's data. The connection `supplier` is to a port where none listens."""
    expired = certificates.issue(project.folder / "keys", expired=True).cert_file
    supplier = {"type": "ftp", "host": "127.0.0.1", "port": free_port(), "user": "acme"}
    return {
        "settings": {"console": project.listen, "timezone": "Europe/London"},
        "connections": {
            "bank": bank.options,
            "supplier": supplier | {"password": "supplier-password", "ca_file": str(expired)},
        },
        "defaults": {"settle": "0s", "retries": 0},
        "rules": {
            "payroll": _rule(
                *("finance", "payroll", "Salary payments to the bank"),
                match="*.csv",
                steps=["lowercase"],
                to=[bank.location("bank"), "out/payroll"],
                expect={"by": "0 16 * * Mon-Fri"},
            ),
            "invoices": _rule(
                *("finance", "invoices", "Invoices into the ledger"),
                before=_FAILS,
                to="out/invoices",
            ),
            "direct-debits": _rule(
                *("finance", "debits", "Collections, booked after delivery"),
                to="out/debits",
                after=_IS_KILLED,
            ),
            "statements": _rule(
                *("finance", "statements", "Statements for the auditors"),
                schedule="30 6 1 1 *",
                steps=[{"zip": {"password": "zip-password"}}],
                to="out/statements",
            ),
            "orders": _rule("logistics", "orders", "Purchase orders", to="supplier:/orders"),
            "backups": _rule(
                *("logistics", "backups", "Nightly database backups"),
                to=bank.location("bank", "backups"),
            ),
        },
    }


@contextmanager
def office(folder, bank):
    """Yield the project, with its `service`, an operator's `robot` for the API, and `bank`."""
    with ConsoleProject(folder) as project:
        data = rules(project, bank)
        project.write_rules(data)
        for rule in data["rules"].values():
            (folder / rule["from"]).mkdir()
        files = {
            "payroll/Payroll_week52.csv": "delivered",
            "payroll/Bonus_2026.csv": "delivered",
            "invoices/INV-20417.xml": "failed",
            "invoices/INV-20418.xml": "failed",
            "invoices/INV-20419.xml": "failed",
            "debits/DD_1231.xml": "in_doubt",
            "backups/warehouse_1231.bak": "delivered",
        }
        for path in (*files, "orders/PO-88121.edi", "orders/PO-88122.edi"):
            project.put(f"in/{path}", path.encode() * 500)
        project.bank, project.robot = bank, project.api("robot", "operator")
        project.service = project.start()
        project.ids = {
            name: file_named(project.robot, name, state)["id"]
            for path, state in files.items()
            for name in [path.partition("/")[2]]
        }
        wait_until(lambda: project.robot.get("/connections").json()[1]["state"] == "failing")
        yield project
        project.service.stop()


def screens(project):
    """Return the address of each screen that an operator can see."""
    delivered, in_doubt = project.ids["Bonus_2026.csv"], project.ids["DD_1231.xml"]
    return {
        "overview": "/",
        "attention": "/attention",
        "files": "/files",
        "files-none": "/files?q=nothing",
        "files-mistake": "/files?since=Tuesday",
        "file": f"/files/{delivered}",
        "file-in-doubt": f"/files/{in_doubt}",
        "rule": "/rules/payroll",
        "rule-failing": "/rules/orders",
        "rule-empty": "/rules/statements",
        "connections": "/connections",
        "audit": "/audit",
        "resend": f"/act/files/resend?id={delivered}",
        "arrived": f"/act/files/skip_delivered?id={in_doubt}",
        "run": "/act/rule/run?name=payroll",
        "pause": "/act/connection/pause?name=bank",
        "error": "/rules/payrol",
    }
