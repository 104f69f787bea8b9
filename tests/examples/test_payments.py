import time
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.end_to_end.forked_commands import Clock, events, once, states
from tests.end_to_end.passes import collect
from tests.examples.install import install
from tests.steps.partner import open_partner


def at(*moment):
    clock = Clock()
    clock.advance(datetime(*moment, tzinfo=ZoneInfo("America/New_York")).timestamp() - time.time())
    return clock


def test_payments_go_in_the_banks_hours_numbered_by_the_day_on_which_they_go(project, site_of):
    bank = site_of("sftp")
    swaps = {
        "bank:inbound": bank.location("bank", "inbound"),
        "staging: staging": f"staging: {bank.path('staging')}",
        "    calendar:": "    settle: 0s\n    calendar:",
    }
    install(project, "payments", swaps, {"bank": bank.options})
    (project.folder / "srv/keys").mkdir(parents=True)
    with open_partner(project.folder / "srv/keys") as partner:
        project.put("srv/outbox/payments/monday.txt", b"101 one\n")
        # Monday 18 January 2027 is Martin Luther King Day.
        for closed in ((2027, 1, 18, 10), (2027, 1, 18, 17, 30), (2027, 1, 19, 5)):
            assert not events(once(project, clock=at(*closed)), "failed")
        assert not bank.files()
        project.put("srv/outbox/payments/tuesday.txt", b"101 two\n")
        once(project, clock=at(2027, 1, 19, 6, 1))
        sent = collect(bank, "inbound")
        assert sorted(sent) == ["ACH011901.txt.pgp", "ACH011902.txt.pgp"]
        for name, text in zip(sorted(sent), (b"101 one\r\n", b"101 two\r\n"), strict=True):
            shown = partner.gpg("--status-fd=1", "--decrypt", content=sent[name])
            assert text in shown and b"GOODSIG" in shown
        project.put("srv/outbox/payments/again.txt", b"101 two\n")
        once(project, clock=at(2027, 1, 19, 7), status=1)
    assert not bank.files() and states(project)["again.txt"] == "failed"
    assert (bank.folder / "staging").is_dir()
