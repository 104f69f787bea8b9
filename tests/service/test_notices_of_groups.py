"""A group's notices and reports do not quote what a server has said of another group's file."""

from contextlib import ExitStack, closing

import pytest

from filemover.config.loader import load
from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.errors import LoginRefused
from filemover.journal.journal import Journal
from filemover.service.notices.notifier import Notifier
from tests.harness import Project
from tests.servers import postgres


@pytest.mark.parametrize(("group", "is_told"), [("finance", False), ("people", True)])
def test_only_the_same_group_reads_a_shared_error(project, mail, site_of, group, is_told):
    bank = site_of("sftp")
    books = {"group": group, "report": "report.csv", "notify": {"failure": "a@example.com"}}
    project.write_rules(
        {
            "settings": {"email": mail.settings},
            "connections": {"bank": bank.options},
            "defaults": {"settle": "0s", "retries": 0, "to": bank.location("bank")},
            "rules": {"staff": {"from": "hr", "group": "people"}, "books": {"from": "in", **books}},
        }
    )
    project.put("in/ledger", b"x")
    rulebook = load(project.rules_file)
    with (
        closing(Journal(rulebook.state_dir, rulebook.settings.database)) as journal,
        closing(Engine(rulebook, journal)) as engine,
    ):
        with pytest.raises(LoginRefused), engine.pools["bank"].store():
            raise LoginRefused("this account may not store dismissal.pdf")
        notifier = Notifier(engine, once=True)
        scheduler = RuleScheduler(engine.contexts["books"], Mode(once=True))
        scheduler.request_scan()
        scheduler.work(notifier.after_run)
        notifier.finish(["books"])
    (notice,) = mail.messages
    for text in (notice.get_content(), (project.folder / "report.csv").read_text()):
        assert "cannot use bank" in text and ("dismissal" in text) == is_told


def test_a_refused_edit_is_quoted_only_to_those_who_hear_of_all_groups(project, mail):
    def rules(**staff):
        groups = {"staff": "people", "books": "finance"}
        written = {
            name: {"from": name, "to": f"out/{name}", "group": group, "schedule": "manual"}
            | {"notify": {"failure": [f"{group}@example.com", "ops@example.com"]}}
            for name, group in groups.items()
        }
        written["staff"] |= staff
        return {"settings": {"email": mail.settings}, "rules": written}

    project.write_rules(rules())
    service = project.start()
    project.write_rules(rules(settle="dismissal.pdf"))
    messages = mail.wait_for(3)
    service.stop()
    assert all("refused" in each["Subject"] for each in messages)
    assert [it["To"] for it in messages if "dismissal" in it.get_content()] == ["ops@example.com"]


@pytest.mark.parametrize("names", [("books", "staff"), (None, "staff")], ids=["swap", "takeover"])
def test_a_waiting_notice_stays_with_its_rule_when_another_takes_the_name(project, mail, names):
    def write_rules(*names):
        rules = {
            name: {"from": it, "to": f"out/{it}", "notify": {"success": f"{it}@example.com"}}
            for name, it in zip(names, ("hr", "in"), strict=True)
            if name
        }
        settings = {"email": mail.settings}
        project.write_rules({"settings": settings, "defaults": {"settle": "0s"}, "rules": rules})

    write_rules("staff", "books")
    project.put("hr/dismissal.pdf", b"x")
    mail.refusals["hr@example.com"] = "450 Try later."
    assert "notice_failed" in project.once()
    mail.refusals.clear()
    write_rules(*names)
    project.once()
    assert [each["To"] for each in mail.messages] == ["hr@example.com"] * bool(names[0])


def test_a_waiting_notice_stays_with_its_rule_as_each_host_swaps_the_names(tmp_path, mail):
    project = Project(tmp_path, postgres.new_schema())

    def once(host, *names):
        rules = {
            name: {"from": it, "to": f"out/{it}", "notify": {"success": f"{it}@example.com"}}
            for name, it in zip(names, ("hr", "in"), strict=True)
        }
        settings = {"email": mail.settings}
        project.write_rules({"settings": settings, "defaults": {"settle": "0s"}, "rules": rules})
        project.put(".filemover/host", host.encode())
        project.once()

    (tmp_path / "hr").mkdir()
    once("two", "staff", "books")
    project.put("hr/dismissal.pdf", b"x")
    mail.refusals["hr@example.com"] = "450 Try later."
    once("one", "staff", "books")
    once("one", "books", "staff")
    (tmp_path / "hr/dismissal.pdf").unlink(missing_ok=True)
    mail.refusals.clear()
    once("two", "books", "staff")
    assert [each["To"] for each in mail.messages] == ["hr@example.com"]


@pytest.mark.parametrize("new_database", [lambda: None, postgres.new_schema], ids=["one", "hosts"])
def test_a_refused_edit_goes_only_to_its_own_rules_files_recipients(tmp_path, mail, new_database):
    project = Project(tmp_path, new_database())

    def service(name, stack):
        rule = {"from": name, "to": f"out/{name}", "notify": {"failure": f"{name}@example.com"}}
        project.write_rules({"settings": {"email": mail.settings}, "rules": {name: rule}})
        rulebook = load(project.rules_file.rename(project.folder / f"{name}.yaml"))
        journal = stack.enter_context(
            closing(Journal(rulebook.state_dir, rulebook.settings.database))
        )
        return Notifier(stack.enter_context(closing(Engine(rulebook, journal))))

    with ExitStack() as stack:
        hr, books = service("hr", stack), service("books", stack)
        hr.reload_refused(["dismissal.pdf is no duration"])
        books.finish([""])
        mail.refusals["hr@example.com"] = "450 Try later."
        hr.finish([""])
        mail.refusals.clear()
        service("books", stack).finish([""])
        service("hr", stack).finish([])
    assert [each["To"] for each in mail.messages] == ["hr@example.com"]
