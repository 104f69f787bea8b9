"""What notices say of the console, of bundles and of held duplicates."""

from tests.end_to_end.forked_commands import once, put_all

URL = "https://files.example.com"
NOTIFY = {"success": "boss@example.com", "failure": "ops@example.com"}


def bodies(mail):
    return {each["To"].partition("@")[0]: each.get_content() for each in mail.messages}


def test_notices_link_to_the_console_and_advise_ids_for_duplicates(project, mail):
    console = {"listen": "127.0.0.1:9", "public_url": URL}
    settings = {"email": mail.settings, "console": console}
    project.rule(settings=settings, notify=NOTIFY, duplicates="hold")
    put_all(project, "in", dict.fromkeys("abc", b"same"))
    once(project, status=1)
    boss, ops = bodies(mail)["boss"], bodies(mail)["ops"]
    assert f"In the console: {URL}/rules/job" in boss
    assert f"In the console: {URL}/attention" in ops and ops.count(f"Console: {URL}/files/") == 2
    assert "retry it by its id" in ops and "retry --rule" not in ops


def test_a_member_is_told_with_its_bundles_destination(project, mail):
    steps = [{"bundle": "all.zip"}]
    project.rule(settings={"email": mail.settings}, notify=NOTIFY, schedule="manual", steps=steps)
    project.put("in/a.pdf", b"x")
    once(project)
    assert f"to {project.path('out/all.zip')}" in bodies(mail)["boss"]
    assert "console" not in bodies(mail)["boss"].lower()
