"""What happens once among several services, and what they say of each other."""

import csv
import signal
import time

import psycopg

from tests.cluster.hosts import Hosts
from tests.servers.mail import MailServer
from tests.servers.postgres import Postgres, Schema
from tests.servers.site import tree, wait_until

YEARLY = "0 0 1 1 *"


def shared_rule(hosts, share, settings={}, **keys):
    keys = {"source": share.path("in"), "to": share.path("out")} | keys
    hosts.rule(settings={"shared_folders": share.root, **settings}, **keys)


def fill(share, files):
    contents = {f"{number:02}": b"%d" % number for number in range(files)}
    for name, content in contents.items():
        share.put(f"in/{name}", content)
    return contents


def let_a_slot_come(hosts):
    hosts.database.run("UPDATE schedules SET scan_due = ?", [time.time()])


def test_a_cron_slot_clears_reports_and_notifies_once_and_commands_never_overlap(
    hosts, share, tmp_path
):
    lock = share.path("running")
    with MailServer(tmp_path / "mail") as mail:
        shared_rule(
            hosts,
            share,
            {"email": mail.settings},
            schedule=YEARLY,
            to={"path": share.path("out"), "clear": True},
            after=["sh", "-c", f"mkdir {lock} && sleep 0.1 && rmdir {lock}"],
            report=share.path("report.csv"),
            notify={"success": "ops@example.com"},
        )
        contents = fill(share, 20)
        share.put("out/stale", b"")
        hosts.start()
        assert hosts.count("TRUE") == 0
        let_a_slot_come(hosts)
        wait_until(lambda: mail.messages, "the notice", 60)
        wait_until(lambda: hosts.database.run("SELECT started FROM runs") == [(None,)])
        hosts.stop()
        assert [each["Subject"] for each in mail.messages] == ["filemover job: 20 files delivered"]
    assert tree(share.folder / "out") == contents
    assert [hosts.log.count(f" {event} ") for event in ("cleared", "reported", "ran")] == [1, 1, 20]
    assert all(" ran " in each.log for each in hosts.services.values()), hosts.log
    with open(share.path("report.csv")) as report:
        assert sorted(row["file"] for row in csv.DictReader(report)) == sorted(contents)
    assert hosts.database.run("SELECT number, is_open FROM runs") == [(1, 0)]


def test_a_run_that_its_host_leaves_goes_on_in_order_without_clearing_again(hosts, share):
    shared_rule(
        hosts,
        share,
        schedule=YEARLY,
        order="name",
        to={"path": share.path("out"), "clear": True},
        after=["sh", "-c", f"echo $FILEMOVER_NAME >> {share.path('order')}; sleep 0.1"],
    )
    contents = fill(share, 20)
    hosts.start()
    let_a_slot_come(hosts)
    first = wait_until(lambda: [each for each in hosts.services.values() if " ran " in each.log])[0]
    first.stop()
    wait_until(lambda: hosts.count("state = 'done'") == 20)
    assert first.log.count(" ran ") < 20
    assert share.files()["order"].decode().split() == sorted(contents)
    assert tree(share.folder / "out") == contents


def test_a_missed_deadline_is_reported_once(hosts, share, tmp_path):
    with MailServer(tmp_path / "mail") as mail:
        notify = {"failure": "ops@example.com"}
        shared_rule(hosts, share, {"email": mail.settings}, expect={"within": "3s"}, notify=notify)
        hosts.start()
        wait_until(lambda: mail.messages, "the notice", 60)
        wait_until(lambda: not hosts.database.run("SELECT 1 FROM outbox"))
        hosts.stop()
        assert len(mail.messages) == hosts.log.count("failed step=expect") == 1, hosts.log


def test_status_lists_the_hosts_and_whether_their_rules_differ(hosts, share):
    shared_rule(hosts, share)
    rules = hosts["b"].rules_file.read_text()
    hosts["b"].rules_file.write_text(f"# A comment makes no difference.\n{rules}")
    hosts.start()
    assert [each["state"] for each in hosts.status("a")["hosts"]] == ["running", "running"]

    hosts["b"].rules_file.write_text(rules.replace("retries: 0", "retries: 1"))
    hosts.services["a"].wait_for("rules_differ")
    assert "the hosts' rules differ" in hosts["a"].run("status", status=1).stdout
    # The reloaded rules take part in the work.
    hosts.services["a"].stop()
    share.put("in/a", b"1")
    let_a_slot_come(hosts)
    hosts.services["b"].wait_for("delivered")
    states = {each["host"]: each["state"] for each in hosts.status("b")["hosts"]}
    assert states == {"a": "stopped", "b": "running"}


def test_nothing_moves_while_the_database_is_away_and_work_resumes(tmp_path, share):
    gate, entered = share.path("gate"), share.folder / "entered"
    hold = ["sh", "-c", f"touch {entered}; until [ -e {gate} ]; do sleep 0.05; done; cat"]
    with Postgres() as postgres, Hosts(tmp_path, postgres.new_schema(), "a") as hosts:
        shared_rule(hosts, share, steps=[{"pipe": hold}], remove_source=True)
        share.put("in/a", b"1")
        hosts.start()
        wait_until(entered.exists)
        postgres.stop()
        share.put("gate", b"")
        hosts.services["a"].wait_for("work resumes when it is back")
        assert share.files().keys() & {"in/a", "out/a"} == {"in/a"}
        postgres.start()
        hosts.services["a"].wait_for("removed")
        assert tree(share.folder / "out") == {"a": b"1"} and not tree(share.folder / "in")
        hosts.stop()


def test_a_scan_that_a_stop_cuts_short_is_made_by_the_next_host(hosts, share):
    shared_rule(hosts, share, schedule=YEARLY, settle="1h")
    fill(share, 600)
    hosts.start("a")
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'transfers'::regclass AND NOT granted"
    with psycopg.connect(hosts.database.url) as blocker:
        wait_until(lambda: hosts.database.run("SELECT 1 FROM procrastinate_workers"))
        blocker.execute("LOCK TABLE transfers IN SHARE MODE")
        let_a_slot_come(hosts)
        wait_until(lambda: hosts.database.run(waiting), "the scan")
        hosts.services["a"].process.terminate()
        time.sleep(0.5)
    hosts.services["a"].process.wait(30)
    hosts.start("b")
    wait_until(lambda: hosts.count("TRUE") == 600, "the rest of the scan", 10)


def test_every_connection_returns_to_the_primary(tmp_path, share):
    with Postgres() as primary, primary.standby() as standby:
        ports = f"{primary.port},127.0.0.1:{standby.port}"
        both = Schema(primary.url.replace(f":{primary.port}/", f":{ports}/"))
        with Hosts(tmp_path, both, "a") as hosts:
            shared_rule(hosts, share, schedule="200ms")
            hosts.start()
            primary.stop()
            time.sleep(1.5)
            primary.start()
            share.put("in/a", b"1")
            hosts.services["a"].wait_for("delivered", seconds=20)
            sql = "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'filemover%'"
            assert not Schema(standby.url).run(sql)
            hosts.stop()


def test_a_good_reload_clears_only_its_own_hosts_refusal(hosts, share):
    shared_rule(hosts, share)
    hosts.start()
    rules = hosts["b"].rules_file.read_text()
    hosts["b"].rules_file.write_text(rules.replace("retries", "retrys"))
    wait_until(lambda: hosts.database.run("SELECT 1 FROM troubles"))
    hosts.services["a"].process.send_signal(signal.SIGHUP)
    hosts.services["a"].wait_for("reloaded")
    assert "retrys" in hosts["a"].run("status", status=1).stdout
    hosts["b"].rules_file.write_text(rules)
    hosts.services["b"].wait_for("reloaded")
    hosts["a"].run("status")


def test_a_dead_host_is_noticed_although_the_databases_clock_was_set_back(hosts, share):
    shared_rule(hosts, share)
    hosts.start("a")
    later = time.time() + 3600
    hosts.database.run("INSERT INTO leases VALUES (7, 7, 'elsewhere', ?)", [later])
    hosts.database.run("INSERT INTO hosts VALUES ('c', 'elsewhere', '', '', ?, 1)", [later])
    hosts.database.run("INSERT INTO procrastinate_workers VALUES (DEFAULT, now() + '1h')")
    latest = (
        "SELECT GREATEST(MAX(renewed_at), MAX(seen_at), date_part('epoch', MAX(last_heartbeat)))"
        " FROM leases, hosts, procrastinate_workers"
    )
    wait_until(lambda: hosts.database.run(latest)[0][0] <= time.time(), "new terms", 10)
