"""Host keys, credentials and the options that name them."""

import logging
import socket
import threading
from contextlib import closing

import pytest
from paramiko import Channel, HostKeys
from pydantic import ValidationError

from filemover.errors import LoginRefused, NeedsOperator, Unreachable
from tests.servers.openssh import PASSWORD, OpenSsh, install_client, make_key, ssh_keygen
from tests.servers.site import wait_until

KINDS = ("ed25519", "ecdsa", "rsa")
STRANGER = "SHA256:" + "A" * 43
INTERACTIVE = ["UsePAM yes", "KbdInteractiveAuthentication yes"]
USUAL_OPTIONS = {}


@pytest.fixture(scope="module")
def server():
    with OpenSsh(host_keys=KINDS) as server:
        yield server


either_client = pytest.mark.parametrize("client", ["paramiko", "openssh"])


@pytest.fixture
def client():
    return "paramiko"


@pytest.fixture(autouse=True)
def chosen_client(client, monkeypatch):
    """Have `connection` use the test's client."""
    install_client()
    monkeypatch.setitem(USUAL_OPTIONS, "client", client)


def connection(server, **options):
    return server.site(server.home, **USUAL_OPTIONS | options).connection()


def log_in(server, **options):
    with closing(connection(server, **options).connect()) as store:
        assert store.stat("nothing") is None


def refusal(server, kind=LoginRefused, **options):
    with pytest.raises(kind) as caught:
        log_in(server, **options)
    return f"{caught.value.cause}; {caught.value.remedy}"


def attempts(server):
    """Return the number of logins that the server has judged, once all connections have ended."""
    wait_until(lambda: "[preauth]" in server.log.splitlines()[-1], "the last connection's end")
    return server.logins()


@pytest.mark.parametrize("kind", KINDS)
def test_any_of_the_servers_keys_can_be_pinned_in_any_spelling(server, kind):
    fingerprint, md5 = server.fingerprint(kind), server.fingerprint(kind, "md5")
    for spelling in (
        fingerprint,
        [STRANGER, fingerprint + "="],
        f"256 {fingerprint} partner@example ({kind.upper()})",
        f"ssh-{kind} 255 {fingerprint.removeprefix('SHA256:')}",
        md5.removeprefix("MD5:").upper(),
        server.key_line(kind),
        f"sftp.example.com {server.key_line(kind)}\r\n",
    ):
        log_in(server, host_key=spelling)


@either_client
def test_the_search_for_a_pinned_key_is_not_repeated(server):
    log_in(server, host_key=server.fingerprint("ecdsa", "md5"))
    log_in(server, host_key=server.fingerprint("rsa"))
    before = server.log.count("Connection from")
    log_in(server, host_key=server.fingerprint("rsa"))
    log_in(server, host_key=server.key_line("ecdsa"))
    assert server.log.count("Connection from") == before + 2


@either_client
def test_a_wrong_or_unknown_key_is_shown_and_gets_no_credential(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    other_key = make_key(tmp_path / "other").with_suffix(".pub").read_text()
    with OpenSsh(host_keys=KINDS[:2]) as server:
        told = refusal(server, host_key=STRANGER, password=PASSWORD)
        assert server.fingerprint("ed25519") in told and server.fingerprint("ecdsa") in told
        assert "impostor" in refusal(server, host_key=other_key)
        assert f"`host_key: {server.fingerprint()}`" in refusal(server, host_key=None)
        assert attempts(server) == 0


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        ("{name} {key}", None),
        ("{hashed} {key}", None),
        ("other,[127.0.0.?]:*\t{key}\r", None),
        (
            "# x\nrubbish\n|1|a|b {key}\n@cert-authority * {key}\n@revoked x {key}\n{name} {key}",
            None,
        ),
        ("127.0.0.1 {key}", "unknown"),
        ("#{name},* {key}", "unknown"),
        ("*,!{name} {key}", "unknown"),
        ("@cert-authority * {key}", "unknown"),
        ("{name} {key}\n@revoked * {key}", "revoked"),
        ("{name} ssh-rsa AAAAB3Nz", "impostor"),
    ],
)
@either_client
def test_known_hosts_is_read_as_ssh_reads_it(server, tmp_path, lines, told):
    name = f"[127.0.0.1]:{server.port}"
    text = lines.format(name=name, hashed=HostKeys.hash_host(name), key=server.key_line("rsa"))
    (tmp_path / "hosts").write_text(text + "\n")
    options = {"host_key": None, "known_hosts": str(tmp_path / "hosts")}
    if told:
        assert told in refusal(server, **options).replace(str(tmp_path), "")
    else:
        log_in(server, **options)


@either_client
def test_the_users_own_known_hosts_is_the_default(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{server.port} {server.key_line()}")
    log_in(server, host_key=None)


@pytest.mark.parametrize(
    "kind", ["ed25519 -a 1", "ecdsa -a 1", "rsa -b 2048 -a 1", "rsa -b 2048 -m PEM"]
)
def test_a_key_is_unlocked_by_its_passphrase(server, tmp_path, kind):
    key = make_key(tmp_path / "key", *kind.split(), passphrase="open sésame")
    key.write_bytes(key.read_bytes().replace(b"\n", b"\r\n"))
    server.authorize(key)
    log_in(server, key_file=str(key), passphrase="open sésame")
    with pytest.raises(ValidationError, match="add its `passphrase`"):
        connection(server, key_file=str(key))
    with pytest.raises(ValidationError, match="passphrase is wrong"):
        connection(server, key_file=str(key), passphrase="open barley")


@either_client
@pytest.mark.parametrize(
    ("kind", "passphrase"),
    [
        ("rsa -b 2048 -m PKCS8", ""),
        ("ecdsa -m PKCS8", "open sesame"),
        ("ed25519 -a 1 -Z aes256-gcm@openssh.com", "open sesame"),
    ],
)
def test_the_other_keys_that_ssh_takes_log_in(server, tmp_path, kind, passphrase):
    key = make_key(tmp_path / 'the "100%h" key', *kind.split(), passphrase=passphrase)
    server.authorize(key)
    log_in(server, key_file=str(key), passphrase=passphrase or None)
    if passphrase:
        for wrong, told in ((None, "is locked"), ("barley", "passphrase is wrong")):
            with pytest.raises((ValidationError, NeedsOperator), match=told):
                log_in(server, key_file=str(key), passphrase=wrong)


def test_a_key_that_only_ssh_can_unlock_names_that_client(server, tmp_path):
    cipher = ("-a", 1, "-Z", "chacha20-poly1305@openssh.com")
    key = make_key(tmp_path / "key", "ed25519", *cipher, passphrase="open sesame")
    server.authorize(key)
    options = {"key_file": str(key), "passphrase": "open sesame"}
    with pytest.raises(ValidationError, match="client: openssh"):
        connection(server, **options)
    log_in(server, client="openssh", **options)


@either_client
def test_a_certificate_is_used_and_an_untrusted_one_does_no_harm(server, tmp_path):
    authority, key = make_key(tmp_path / "authority"), make_key(tmp_path / "key")
    ssh_keygen("-q", "-s", authority, "-I", "test", "-n", "partner", f"{key}.pub")
    with OpenSsh(config=[f"TrustedUserCAKeys {authority}.pub"]) as trusting:
        log_in(trusting, key_file=str(key))
    server.authorize(key)
    log_in(server, key_file=str(key))
    (tmp_path / "key-cert.pub").write_text("damaged")
    log_in(server, key_file=str(key))


@either_client
def test_the_keys_of_a_list_are_tried_in_turn(server, tmp_path):
    old = str(make_key(tmp_path / "old", "ed25519", "-a", 1, passphrase="open sesame"))
    log_in(server, key_file=[old, str(server.key_file)], passphrase="open sesame")
    told = refusal(
        server, key_file=[old, str(make_key(tmp_path / "new"))], passphrase="open sesame"
    )
    assert "refused the key of partner" in told


@either_client
@pytest.mark.parametrize(
    ("option", "theirs", "ours"),
    [
        ("KexAlgorithms", "diffie-hellman-group14-sha1", "ecdh-sha2-nistp256"),
        ("HostKeyAlgorithms", "ssh-rsa", "rsa-sha2-256"),
        ("Ciphers", "3des-cbc", "aes128-ctr"),
        ("MACs", "hmac-md5", "hmac-sha2-256"),
    ],
)
def test_a_weak_algorithm_is_off_until_the_advice_is_followed(server, option, theirs, ours):
    old = OpenSsh(config=[f"{option} {theirs}", "Ciphers aes128-ctr"], host_keys=[])
    old.config.append(f"HostKey {server.folder}/host_rsa")
    old.fingerprint = lambda: server.fingerprint("rsa")
    with old:
        told = refusal(old, NeedsOperator)
        assert f"it offers {theirs}, and" in told and ours in told
        assert f"`ssh_options: {{{option}: +{theirs}}}`" in told
        assert ("`client: openssh`" in told) == (USUAL_OPTIONS["client"] == "paramiko")
        log_in(old, client="openssh", ssh_options={option: f"+{theirs}"})


@pytest.mark.parametrize(
    "setting", ["KexAlgorithms curve25519-sha256", "Ciphers chacha20-poly1305@openssh.com"]
)
def test_a_modern_algorithm_that_paramiko_lacks_needs_only_the_other_client(setting):
    with OpenSsh(config=[setting]) as server:
        told = refusal(server, NeedsOperator)
        assert f"it offers {setting.split()[1]}" in told and "`client: openssh`" in told
        log_in(server, client="openssh")


def test_a_rotated_password_is_read_anew(server, tmp_path):
    secret = tmp_path / "password"
    secret.write_text("last year's")
    rotating = connection(server, key_file=None, password=f"${{file:{secret}}}")
    with pytest.raises(LoginRefused):
        rotating.connect()
    secret.write_text(PASSWORD)
    rotating.connect().close()


@pytest.mark.parametrize(
    "config", [[], INTERACTIVE, [*INTERACTIVE, "PasswordAuthentication no"]], ids=str
)
@either_client
def test_each_credential_is_tried_once(tmp_path, config):
    stranger = str(make_key(tmp_path / "key"))
    with OpenSsh(config=config) as server:
        told = refusal(server, key_file=stranger, password="wrong horse")
        assert "refused the key and the password of partner" in told
        assert "horse" not in told
        assert attempts(server) == 2
        log_in(server, key_file=stranger, password=PASSWORD)
        log_in(server, key_file=None, password=PASSWORD)


@pytest.mark.parametrize("methods", ["publickey,password", "password,publickey"])
@either_client
def test_a_server_may_want_both_credentials(methods):
    with OpenSsh(config=[f"AuthenticationMethods {methods}"]) as server:
        log_in(server, password=PASSWORD)
        assert "log in by password" in refusal(server)
        assert "log in by publickey" in refusal(server, key_file=None, password=PASSWORD)


@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ("Subsystem other /bin/false", "does not offer SFTP"),
        ("Subsystem sftp echo Welcome to our server", "login scripts"),
    ],
)
@either_client
def test_an_unfit_server_is_explained(setting, told):
    with OpenSsh(config=[setting]) as server:
        assert told in refusal(server, NeedsOperator)


@either_client
def test_a_server_that_never_greets_ends_the_attempt(server):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        told = refusal(server, Unreachable, port=str(mute.getsockname()[1]), timeout="200ms")
    assert "handshake within 0.2s" in told


def test_a_server_that_freezes_at_the_subsystem_request_ends_the_attempt(monkeypatch):
    invoke = Channel.invoke_subsystem
    with OpenSsh() as server:
        monkeypatch.setattr(
            Channel, "invoke_subsystem", lambda *request: server.pause() and invoke(*request)
        )
        assert "start of SFTP within 2s" in refusal(server, Unreachable, timeout="2s")


@either_client
def test_another_protocol_is_an_error_without_a_traceback(server, monkeypatch):
    logged = []
    monkeypatch.setattr(logging.lastResort, "handle", logged.append)
    monkeypatch.setattr(logging.root, "handlers", [logging.lastResort])

    def greet():
        with listener.accept()[0] as client:
            client.sendall(b"220 FTP server ready\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet).start()
        told = refusal(server, Unreachable, port=str(listener.getsockname()[1]))
    assert "check that it is an SFTP server" in told
    assert logged == []


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"key_file": None}, "nothing to log in with"),
        ({"key_file": __file__}, "not a private"),
        ({"passphrase": "needless"}, "has no passphrase"),
        ({"key_file": None, "password": "x", "passphrase": "x"}, "unlocks a `key_file`"),
        ({"known_hosts": __file__}, "remove one"),
        ({"host_key": "SHA256:2Qm0kq5sB1dYx7mJ"}, "not a host key"),
        ({"host": "sftp://127.0.0.1"}, "only the server's name"),
        ({"host": "127.0.0.1:22"}, "only the server's name"),
        ({"ssh_options": {"Ciphers": "+aes128-cbc"}}, "add `client: openssh`"),
        ({"encoding": "utf-16"}, "paths cannot be in"),
    ],
)
def test_options_that_cannot_work_are_rejected(server, options, told):
    with pytest.raises(ValidationError, match=told):
        connection(server, **options)
