"""A group's notices and reports do not quote what a server has said of another group's file."""

from contextlib import closing

import pytest

from filemover.config.loader import load
from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.errors import LoginRefused
from filemover.journal.journal import Journal
from filemover.service.notices.notifier import Notifier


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
