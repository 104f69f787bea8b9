"""A rule that is split between two groups, after it has bundled the files of both."""

from tests.web.console import ConsoleProject, file_named


def test_a_group_neither_sees_nor_resends_the_other_groups_part(tmp_path):
    with ConsoleProject(tmp_path) as project:

        def write_rules(**rules):
            shared = {"from": "in", "to": "out", "settle": "0s", "remove_source": False}
            shared["steps"] = [{"bundle": "salaries{seq}.tar"}]
            settings = {"console": project.listen}
            project.write_rules({"settings": settings, "defaults": shared, "rules": rules})

        write_rules(staff={"group": "people"})
        project.put("in/dismissal.txt", b"a")
        project.put("in/ledger.csv", b"b")
        project.once()
        project.take("out/salaries1.tar")
        write_rules(
            staff={"group": "people", "match": "*.txt"},
            books={"group": "finance", "match": "*.csv"},
        )
        service = project.start()
        people, finance = (project.api(it, "operator", it) for it in ("people", "finance"))
        ledger = file_named(finance, "ledger.csv", "delivered")

        answer = finance.post(f"/transfers/{ledger['id']}/resend")
        assert (answer.status_code, people.get("/audit").json()) == (200, [])
        assert b"dismissal" not in b"".join(project.tree("out").values())
        assert "dismissal" not in finance.get("/history").text
        (bundle,) = people.get("/history?glob=salaries1.tar&limit=1").json()
        assert ledger["id"] not in [each["id"] for each in bundle["first_members"]]
        service.stop()
