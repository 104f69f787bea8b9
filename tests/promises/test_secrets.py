"""Plant a secret in every place that takes one, provoke errors, and look for it everywhere.

Every secret holds MARK, and after it the name of its place, so that a leak names its origin.
"""

import json
import os
import re
import socket
import subprocess
from base64 import b64encode
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import FILEMOVER
from tests.promises.disk import read_calls, strace
from tests.promises.forked import Forked
from tests.servers import postgres
from tests.servers.ftp import Pyftpdlib
from tests.servers.mail import MailServer
from tests.servers.openssh import make_key
from tests.servers.web import Answer, ScriptedWeb
from tests.servers.webhook import Webhook
from tests.steps.archivers import packed_by
from tests.steps.partner import open_partner

MARK = "Zq7planted"
FORMS = ("literal", "env", "file", "secret")
# The slow tests take the other two forms only when asked to be thorough.
SLOW_FORMS = FORMS if "FILEMOVER_TEST_THOROUGH" in os.environ else FORMS[:2]
READERS = (
    ["check", "--connect"],
    ["check", "--json"],
    ["once", "--dry-run"],
    ["status"],
    ["status", "--json"],
    ["history"],
    ["history", "--json"],
)


class Planter:
    """Writes secrets in one form, and keeps all that filemover shows."""

    def __init__(self, project, form):
        self.project, self.form = project, form
        self.variables, self.shown, self.needles = {}, {}, [MARK]
        project.put(".secrets.ini", b"[planted]\n")

    def __call__(self, place, template="{}"):
        """Plant a secret for this place, and return the text for the rules file."""
        value, name = template.format(f"{MARK}-{place}"), re.sub(r"\W", "_", place)
        if self.form == "env":
            self.variables[name] = value
        elif self.form == "file":
            self.project.put(f"vault/{name}", value.encode() + b"\n")
        elif self.form == "secret":
            with open(self.project.folder / ".secrets.ini", "a") as file:
                file.write(f"{name} = {value}\n".replace("\n", "\n ", value.count("\n")))
        return {
            "literal": value,
            "env": f"${{env:{name}}}",
            "file": f"${{file:vault/{name}}}",
            "secret": f"${{secret:planted.{name}}}",
        }[self.form]

    def key(self, path):
        """Add the middle of this key file to the texts that must not leak."""
        lines = Path(path).read_text().replace("\\n", "\n").splitlines()
        self.needles.append(max(lines[len(lines) // 2 :], key=len)[:40])
        return str(path)

    def run(self, *arguments):
        command = Forked(self.project.folder, *arguments, variables=self.variables)
        assert command.finish() in (0, 1, 2)
        self.shown[" ".join(arguments)] = command.log
        return command.log

    def run_traced(self, *arguments):
        """Run a command, and also keep the arguments of every program that it starts."""
        trace = self.project.folder / "trace"
        result = subprocess.run(
            [*strace(trace, "execve"), FILEMOVER, *arguments],
            cwd=self.project.folder,
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in result.stderr, result.stderr
        programs = (b" ".join(call.strings).decode() for call in read_calls(trace))
        self.shown |= {
            "the process list": "\n".join(programs),
            "once": result.stdout + result.stderr,
        }
        return result.stderr

    def leaks(self):
        folder = self.project.folder
        for path in (*folder.glob(".filemover/**/*"), *folder.glob("written/*")):
            if path.is_file():
                self.shown[path.name] = path.read_text(errors="replace")
        pattern = re.compile(f".{{0,100}}({'|'.join(map(re.escape, self.needles))}).{{0,30}}", re.I)
        found = {where: pattern.search(text) for where, text in self.shown.items()}
        return "\n".join(f"{where}: {it.group()}" for where, it in found.items() if it)


@pytest.fixture(params=FORMS)
def plant(project, request):
    return Planter(project, request.param)


slow = pytest.mark.parametrize("plant", SLOW_FORMS, indirect=True)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def dead_port(stack):
    """Return a port that this test has bound, and on which nothing listens."""
    unused = stack.enter_context(socket.socket())
    unused.bind(("127.0.0.1", 0))
    return unused.getsockname()[1]


@pytest.fixture(scope="module")
def partner(tmp_path_factory):
    with open_partner(tmp_path_factory.mktemp("keys")) as partner:
        yield partner


def fail_all_rules(plant, stack, rules, connections={}):
    """Run rules that must all fail and send a mail and a webhook, and return the job log."""
    project = plant.project
    mail = stack.enter_context(MailServer(project.folder / "mail", password=f"{MARK}-mail"))
    webhook = stack.enter_context(Webhook())
    (project.folder / "written").mkdir()
    project.write_rules(
        {
            "settings": {
                "email": mail.settings | {"password": plant("mail")},
                "log_file": "written/log",
                "log_format": "json" if plant.form in FORMS[::2] else "text",
            },
            "connections": connections,
            "defaults": {
                "settle": "0s",
                "retries": 0,
                "report": "written/{rule}.csv",
                "notify": {"failure": ["ops@example.com", plant("webhook", webhook.url + "/{}")]},
            },
            "rules": {name: {"to": f"out/{name}"} | keys for name, keys in rules.items()},
        }
    )
    log = plant.run_traced("once", "--json")
    assert plant.shown["once"].startswith("{"), log
    summary, _ = json.JSONDecoder().raw_decode(plant.shown["once"])
    assert [name for name in rules if summary[name]["ok"]] == [], log
    for arguments in READERS:
        plant.run(*arguments)
    assert mail.messages and webhook.posts, log
    plant.shown["mail"] = "".join(f"{it['Subject']}\n{it.get_content()}" for it in mail.messages)
    plant.shown["webhook"] = "".join(f"{it['title']}\n{it['message']}" for it in webhook.posts)
    return log


@slow
def test_connections_that_fail(project, plant, stack, site_of, dead_port):
    folder = project.folder
    ftp = stack.enter_context(Pyftpdlib(folder / "ftp"))
    ftp.script["PASS"] = lambda session, word, _: session.respond(f"530 {word} is wrong")

    def echo(request):
        moved = {"Location": f"http://127.0.0.1:{dead_port}/x?{request.target.partition('?')[2]}"}
        status = int(request.target[1:4])
        return Answer(f"{request.target} {request.headers}".encode(), moved, status)

    web = stack.enter_context(ScriptedWeb(folder / "web", echo))
    sftp, s3, drive, sheet = (site_of(kind).options for kind in ("sftp", "s3", "drive", "sheet"))
    keyless = {key: value for key, value in sftp.items() if key != "key_file"}
    user = {"type": "authorized_user", "client_id": "client"}
    user |= {"client_secret": f"{MARK}-client", "refresh_token": f"{MARK}-refresh"}
    project.put("user.json", json.dumps(user).encode())
    project.put("cut.json", json.dumps(user).encode()[:-5])
    robot = site_of("shared-drive").options
    plant.key(robot["credentials_file"])
    plant.needles.append(b64encode(f"me:{MARK}".encode()).decode()[:16])
    stranger = plant.key(make_key(folder / "stranger", passphrase=f"{MARK}-passphrase"))
    smb, azure = site_of("samba").options, site_of("azurite").options
    signed = {key: value for key, value in azure.items() if key != "key"}
    connections = {
        "smb": smb | {"password": plant("smb")},
        "azure-key": azure | {"key": plant("azure", f"{MARK}AzureKey00")},
        "azure-sas": signed | {"sas": plant("sas", "?sv=2025-05-05&sig={}%3D")},
        "azure-down": signed
        | {"sas": plant("sas-down", "sig={}"), "endpoint_url": f"http://127.0.0.1:{dead_port}"},
        "sftp": keyless | {"password": plant("sftp")},
        "sftp-key": sftp | {"key_file": stranger, "passphrase": plant("passphrase")},
        "sftp-down": keyless | {"password": plant("sftp-down"), "port": dead_port},
        "ftp": ftp.options | {"password": plant("ftp")},
        "ftp-accent": ftp.options | {"password": plant("accent", "{}€"), "encoding": "latin-1"},
        "ftp-lines": ftp.options | {"password": plant("ftp-lines", "{0}\n{0}")},
        "s3-secret": s3 | {"secret_key": plant("s3-secret")},
        "s3-access": s3 | {"access_key": plant("s3-access")},
        "s3-lines": s3 | {"access_key": plant("s3-lines", "{0}'\n{0}\\")},
        "drive": drive | {"credentials_file": "user.json"},
        "drive-robot": robot | {"impersonate": "nobody@example.com"},
        "sheet": sheet | {"credentials_file": "cut.json"},
    }
    rules = {name: {"from": f"{name}:in"} for name in connections} | {"sheet": {"from": "sheet:"}}
    for status in (302, 401, 404, 500):
        name = f"http-{status}"
        connections[name] = {
            "type": "http",
            "url": plant(f"query-{status}", web.url + "/?token={}"),
            "headers": {"X-Key": plant(f"header-{status}")},
            "user": "me",
            "password": plant(name),
        }
        rules[name] = {"from": f"{name}:{status}"}
    connections["http-lines"] = web.options | {"headers": {"X-Key": plant("lines", "{0}é\n{0}")}}
    rules["http-lines"] = {"from": "http-lines:200"}
    assert "is wrong" in fail_all_rules(plant, stack, rules, connections)
    assert not plant.leaks()


@pytest.mark.parametrize("plant", SLOW_FORMS[1:], indirect=True)
def test_a_token_in_the_path_of_a_url(project, plant, stack, dead_port):
    dead = f"http://127.0.0.1:{dead_port}"

    def echo(request):
        headers = {"Location": dead + request.target, "Content-Type": "text/plain"}
        return Answer(f"no route for {request.target}".encode(), headers, int(request.target[1:4]))

    web = stack.enter_context(ScriptedWeb(project.folder / "web", echo))
    urls = {
        "whole": plant("a", dead + "/{}"),
        "part": f"{dead}/hook/{plant('b')}",
        "quoted": plant("quoted", web.url + "/404/{}"),
        "moved": plant("moved", web.url + "/308/{}"),
    }
    connections = {name: {"type": "http", "url": it, "method": "POST"} for name, it in urls.items()}
    rules = {name: {"from": f"in/{name}", "to": f"{name}:"} for name in urls}
    for name in urls:
        project.put(f"in/{name}/a", b"a")
    connections["source"] = {"type": "http", "url": plant("source", web.url + "/308/{}")}
    rules["source"] = {"from": "source:a"}
    assert "no route for /404/" in fail_all_rules(plant, stack, rules, connections)
    assert not plant.leaks()


@slow
def test_steps_and_commands_that_fail(project, plant, stack, partner):
    def printing(place, template="{}"):
        script = 'echo "$TOKEN"; echo "$TOKEN" >&2; exit 3'
        return {"run": ["sh", "-c", script], "env": {"TOKEN": plant(place, template)}}

    for name in ("ours.key", "theirs.key"):
        project.run("keygen", name)
    locked = str(partner.folder / "locked.sec")
    bank = str(partner.folder / "bank.pub")
    sealed = partner.gpg("--encrypt", "--recipient", "locked", content=b"a")
    zipped = packed_by("zip -P right", {"a": b"a"}, project.folder / "zip")
    signing = {"pgp": bank, "sign_with": locked, "passphrase": plant("sign")}
    cases = {
        "unzip": (zipped, {"steps": [{"unzip": {"password": plant("zip")}}]}),
        "ascii": (
            zipped,
            {"steps": [{"unzip": {"password": plant("z", "{}é"), "encoding": "ascii"}}]},
        ),
        "decrypt": (sealed, {"steps": [{"decrypt": {"pgp": locked, "passphrase": plant("pgp")}}]}),
        "zip": (b"a", {"steps": [{"zip": {"password": plant("aes")}}, "unzip"]}),
        "sign": (b"a", {"steps": [{"encrypt": signing}]}),
        "key": (
            b"a",
            {"steps": [{"decrypt": {"key_file": plant.key(project.folder / "ours.key")}}]},
        ),
        "not-pgp": (
            b"a",
            {"steps": [{"encrypt": {"pgp": plant.key(project.folder / "theirs.key")}}]},
        ),
        "before": (b"a", {"before": printing("before")}),
        "after": (b"a", {"after": printing("after", '{0}\n{0}-é"\\')}),
        "pipe": (b"a", {"steps": [{"pipe": printing("pipe")}]}),
    }
    for name, (content, _) in cases.items():
        project.put(f"in/{name}/a.zip", content)
    rules = {name: {"from": f"in/{name}"} | keys for name, (_, keys) in cases.items()}
    assert "exited with status 3: ***" in fail_all_rules(plant, stack, rules)
    assert "gpg" in plant.shown["the process list"]
    assert not plant.leaks()


@pytest.mark.parametrize(
    ("template", "script"),
    [
        ("{} ", 'echo "$TOKEN"'),
        ("{}-and-so-on", 'printf "%4080s%s\\n" . "$TOKEN"'),
        ("{}-and-so-on", 'printf "%285s%s\\n" . "$TOKEN"'),
    ],
    ids=["a space at its end", "where a long line is cut", "where the last words are cut"],
)
def test_a_secret_that_a_command_prints(project, template, script):
    plant = Planter(project, "literal")
    project.put("in/a", b"a")
    project.rule(
        before={"run": ["sh", "-c", script + "; exit 3"], "env": {"TOKEN": plant("x", template)}}
    )
    assert "status 3" in plant.run("once")
    assert not plant.leaks()


@slow
def test_notices_that_fail(project, plant, stack, dead_port):
    mail = stack.enter_context(MailServer(project.folder / "mail"))
    webhook = stack.enter_context(Webhook())
    webhook.status = 500
    recipients = [
        "ops@example.com",
        plant("refused", webhook.url + "/{0}?+X-Key={0}"),
        plant("down", f"json://me:{{0}}@127.0.0.1:{dead_port}/{{0}}"),
    ]
    email = mail.settings | {"password": plant("mail")}
    project.rule(settings={"email": email}, notify={"success": recipients})
    project.put("in/a", b"a")
    assert "refused the login" in plant.run("once")
    plant.run("check", "--connect")
    plant.run("status")
    assert not plant.leaks()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://filemover:{0}@{live}/postgres",
        "postgresql://filemover@{live}/postgres?password={0}",
        "postgresql://filemover:{0}%zz@{live}/postgres",
        "postgresql://filemover:a@{0}@{live}/postgres",
        "postgresql://filemover:a/{0}@{live}/postgres",
        "postgresql://filemover@{live}/postgres?pasword={0}",
        "mysql://filemover:{0}@{live}/postgres",
    ],
)
def test_a_database_that_cannot_be_used(project, plant, url):
    live = re.search(r"@([^/]+)/", postgres.new_schema().url).group(1)
    project.rule(settings={"database": plant("database", url.replace("{live}", live))})
    assert "settings.database" in plant.run("once")
    plant.run("status", "--json")
    assert not plant.leaks()


def connection(text):
    return f"connections:\n  far: {{{text}}}\nrules: {{job: {{from: 'far:in', to: out}}}}"


def password(line):
    return f"connections:\n  far:\n    type: ftp\n    host: 127.0.0.1\n    user: me\n    {line}\n"


MISTAKES = {
    **{f"password: {it}": password(f"password: {it}") for it in ("*@", '"@', "'@", "[@]", "{@}")},
    **{f"password: {it}": password(f"password: {it}") for it in ("a: @", "!@", "&@", "%@", "|@")},
    **{it: password(it) for it in ("pasword: @", "password:@", "password @", "password=@")},
    "no reference": password('password: "a${@:b}"'),
    "escape": password('password: "\\q@"'),
    "twice": password("password: @\n    password: @"),
    "comma": connection("type: ftp, host: 127.0.0.1, password: a,@"),
    "login in the host": connection("type: ftp, host: 'me:@ at 127.0.0.1'"),
    "login in a web address": connection("type: http, url: 'http://me:@ at 127.0.0.1'"),
    "header as a line": connection("type: http, url: 'http://127.0.0.1', headers: ['X-Key: @']"),
    "bad endpoint": connection("type: s3, bucket: abc, endpoint_url: 'me:@ at 127.0.0.1'"),
    "no Azure key": connection("type: azure, account: acme, container: abc, key: '@!'"),
    "no SAS": connection("type: azure, account: acme, container: abc, sas: '@'"),
    "SAS in the endpoint": connection("type: azure, endpoint_url: 'http://127.0.0.1?sig=@'"),
    "share as a URL": "rules: {job: {from: in, to: 'smb://me:@ at 127.0.0.1/in'}}",
    "URL as a location": "rules: {job: {from: in, to: 'sftp://me:@ at 127.0.0.1/in'}}",
    "env as a list": "rules: {job: {from: in, after: {run: 'true', env: [TOKEN=@]}}}",
    "env as a shell has it": "rules: {job: {from: in, after: {run: 'true', env: {TOKEN=@: }}}}",
    "zip password alone": "rules: {job: {from: in, to: out, steps: [{unzip: '@'}]}}",
    "recipient": "rules: {job: {from: in, to: out, notify: {failure: 'tgram:/@'}}}",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_rules_file_is_not_quoted(project, mistake):
    plant = Planter(project, "literal")
    project.write_rules(MISTAKES[mistake].replace("@", MARK).replace(" at ", "@"))
    assert project.rules_file.name in plant.run("check")
    assert "no errors" not in plant.shown["check"]
    assert not plant.leaks()


@pytest.mark.parametrize(
    "text", ["@\n", "[a]\n@\n", "[a]\nb=@\nb=@\n", "[a]\n@==\n", "[a]\nb @=\n"]
)
def test_a_mistake_in_the_secrets_file_is_not_quoted(project, text):
    plant = Planter(project, "secret")
    project.put(".secrets.ini", text.replace("@", MARK).encode())
    project.write_rules(connection("type: ftp, host: 127.0.0.1, password: '${secret:a.b}'"))
    assert ".secrets.ini" in plant.run("check")
    assert not plant.leaks()


@pytest.mark.parametrize("place", ["sftp", "drive", "pgp"])
def test_a_key_given_in_place_of_its_files_name(project, plant, place):
    key = plant("key", "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----")
    connections = {
        "sftp": {"type": "sftp", "host": "127.0.0.1", "user": "me", "key_file": key},
        "drive": {"type": "drive", "folder_id": "x" * 20, "credentials_file": key},
    }
    if place == "pgp":
        project.rule(steps=[{"decrypt": {"pgp": key}}])
    else:
        rules = {"job": {"from": "far:in", "to": "out"}}
        project.write_rules({"connections": {"far": connections[place]}, "rules": rules})
    assert "no errors" not in plant.run("check")
    assert not plant.leaks()
