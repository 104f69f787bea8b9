"""`user`, `token` and `console` on the command line, and what they do to a running console."""

import json
import os
import pty
import re
import select
import subprocess

from tests.harness import FILEMOVER
from tests.web.console import PASSWORD, ConsoleProject, log_in


def read_until(terminal, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([terminal], [], [], 30)[0], seen
        seen += os.read(terminal, 1000)
    return seen.decode()


def is_logged_in(client):
    return client.get("/").status_code == 200


def test_the_life_of_a_user_a_token_and_a_link(tmp_path):
    with ConsoleProject(tmp_path) as project:
        project.rule(settings={"console": project.listen, "log_file": "job.log"}, group="finance")
        # The password comes as Notepad saves it, and the browser composes its accent.
        add = "user add Clerk --role viewer --group finance --password-stdin --reason new"
        project.run(*add.split(), input="\ufeffcafe\u0301 au lait \r\n")
        service = project.start()
        clerk = project.logged_in("clerk", "café au lait ")
        (listed,) = json.loads(project.run("user", "list", "--json").stdout)
        assert (listed["name"], listed["role"], listed["groups"]) == (
            "clerk",
            "viewer",
            ["finance"],
        )

        token = project.run(
            *["token", "add", "cron", "--role", "viewer", "--expires", "1d"]
        ).stdout.split()[-1]
        api = project.client(headers={"Authorization": f"bearer {token}"})
        assert api.get("/api/v1/status").status_code == 200
        link, unused = project.run("console").stdout.split()[-1], project.link()
        first, second = project.client(), project.client()
        assert [each.get(link).status_code for each in (first, second)] == [303, 401]
        assert (is_logged_in(first), is_logged_in(second)) == (True, False)

        # Whoever may read the journal and the log learns nothing that logs in.
        ((cookie_name, cookie),) = clerk.cookies.items()
        stored = [
            row
            for it in ("users", "tokens", "sessions")
            for row in project.journal(f"SELECT secret_hash FROM {it}")
        ]
        assert stored[0][0].startswith("$argon2id$")
        readable = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        secrets = ["au lait", token, cookie, *first.cookies.values(), link[-64:], unused[-64:]]
        assert [each for each in secrets if each.encode() in readable] == []
        for (value,) in stored[1:]:
            reader = project.client(cookies={cookie_name: value})
            reader.get("/login/link", params={"code": value})
            answer = reader.get("/api/v1/status", headers={"Authorization": f"Bearer {value}"})
            assert (is_logged_in(reader), answer.status_code) == (False, 401)
        assert not is_logged_in(project.client(cookies={cookie_name: unused[-64:]}))
        assert project.client().get("/login/link", params={"code": cookie}).status_code == 401

        project.journal("UPDATE sessions SET expires_at = expires_at - 301")
        assert (project.client().get(unused).status_code, is_logged_in(clerk)) == (401, True)
        project.run("user", "password", "clerk", "--password-stdin", input=PASSWORD)
        assert not is_logged_in(clerk)
        assert log_in(clerk, "clerk", "café au lait ").status_code == 401
        clerk = project.logged_in("clerk")
        project.run("user", "remove", "clerk")
        project.add_user("clerk", "operator")
        assert (is_logged_in(clerk), is_logged_in(first)) == (False, True)
        project.journal("UPDATE sessions SET expires_at = expires_at - 12 * 3600")
        assert not is_logged_in(first)

        audit = api.get("/api/v1/audit?limit=0").json()
        assert (audit[-1]["detail"], audit[-1]["reason"]) == ("viewer of finance", "new")
        assert {each["action"] for each in audit} == {
            *("user_add", "user_password", "user_remove", "token_add"),
            *("login", "login_failed", "login_link"),
        }
        for change, status in (("- 86400", 401), ("+ 86400", 200)):
            project.journal(f"UPDATE tokens SET expires_at = expires_at {change}")
            assert api.get("/api/v1/status").status_code == status
        assert re.search(r"cron +viewer +all", project.run("token", "list").stdout)
        project.run("token", "remove", "cron")
        assert api.get("/api/v1/status").status_code == 401
        service.stop()


def test_the_sessions_of_links_can_be_ended(tmp_path):
    with ConsoleProject(tmp_path) as project:
        project.rule(settings={"console": project.listen})
        project.add_user("clerk", "viewer")
        project.add_user("admin", "viewer", password=None)
        service, clerk, linked = project.start(), project.logged_in("clerk"), project.client()
        linked.get(project.link())
        project.run("user", "remove", "admin")
        assert not is_logged_in(linked)

        linked.get(project.link())
        unused = project.link()
        assert is_logged_in(linked)
        assert "Ended 2 " in project.run("console", "--revoke", "--reason", "leaked").stdout
        assert (is_logged_in(linked), is_logged_in(clerk)) == (False, True)
        assert linked.get(unused).status_code == 401
        assert "leaked" in clerk.get("/audit?action=logout").text
        service.stop()


def test_on_a_terminal_the_password_is_hidden_and_the_service_prints_a_link(tmp_path):
    ours, theirs = pty.openpty()
    with ConsoleProject(tmp_path) as project, open(ours, "rb"), open(theirs, "rb"):
        project.rule(settings={"console": project.listen})
        command = [FILEMOVER, "user", "add", "clerk", "--role", "operator"]
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **terminal):
            shown = ""
            for prompt in (b"Password: ", b"again: "):
                shown += read_until(ours, prompt)
                os.write(ours, f"{PASSWORD}\n".encode())
            assert PASSWORD not in shown + read_until(ours, b"all rules")
        service = project.start(stdout=theirs)
        link = read_until(ours, rb"code=\w+\s").split()[-1]
        assert project.client().get(link, follow_redirects=True).url == f"{project.url}/"
        assert is_logged_in(project.logged_in("clerk"))
        service.stop()
        assert "code=" not in service.log


def test_mistakes_get_one_line_that_says_what_to_do(tmp_path):
    with ConsoleProject(tmp_path) as project:
        project.rule(group="finance")
        project.add_user("clerk", "viewer", password=None)
        for command, typed, words in [
            ("user add x --role viewer --password-stdin", "short", "needs 10 to 256 characters"),
            ("user add x --role viewer --password-stdin", "two lines\nof text", "give one line"),
            ("user add x --role viewer", "", "no terminal on which to ask"),
            ("user add CLERK --role viewer", "", "the user 'clerk' exists; first run"),
            ("user add a/b --role viewer", "", "'a/b' is not a name"),
            ("token add x --role viewer --group finanse", "", "did you mean 'finance'?"),
            ("user remove clerc", "", "no user 'clerc'; did you mean 'clerk'?"),
            ("console", "", "no console; set settings.console"),
        ]:
            (line,) = project.run(*command.split(), input=typed, status=2).stderr.splitlines()
            assert words in line
        assert project.journal("SELECT name FROM users") == [("clerk",)]
