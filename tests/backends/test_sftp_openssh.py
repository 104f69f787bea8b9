"""What is particular to `client: openssh`: its secrets, its options and its processes."""

import hashlib
import os
import random
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import ValidationError

from filemover.backends.base import Upload
from filemover.backends.sftp.openssh import options
from filemover.errors import LoginRefused
from tests.servers import debian
from tests.servers.openssh import (
    PASSWORD,
    OpenSsh,
    install_client,
    make_key,
    running_clients,
    ssh_keygen,
)
from tests.servers.site import wait_until

PASSPHRASE = "open sesame"


@pytest.fixture(scope="module")
def server():
    install_client()
    with OpenSsh() as server:
        yield server


@pytest.fixture(autouse=True)
def no_ssh_is_left():
    yield
    assert running_clients() == []


def connection(server, **changes):
    return server.site(server.home, client="openssh", **changes).connection()


def log_in(server, **changes):
    connection(server, **changes).connect().close()


def refusal(server, kind=LoginRefused, **changes):
    with pytest.raises(kind) as caught:
        log_in(server, **changes)
    return f"{caught.value.cause}; {caught.value.remedy}"


def test_no_secret_is_shown_or_stored_and_ssh_ends_with_a_killed_service(project, tmp_path_factory):
    install_client()
    scratch = tmp_path_factory.mktemp("scratch")
    key = make_key(tmp_path_factory.mktemp("key") / "key", "ed25519", passphrase=PASSPHRASE)
    secrets = key.with_name("secrets.ini")
    secrets.write_text(f"[a]\npassword = {PASSWORD}\npassphrase = {PASSPHRASE}\n")
    with OpenSsh(config=["AuthenticationMethods publickey,password"]) as server:
        server.authorize(key)
        login = {name: f"${{secret:a.{name}}}" for name in ("password", "passphrase")}
        site = server.site(server.home, client="openssh", key_file=str(key), **login)
        site.options["md5sum"] = True  # Only then does a session have a temporary folder.
        project.rule({"far": site}, {"secrets_file": str(secrets)}, to="far:")
        project.put("in/a", b"x")
        service = project.start(env=os.environ | {"TMPDIR": str(scratch)})
        service.wait_for("delivered")
        clients = running_clients(service.process.pid)
        seen = [(each / name).read_bytes() for each in clients for name in ("cmdline", "environ")]
        assert any(scratch.iterdir())
        service.kill()
        assert clients
        wait_until(lambda: not any(map(is_running, clients)), "the end of ssh")
    everything = b"".join([*seen, *project.files().values()])
    assert PASSWORD.encode() not in everything and PASSPHRASE.encode() not in everything
    wait_until(lambda: not any(scratch.iterdir()), "the removal of the session's folder")


def is_running(process):
    try:
        return bool((process / "cmdline").read_bytes())
    except OSError:
        return False


def arguments_of_ssh():
    (process,) = running_clients()
    return (process / "cmdline").read_text().split("\0")[:-1]


def test_no_configuration_file_is_read(server):
    with closing(connection(server).connect()):
        arguments = arguments_of_ssh()
    trial = subprocess.run([arguments[0], "-vG", *arguments[1:]], capture_output=True, text=True)
    assert "stricthostkeychecking true" in trial.stdout
    assert "Reading configuration" not in trial.stderr


def test_md5sum_runs_in_the_same_session(server, tmp_path):
    content = random.Random(4).randbytes(12 * 2**20)
    before = server.logins()
    with closing(connection(server, md5sum="true").connect()) as store:
        arguments = arguments_of_ssh()
        upload = Upload(str(tmp_path / "a"), "token", wants_md5=True)
        store.stage(upload, iter([content]))
    assert upload.proof == ("server-md5", hashlib.md5(content).hexdigest())
    assert server.logins() == before + 1
    assert not Path(arguments[arguments.index("-S") + 1]).parent.exists()


def test_an_agent_is_used_only_without_other_credentials(server, tmp_path, monkeypatch):
    program, _ = debian.program("ssh-agent", "openssh-client")
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("SSH_AUTH_SOCK", f"{folder}/agent")
        command = [program, "-D", "-a", f"{folder}/agent"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                assert "refused the key" in refusal(server, key_file=None)
                subprocess.run(["ssh-add", "-q", server.key_file], check=True)
                log_in(server, key_file=None)
                refusal(server, key_file=str(make_key(tmp_path / "key")))
                refusal(server, key_file=None, password="wrong horse")
            finally:
                agent.terminate()


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_host_certificate_counts_only_from_a_listed_authority(tmp_path, kind):
    authority, hosts = make_key(tmp_path / "authority"), tmp_path / "known_hosts"
    signer = Path(f"{authority}.pub").read_text()
    by_file = {"host_key": None, "known_hosts": str(hosts)}
    with OpenSsh(host_keys=[kind]) as server:
        key = server.folder / f"host_{kind}"
        ssh_keygen("-q", "-s", authority, "-h", "-I", "test", "-n", "127.0.0.1", f"{key}.pub")
        server.stop()
        server.config = [f"HostCertificate {key}-cert.pub"]
        server.start()
        log_in(server)
        hosts.write_text(f"@cert-authority * {signer}")
        log_in(server, **by_file)
        assert server.fingerprint() in refusal(server, host="localhost", **by_file)
        for revoked, told in ((signer, "unknown"), (server.key_line(), "is revoked")):
            hosts.write_text(f"@cert-authority * {signer}@revoked * {revoked}")
            assert told in refusal(server, **by_file)


def test_a_key_that_ssh_will_not_use_is_explained(server, tmp_path):
    key = tmp_path / "key"
    key.write_bytes(server.key_file.read_bytes())
    key.chmod(0o644)
    assert "chmod 600" in refusal(server, key_file=str(key))
    key.chmod(0o600)
    key.write_text("PuTTY-User-Key-File-3: ssh-ed25519\n")
    assert "export a PuTTY key" in refusal(server, key_file=str(key))


@pytest.mark.parametrize(
    ("ssh_options", "told"),
    [
        ({"stricthostkeychecking": "no"}, "host keys are always checked"),
        ({"UserKnownHostsFile": "hosts"}, "set `host_key` or `known_hosts`"),
        ({"ProxyJump": "gate"}, "use `via`"),
        ({"ControlPersist": "yes"}, "remove it"),
        ({"Include": "other"}, "ssh refuses"),
        ({"Cyphers": "aes128-ctr"}, "Bad configuration option: cyphers"),
        ({"Ciphers": "+rot13"}, "rot13"),
        ({"-o Ciphers": "aes128-ctr"}, "not a name with a value"),
        ({"Ciphers": "aes128-ctr\nUser root"}, "not a name with a value"),
    ],
)
def test_options_that_weaken_or_cannot_work_are_refused(server, ssh_options, told):
    with pytest.raises(ValidationError, match=told):
        connection(server, ssh_options=ssh_options)


def test_a_missing_ssh_is_named(server, monkeypatch):
    site = server.site(server.home, client="openssh")
    options._ask_ssh.cache_clear()
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(ValidationError, match="install OpenSSH's client"):
        site.connection()
