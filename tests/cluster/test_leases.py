"""The fence, on two hosts' journals. Time passes by turning the leases back."""

from contextlib import ExitStack, closing

import pytest

from filemover.core.records import Sighting
from filemover.core.variables import Variables
from filemover.journal.claims import Queue
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.journal.leases import session_name
from filemover.journal.postgres import PostgresDatabase
from filemover.model import Entry
from tests.servers.site import wait_until

RULE = Queue(1, Variables())


@pytest.fixture
def journals(hosts):
    url = hosts.database.secret
    with ExitStack() as stack:
        a, b = (
            stack.enter_context(closing(Journal(hosts[name].folder / ".filemover", url)))
            for name in "ab"
        )
        with a.commit():
            a.transfers.add(RULE.rule, "far", [Sighting(Entry("f", "f", 1, 0, "1"), "f", 0)], 0, "")
        yield a, b


def take(journal):
    claims = journal.claims.take(RULE, 1, 1, lambda due: [[each.id] for each in due])
    return claims[0].token if claims else None


def test_a_claim_stays_void_when_its_host_comes_back(hosts, journals):
    a, b = journals
    claim = take(a)
    a.fence(claim)
    assert (b.claims.recover(RULE.rule), take(b)) == (0, None)

    old = a.owners.me
    hosts.database.run("DELETE FROM leases WHERE owner = ?", [old])
    with pytest.raises(JournalError, match="taken over"):
        a.fence(claim)
    assert b.claims.recover(RULE.rule) == 1
    b.fence(take(b))

    wait_until(lambda: a.owners.me != old, "a new lease")
    a.fence()
    with pytest.raises(JournalError, match="taken over"):
        a.fence(claim)
    with pytest.raises(JournalError, match="taken over"), a.commit(claim):
        pass


def test_the_fence_renews_a_lease_that_is_about_to_lapse(hosts, journals):
    a, _ = journals
    claim = take(a)
    hosts.database.run("UPDATE leases SET renewed_at = renewed_at - 11")
    a.fence(claim)
    sql = "SELECT date_part('epoch', now()) - renewed_at FROM leases WHERE owner = ?"
    assert hosts.database.run(sql, [a.owners.me])[0][0] < 10


def rescue(journal):
    journal.transfers.change([1], lambda it: it.rescue("/state/rescued/1", journal.host.name))


def test_a_rescued_copy_is_handed_only_to_the_host_that_has_it(journals):
    a, b = journals
    with a.commit():
        rescue(a)
    assert take(b) is None
    assert take(a)


def test_a_host_that_stands_still_in_a_transaction_does_not_hold_the_others(journals):
    a, b = journals
    with pytest.raises(JournalError), a.commit():
        rescue(a)
        assert take(b)


def test_the_session_of_a_lapsed_host_is_ended_whatever_it_is_doing(hosts, journals):
    with (
        closing(PostgresDatabase(hosts.database.secret, session_name(7))) as lapsed,
        pytest.raises(JournalError, match="administrator command"),
        lapsed.transaction(),
    ):
        hosts.database.run("INSERT INTO leases VALUES (7, 7, 'elsewhere', 0)")
        lapsed.rows("SELECT pg_sleep(60)")
