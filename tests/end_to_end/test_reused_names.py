"""A new rule that has the name of one that was deleted earlier."""

import shutil

from tests.end_to_end.forked_commands import block, once, run
from tests.servers.webhook import Webhook


def test_it_gets_neither_the_files_nor_the_notices_of_the_old_rule(project):
    def write(**rules):
        rules["other"] = {"from": "in", "to": "out"}
        project.write_rules({"defaults": {"settle": "0s", "retries": 0}, "rules": rules})

    with Webhook() as hr, Webhook() as press:
        hr.status = 503
        write(job={"from": "hr", "to": "bank", "notify": {"success": hr.url}})
        project.put("hr/salaries", b"secret")
        once(project)
        shutil.rmtree(project.folder / "bank")
        block(project, "bank")
        run(project, "resend", "1", status=1)
        write()
        once(project)
        write(job={"from": "press", "to": "public", "notify": {"success": press.url}})
        project.put("press/news", b"news")
        once(project)
    assert project.tree("public") == {"news": b"news"}
    assert ["salaries" in each["message"] for each in press.posts] == [False]
