import gzip
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies

from filemover.errors import BadContent, NeedsOperator, SourceChanged, Unreachable
from filemover.steps.encryption import gnupg
from tests.servers.site import wait_until
from tests.steps.context import FolderContext, make_item, make_step, read, run_step
from tests.steps.partner import PASSPHRASE, open_partner
from tests.steps.streams import LARGE, Upstream, contents, processes_with

TEXT = b"name,amount\nAda,100\n"
NO_MDC = "--rfc2440 --cipher-algo 3DES"
LOCKED = {"pgp": "locked.sec", "passphrase": PASSPHRASE}


@pytest.fixture(scope="module")
def partner(tmp_path_factory):
    with open_partner(tmp_path_factory.mktemp("keys")) as partner:
        yield partner


@pytest.fixture
def homes(monkeypatch):
    """Record the gpg homes of a test, and check that no home, thread or pipe outlives it."""
    made, real = [], gnupg.Home

    def record(folder, passphrase):
        made.append(folder)
        return real(folder, passphrase)

    monkeypatch.setattr(gnupg, "Home", record)
    threads, descriptors = set(threading.enumerate()), set(os.listdir("/proc/self/fd"))
    yield made
    assert set(threading.enumerate()) <= threads
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    assert not any(home.exists() for home in made)
    wait_until(lambda: not any(processes_with(str(home)) for home in made))


def decrypt(partner, content, **options):
    step = {"decrypt": {"pgp": "acme.sec", **options}}
    return run_step(step, "a.gpg", content, partner.folder)["a"]


def apply(partner, step, item, context):
    (result,) = make_step(step, partner.folder).apply(item, context)
    return result


def running(name, home):
    found = processes_with(str(home))
    return [pid for pid in found if Path(f"/proc/{pid}/comm").read_text().strip() == name]


@settings(max_examples=20)
@given(content=contents, armor=strategies.sampled_from(["true", "false"]))
def test_any_content_comes_back(partner, content, armor):
    steps = [
        {"encrypt": {"pgp": "acme.pub", "sign_with": "bank.sec", "armor": armor}},
        {"decrypt": {"pgp": "acme.sec", "signed_by": "bank.pub"}},
    ]
    assert run_step(steps, "a.csv", content, partner.folder) == {"a.csv": content}


@pytest.mark.parametrize(("armor", "suffix"), [("false", ".gpg"), ("true", ".asc")])
def test_gpg_reads_what_filemover_writes(partner, homes, tmp_path, armor, suffix):
    name = "-a\n\udcff.csv"
    options = {"pgp": ["acme.pub", "bank.pub"], "sign_with": "locked.sec", "armor": armor}
    step = {"encrypt": {**options, "passphrase": PASSPHRASE}}
    file = run_step(step, name, bytes(3_000_000), partner.folder)[name + suffix]
    assert file.startswith(b"-----BEGIN PGP MESSAGE") == (armor == "true")
    assert len(file) > 3_000_000
    assert partner.gpg("--status-file", tmp_path / "s", "-d", content=file) == bytes(3_000_000)
    assert f"VALIDSIG {partner.fingerprint('locked')}".encode() in (tmp_path / "s").read_bytes()
    for key in ("acme.sec", "bank.subkeys"):
        assert decrypt(partner, file, pgp=key) == bytes(3_000_000)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("-e -r acme", {}),
        ("-e -r acme --armor", {}),
        ("-e -r acme --compress-algo bzip2", {}),
        ("-e -r acme --for-your-eyes-only", {}),
        ("-e -r bank -r acme", {}),
        ("-e -R bank -R acme", {"pgp": ["ending.sec", "acme.sec"]}),
        ("-e -r lapsed", {"pgp": ["acme.sec", "lapsed.sec"]}),
        ("-e -r locked", LOCKED),
        ("-e -r locked", {**LOCKED, "pgp": ["acme.sec", "locked.sec"]}),
        ("-e -r acme -s -u stranger", {}),
        ("-e -r acme -s -u bank", {"signed_by": ["ending.pub", "bank.pub"]}),
        ("-e -r acme -s -u stranger -u bank", {"signed_by": "bank.pub"}),
        (f"-e -r acme -s -u bank {NO_MDC}", {"signed_by": "bank.pub"}),
        ("-s -u bank", {"signed_by": "bank.pub"}),
        ("--clearsign -u bank", {"signed_by": "bank.pub"}),
    ],
)
def test_filemover_reads_what_gpg_writes(partner, homes, arguments, options):
    file = partner.gpg("-o", "-", *arguments.split(), content=TEXT, days_ago=60)
    assert decrypt(partner, file, **options) == TEXT


def test_keys_and_armor_as_windows_saves_them(partner, tmp_path):
    key = tmp_path / "key"
    key.write_text((partner.folder / "bank.subkeys").read_text(), "utf-8-sig", newline="\r\n")
    file = partner.gpg("-ea", "-r", "bank", content=TEXT).replace(b"\n", b"\r\n")
    assert decrypt(partner, file, pgp=str(key)) == TEXT


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "cause"),
    [
        ("--store", {}, BadContent, "not encrypted"),
        ("-s -u bank", {}, BadContent, "not encrypted"),
        ("--export bank", {}, BadContent, "not an OpenPGP message"),
        ("-b -u bank", {"signed_by": "bank.pub"}, BadContent, "not an OpenPGP message"),
        ("--store", {"signed_by": "bank.pub"}, BadContent, "not signed"),
        ("-e -r acme", {"signed_by": "bank.pub"}, BadContent, "not signed"),
        (f"-e -r acme {NO_MDC}", {}, NeedsOperator, "no integrity packet"),
        (f"-e -r acme {NO_MDC}", {"signed_by": "bank.pub"}, NeedsOperator, "no integrity packet"),
        (f"-se -r acme -u bank {NO_MDC}", {}, NeedsOperator, "no integrity packet"),
        (f"-se -r acme -u acme {NO_MDC}", {"signed_by": "bank.pub"}, NeedsOperator, "none in"),
        ("-e -r acme --rfc2440 --cipher-algo AES", {}, NeedsOperator, "no integrity packet"),
        ("-s -u stranger", {"signed_by": "bank.pub"}, BadContent, "none in signed_by"),
        ("-s -u acme", {"signed_by": "bank.pub"}, BadContent, "none in signed_by"),
        ("-se -r acme -u stranger", {"signed_by": "bank.pub"}, NeedsOperator, "none in signed_by"),
        ("-se -r acme -u lapsed", {"signed_by": "lapsed.pub"}, NeedsOperator, "expired"),
        ("-se -r acme -u bank", {"signed_by": "bank.revoked"}, NeedsOperator, "revoked"),
        ("-e -r bank", {}, NeedsOperator, "no key in pgp opens"),
        ("-e -R ending", {}, NeedsOperator, "no key in pgp opens"),
        ("-c --passphrase quince --s2k-count 65536", {}, NeedsOperator, "with a password"),
        ("-e -r acme", {"pgp": "acme.pub"}, NeedsOperator, "lacks the secret part"),
        ("-e -r locked", {"pgp": "locked.sec"}, NeedsOperator, "cannot unlock"),
        ("-e -r locked", {**LOCKED, "passphrase": "quince"}, NeedsOperator, "cannot unlock"),
    ],
)
def test_only_the_files_own_faults_are_bad_content(partner, homes, arguments, options, kind, cause):
    file = partner.gpg(*arguments.split(), content=TEXT, days_ago=60)
    with pytest.raises(kind, match=cause):
        decrypt(partner, file, **options)


@pytest.mark.parametrize(
    "content",
    [b"", TEXT, b"\xef\xbb\xbf" + TEXT, b"\x89PNG\r\n\x1a\n", gzip.compress(TEXT, mtime=0)],
)
def test_a_file_of_another_kind_is_bad_content(partner, content):
    with pytest.raises(BadContent, match="not an OpenPGP message"):
        decrypt(partner, content)


@pytest.mark.parametrize("how", ["-z0", "-z6", "--armor", "--throw-keyids"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file[: len(file) // 2],
        lambda file: file[:-50],
        lambda file: file[:5000] + file[5000:5020][::-1] + file[5020:],
        lambda file: file + file,
    ],
)
def test_damage_is_bad_content(partner, how, damage):
    file = partner.gpg("-e", "-r", "acme", how, content=LARGE[:200_000])
    with pytest.raises(BadContent, match="damaged"):
        decrypt(partner, damage(file))


def test_a_signature_excuses_neither_changed_content_nor_a_wrong_integrity_packet(partner):
    signed = ("-se", "-r", "acme", "-u", "bank", "-z0")
    legacy = partner.gpg(*signed, *NO_MDC.split(), content=LARGE[:5000])
    modern = partner.gpg(*signed, content=TEXT)
    for file, at in ((legacy, 3000), (modern, len(modern) - 1)):
        changed = file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :]
        with pytest.raises(BadContent, match="damaged"):
            decrypt(partner, changed, signed_by="bank.pub")


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, "a.gpg"), ({"armor": "true", "suffix": ".pgp"}, "a.pgp"), ({"suffix": ""}, "a")],
)
def test_signing_alone(partner, homes, tmp_path, options, name):
    file = run_step({"encrypt": {"sign_with": "bank.sec", **options}}, "a", TEXT, partner.folder)
    assert partner.gpg("--status-file", tmp_path / "s", "-d", content=file[name]) == TEXT
    status = (tmp_path / "s").read_text()
    assert "GOODSIG" in status and "DECRYPTION" not in status
    verify = {"decrypt": {"signed_by": "bank.pub"}}
    assert run_step(verify, name, file[name], partner.folder) == {"a": TEXT}


@pytest.mark.parametrize("suffix", ["pgp", "./../a", ".{now}"])
def test_a_suffix_must_be_one(partner, suffix):
    with pytest.raises(ValueError, match="is not a suffix"):
        make_step({"encrypt": {"pgp": "acme.pub", "suffix": suffix}}, partner.folder)


def test_altered_signed_text_is_bad_content(partner):
    file = partner.gpg("--clearsign", "-u", "bank", content=TEXT)
    with pytest.raises(BadContent, match="damaged"):
        decrypt(partner, file.replace(b"Ada,100", b"Ada,900"), signed_by="bank.pub")


def test_no_changed_byte_or_cut_gives_other_content(partner):
    file = partner.gpg("-se", "-r", "acme", "-u", "stranger", "-u", "bank", content=TEXT)
    step = {"decrypt": {"pgp": "acme.sec", "signed_by": "bank.pub"}}
    with FolderContext() as context:
        for at in range(0, len(file), 11):
            with pytest.raises((BadContent, NeedsOperator)):
                read(apply(partner, step, make_item("a", file[:at]), context))
            changed = file[:at] + bytes([file[at] ^ 4]) + file[at + 1 :]
            with suppress(BadContent, NeedsOperator):
                assert read(apply(partner, step, make_item("a", changed), context)) == TEXT


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pgp": ["acme.pub", "lapsed.pub"]}, "lapsed.pub expired on 2"),
        ({"pgp": "bank.revoked"}, "is revoked"),
        ({"pgp": "stranger.pub"}, "cannot encrypt"),
        ({"pgp": __file__}, "no usable OpenPGP key"),
        ({"pgp": "bank.pub", "sign_with": "acme.pub"}, "lacks the secret part"),
        ({"pgp": "bank.pub", "sign_with": "acme.subkeys"}, "lacks the secret part"),
        ({"pgp": "bank.pub", "sign_with": "locked.sec", "passphrase": "quince"}, "cannot unlock"),
    ],
)
def test_an_unusable_key_fails_check_and_the_file(partner, homes, options, cause):
    (finding,) = make_step({"encrypt": options}, partner.folder).check()
    assert finding.is_error
    assert cause in finding.message
    with pytest.raises(NeedsOperator, match=cause):
        run_step({"encrypt": options}, "a", TEXT, partner.folder)


@pytest.mark.parametrize(
    "step",
    [
        {"encrypt": {"pgp": "bank.pub", "sign_with": "bank.subkeys"}},
        {"encrypt": {"pgp": "locked.sec"}},
        {"decrypt": {**LOCKED, "signed_by": "bank.pub"}},
        {"decrypt": {"pgp": ["acme.subkeys", "acme.sec", "lapsed.sec"]}},
    ],
)
def test_check_passes_good_keys(partner, homes, step):
    assert not list(make_step(step, partner.folder).check())


def test_check_warns_of_a_subkey_that_expires_soon(partner):
    (finding,) = make_step({"encrypt": {"pgp": "ending.pub"}}, partner.folder).check()
    assert not finding.is_error
    assert "ending.pub expires on" in finding.message


def test_a_missing_gpg_needs_an_operator(partner, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (finding,) = make_step({"encrypt": {"pgp": "acme.pub"}}, partner.folder).check()
    assert "gpg is not installed" in finding.message
    with pytest.raises(NeedsOperator, match="gpg is not installed"):
        decrypt(partner, TEXT)


def test_an_agent_that_cannot_start_says_why(partner, homes, monkeypatch):
    monkeypatch.setattr(gnupg, "_AGENT", ("gpg-agent", "--no-such-option"))
    with pytest.raises(NeedsOperator, match=r"did not start: .*no-such-option"):
        decrypt(partner, TEXT)


def test_a_rotated_key_is_used_at_once(partner, homes, tmp_path):
    (tmp_path / "key").touch()
    step = make_step({"encrypt": {"pgp": "key"}}, tmp_path)
    with FolderContext() as context:
        (item,) = step.apply(make_item("a", TEXT), context)
        for name in ("acme", "bank"):
            shutil.copy(partner.folder / f"{name}.pub", step.pgp[0])
            assert decrypt(partner, read(item), pgp=f"{name}.sec") == TEXT


def test_transfers_that_overlap_share_one_home(partner, homes):
    file = make_item("a", partner.gpg("-e", "-r", "locked", content=TEXT))
    with FolderContext() as first:
        with FolderContext() as second, ThreadPoolExecutor(4) as pool:
            items = [apply(partner, {"decrypt": LOCKED}, file, each) for each in (first, second)]
            assert set(pool.map(read, items * 4)) == {TEXT}
        assert read(items[0]) == TEXT
        assert len(homes) == 1


def test_a_dead_agent_is_not_the_files_fault_and_is_replaced(partner, homes):
    file = make_item("a", partner.gpg("-e", "-r", "locked", content=TEXT))
    with FolderContext() as context:
        item = apply(partner, {"decrypt": LOCKED}, file, context)
        read(item)
        os.kill(*running("gpg-agent", homes[0]), signal.SIGKILL)
        with pytest.raises(NeedsOperator):
            read(item)
        assert read(item) == TEXT


def test_a_stalled_gpg_is_ended(partner, homes, monkeypatch):
    with FolderContext() as context:
        item = apply(partner, {"encrypt": {"pgp": "acme.pub"}}, Upstream().item, context)
        read(item)
        monkeypatch.setattr(gnupg, "_TIMEOUT", 1.0)
        stream = item.open()
        next(stream)
        os.kill(*running("gpg", homes[0]), signal.SIGSTOP)
        with pytest.raises(NeedsOperator, match="without progress"):
            list(stream)


def test_closing_early_ends_gpg_and_the_passphrase_never_shows(partner, homes):
    upstream = Upstream(partner.gpg("-e", "-z0", "-r", "locked", content=LARGE))
    with FolderContext() as context:
        stream = apply(partner, {"decrypt": LOCKED}, upstream.item, context).open()
        next(stream)
        assert running("gpg", homes[0])
        assert not set(processes_with(PASSPHRASE)) & set(processes_with(str(homes[0])))
        stream.close()
        assert upstream.closed
        assert not running("gpg", homes[0])


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"encrypt": {"pgp": "acme.pub"}}, Unreachable("the line dropped")),
        ({"decrypt": {"pgp": "acme.sec"}}, SourceChanged("changed")),
    ],
)
def test_an_upstream_error_passes_through(partner, homes, step, error):
    with FolderContext() as context, pytest.raises(type(error)) as raised:
        read(apply(partner, step, Upstream(b"\x89PNG" + LARGE, error).item, context))
    assert raised.value is error


def test_no_key_or_agent_survives_kill_9(partner):
    script = f"""
import pathlib, sys
from filemover.steps.encryption.keyring import KeyFiles, Role, borrow
files = KeyFiles({{Role.READER: [pathlib.Path({str(partner.folder / "acme.sec")!r})]}}, None)
with borrow(files) as keyring:
    print(keyring.home.folder, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        home = Path(process.stdout.readline().strip())
        assert list(home.glob("private-keys-v1.d/*"))
        assert running("gpg-agent", home)
        process.kill()
        process.wait()
    wait_until(lambda: not home.exists() and not processes_with(str(home)))


def test_a_compressed_message_stops_at_max_size(partner, homes):
    recipient = partner.fingerprint("acme")
    packed = partner.gpg("-z9", "--encrypt", "--recipient", recipient, content=bytes(8 * 2**20))
    assert len(packed) < 2**20
    with pytest.raises(BadContent, match=r"a\.gpg unpacks to more than max_size"):
        decrypt(partner, packed, max_size="1MiB")
    assert len(decrypt(partner, packed, max_size="8MiB")) == 8 * 2**20
