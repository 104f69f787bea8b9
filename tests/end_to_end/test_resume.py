"""A broken transfer of a large file goes on where it stopped, if the bytes are surely the same."""

import gzip
import json
import os
import random
import re
from contextlib import ExitStack
from itertools import count

import pytest

from tests.end_to_end.passes import below
from tests.promises import fault_injection
from tests.promises.test_every_failure_point import Scenario, Trial, zipped
from tests.servers.ftp import Pyftpdlib, Vsftpd
from tests.servers.relay import Relay
from tests.servers.s3_front import refuse
from tests.servers.site import wait_until
from tests.servers.web import Nginx

MIB = 2**20
BIG = random.Random(0).randbytes(20 * MIB)
OTHER = BIG[::-1]


class Job:
    """One large file that goes "up" to a site or comes "down" from it, through a relay."""

    def __init__(self, project, site, relay, direction, keys):
        self.project, self.site, self.relay, self.direction = project, site, relay, direction
        self.origin, self.end = (project, site) if direction == "up" else (site, project)
        self.origin.put("in/big", BIG)
        is_web = relay.options["type"] == "http"
        self.source = self.origin.location("far", "in/big" if is_web else "in")
        self.write_rule(**keys)

    def write_rule(self, sites={}, **keys):
        keys = {"to": self.end.location("far", "out"), "source": self.source} | keys
        self.project.rule({"far": self.relay, **sites}, **keys)

    def break_off(self, how="cut"):
        self.relay.hold_at(self.direction, 0.9 * len(BIG))
        running = self.project.start("once")
        assert self.relay.is_holding.wait(30), running.log
        if how == "kill":
            wait_until(lambda: self.journalled() > len(BIG) / 2, "progress in the journal")
            running.kill()
        self.relay.cut()
        assert running.process.wait(30), running.log
        self.relay.go_on()
        self.relay.carried.clear()
        assert "Traceback" not in running.log and "unexpected" not in running.log, running.log
        assert "out/big" not in self.end.files()

    def journalled(self):
        rows = self.project.journal("SELECT progress FROM deliveries WHERE progress <> ''")
        return max((json.loads(text)[-1][0] for (text,) in rows), default=0)

    def once(self, *arguments, status=0):
        result = fault_injection.run(self.project.folder, *arguments or ["once"])
        assert result.status == status, result.log
        return result.log

    @property
    def sent_again(self):
        return self.relay.carried[self.direction] / len(BIG)

    def staged_file(self):
        [file] = (self.end.folder / "out").glob(".filemover-*")
        return file

    def expect(self, files):
        arrived = below(self.end, "out")
        assert arrived.keys() == files.keys()
        assert all(arrived[name] == content for name, content in files.items())
        self.expect_no_trace()

    def expect_no_trace(self):
        assert self.site.leftovers() == []
        assert list(self.project.folder.glob(".filemover/downloads/*")) == []
        assert self.project.journal("SELECT path FROM deliveries WHERE state <> 'delivered'") == []


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def job_of(project, site_of, stack):
    def job_of(site, direction, **keys):
        site = site_of(site) if isinstance(site, str) else site
        relay = stack.enter_context(Relay(site))
        if relay.options["type"] == "drive":
            relay.options["timeout"] = "2s"  # Fail without waiting for the link to return.
        return Job(project, site, relay, direction, keys)

    return job_of


def corrupt(file):
    with file.open("r+b") as content:
        content.seek(MIB)
        content.write(b"spoilt")


@pytest.mark.parametrize(
    ("kind", "direction", "how"),
    [
        ("sftp", "up", "cut"),
        ("sftp", "down", "kill"),
        ("pyftpdlib", "up", "kill"),
        ("pyftpdlib", "down", "cut"),
        ("s3", "down", "cut"),
        ("drive", "up", "kill"),
        ("drive", "down", "cut"),
        ("http", "down", "cut"),
        ("samba", "up", "kill"),
        ("samba", "down", "cut"),
    ],
)
def test_only_the_rest_is_sent(job_of, kind, direction, how):
    job = job_of(kind, direction)
    job.break_off(how)
    assert " resumed " in job.once()
    assert job.sent_again < 0.55
    job.expect({"big": BIG})


def test_vsftpd_takes_the_rest(job_of, stack, tmp_path_factory):
    server = stack.enter_context(Vsftpd(tmp_path_factory.mktemp("ftp"), tls="none"))
    job = job_of(server.site(), "up")
    job.break_off()
    job.once()
    assert job.sent_again < 0.3
    job.expect({"big": BIG})


def test_a_download_through_the_spool_goes_on(job_of, project):
    job = job_of("sftp", "down", to=["out", "copy"])
    job.break_off()
    job.once()
    assert job.sent_again < 0.3
    assert project.tree("copy") == {"big": BIG}
    job.expect({"big": BIG})


def test_from_one_server_to_another_neither_leg_is_repeated(job_of, site_of):
    job, bucket = job_of("sftp", "down"), site_of("s3")
    job.write_rule({"bucket": bucket}, to=bucket.location("bucket", "out"))
    bucket.faults.add("UploadPart", refuse(503, "SlowDown"), times=4, after=2)
    job.once(status=1)
    job.relay.carried.clear()
    bucket.faults.requests.clear()
    job.once()
    assert job.sent_again < 0.05
    assert "CreateMultipartUpload" not in bucket.faults.requests
    assert bucket.faults.requests.count("UploadPart") < 3
    assert bucket.files() == {"out/big": BIG}
    assert bucket.leftovers() == []
    job.expect_no_trace()


def test_a_clean_stop_keeps_the_progress(job_of, project):
    job = job_of("sftp", "up")
    job.relay.options["bandwidth"] = "4MiB"
    job.write_rule()
    service = project.start()
    wait_until(lambda: job.relay.carried["up"] > len(BIG) / 5, "the upload")
    service.stop()
    del job.relay.options["bandwidth"]
    job.write_rule()
    assert " resumed " in job.once()
    assert job.sent_again < 1.1
    job.expect({"big": BIG})


def test_output_that_comes_out_the_same_goes_on(job_of):
    job = job_of("sftp", "up", steps="gzip")
    job.break_off()
    job.once()
    assert job.sent_again < 0.3
    assert gzip.decompress(job.site.files()["out/big.gz"]) == BIG


def test_ciphertext_is_never_spliced(job_of, project):
    project.run("keygen", "key")
    job = job_of("sftp", "up", steps=[{"encrypt": {"key_file": "key"}}])
    job.break_off()
    log = job.once()
    assert " restarted " in log and " resumed " not in log
    assert 1 < job.sent_again < 1.05
    back = [{"decrypt": {"key_file": "key"}}]
    project.rule(source=str(job.site.folder / "out"), to="back", steps=back)
    job.once()
    assert project.tree("back") == {"big": BIG}


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_changed_source_starts_from_zero(job_of, direction):
    job = job_of("sftp", direction)
    job.break_off()
    job.origin.put("in/big", OTHER + b"more")
    assert " resumed " not in job.once()
    job.expect({"big": OTHER + b"more"})


def test_a_rewritten_source_with_the_same_stamp_is_not_spliced(job_of):
    job = job_of("sftp", "down")
    job.break_off()
    file = job.site.folder / "in/big"
    before = file.stat()
    file.write_bytes(OTHER)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "does not fit" in job.once()
    job.expect({"big": OTHER})


def test_damage_from_before_the_break_fails_verification_once(job_of):
    job = job_of("sftp", "up")
    job.break_off()
    corrupt(job.staged_file())
    assert "MD5 differs" in job.once(status=1)
    assert job.site.files() == {}
    assert " resumed " not in job.once()
    job.expect({"big": BIG})


@pytest.mark.parametrize("to", ["out", ["out", "copy"]])
def test_a_damaged_local_beginning_is_fetched_anew(job_of, project, to):
    job = job_of("sftp", "down", to=to)
    job.break_off()
    [kept] = project.folder.rglob(".filemover-*.part")
    corrupt(kept)
    assert " restarted " in job.once()
    job.expect({"big": BIG})


@pytest.mark.parametrize("direction", ["up", "down"])
def test_an_ftp_server_that_cannot_resume_gets_all_again(job_of, stack, tmp_path, direction):
    server = stack.enter_context(Pyftpdlib(tmp_path / "ftp", without=["REST"]))
    job = job_of(server.site(), direction)
    job.break_off()
    assert " restarted " in job.once()
    job.expect({"big": BIG})


def test_a_web_server_without_ranges_sends_all_again(job_of, stack, tmp_path):
    server = stack.enter_context(Nginx(tmp_path / "web", directives="max_ranges 0;"))
    job = job_of(server.site(), "down")
    job.break_off()
    assert " restarted " in job.once()
    job.expect({"big": BIG})


def test_a_copy_that_will_not_be_hashed_is_not_kept(job_of):
    job = job_of("sftp", "up")
    job.write_rule(to={"path": job.site.location("far", "out"), "verify": "size"})
    job.break_off()
    assert " resumed " not in job.once()
    job.expect({"big": BIG})


@pytest.mark.parametrize(("direction", "keys"), [("up", {}), ("down", {"steps": "gzip"})])
def test_a_skipped_file_leaves_nothing(job_of, direction, keys):
    job = job_of("sftp", direction, **keys)
    job.break_off()
    job.once("skip", "1")
    job.expect({})


def test_a_vanished_source_leaves_nothing(job_of):
    job = job_of("sftp", "down", steps="gzip")
    job.break_off()
    job.origin.take("in/big")
    assert " vanished " in job.once(status=1)
    job.expect({})


def test_a_destination_taken_out_of_the_rules_is_left_clean(job_of, project):
    job = job_of("sftp", "up")
    job.break_off()
    job.write_rule(to="elsewhere")
    job.once()
    assert project.tree("elsewhere") == {"big": BIG}
    job.expect({})


def test_a_connection_taken_out_of_the_rules_does_not_hold_the_file(job_of, project):
    job = job_of("sftp", "up")
    job.break_off()
    project.rule(to="elsewhere")
    assert re.search(r" leftover .*no longer in the rules", job.once())
    assert project.tree("elsewhere") == {"big": BIG}


def test_a_partial_download_does_not_pass_for_a_delivery(job_of):
    to = {"path": "out", "match": "*.csv"}
    job = job_of("sftp", "down", to=to, steps="unzip", remove_source=True)
    job.origin.take("in/big")
    job.origin.put("in/big.zip", zipped({"big": BIG}))
    assert " unrouted " in job.once()
    assert list(job.site.files()) == ["in/big.zip"]
    job.expect({})


def test_no_failure_of_a_resumed_transfer_breaks_a_promise(site_of, tmp_path_factory):
    """Try one kind of fault at each point, since each trial moves a large file."""
    scenario = Scenario(lambda at: {"to": at("out")}, {"a": {"out/a": BIG}}, {"a": BIG})

    def broken_at(number):
        trial = Trial(scenario, site_of("local"), tmp_path_factory.mktemp("trial"), consumes=True)
        assert trial.run("once", way="death", at=number).had_fault
        return trial

    def has_progress(trial):
        return trial.project.journal("SELECT 1 FROM deliveries WHERE progress <> ''")

    midway = next(number for number in count(8, 3) if has_progress(broken_at(number)))
    for number in count(5, 2):
        trial = broken_at(midway)
        result = trial.run("once", way=fault_injection.WAYS[number % 3], at=number)
        if not result.had_fault:
            assert " resumed " in result.log
            trial.expect_the_end()
            break
        trial.recover(may_doubt=True)
    assert number > 15, "the injector no longer sees the operations"
