"""Many connections lead through one jump host, whose account must not be locked."""

from tests.end_to_end.forked_commands import events
from tests.servers.openssh import PASSWORD, OpenSsh

NAMES = ["a", "b", "c", "d"]


def test_a_wrong_password_is_tried_once_for_all_and_a_partners_holds_up_no_other(project, site_of):
    site = site_of("sftp")
    project.put("in/x", b"x")

    def write_rules(password, **at_a):
        connections = {name: site.options | {"via": "gate"} for name in NAMES}
        connections["a"] |= at_a
        connections["gate"] = gate.site(gate.home, key_file=None, password=password).options
        keys = {"from": "in", "match": "x", "settle": "0s", "retries": 0}
        rules = {name: {"to": site.location(name, name)} for name in NAMES}
        project.write_rules({"connections": connections, "defaults": keys, "rules": rules})

    with OpenSsh() as gate:
        write_rules("wrong")
        failures = events(project.once(status=1), "failed")
        assert len(failures) == 4 and all("the jump host 'gate'" in each for each in failures)
        assert gate.logins() == 1
        project.run("check", "--connect", status=1)
        assert gate.logins() == 2

        write_rules(PASSWORD, user="nobody-there")
        project.once(status=1)
    assert sorted(site.files()) == ["b/x", "c/x", "d/x"]
