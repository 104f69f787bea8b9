"""Which host a local folder belongs to, and commands on another host's files."""

import json

from tests.servers.site import FolderSite, wait_until


def same_paths(hosts, folder, **keys):
    """Write rules with absolute paths, where each host in its run finds its own files."""
    hosts.rule(source=str(folder / "in"), to=str(folder / "out"), **keys)
    return FolderSite(folder)


def test_one_path_on_two_hosts_is_two_files(hosts, tmp_path):
    path = tmp_path / "srv"
    disk = same_paths(hosts, path)

    def once_on(name, content):
        (tmp_path / f"disk-{name}").mkdir(exist_ok=True)
        (tmp_path / f"disk-{name}").rename(path)
        disk.put("in/report", content)
        hosts[name].once()
        assert disk.files()["out/report"] == content
        path.rename(tmp_path / f"disk-{name}")

    once_on("a", b"same")
    once_on("b", b"same")
    # The copy at that name is a's own, though b has since delivered to the same path.
    once_on("a", b"newer")
    assert hosts.count("outcome = 'delivered'") == 3
    homes = {each["rule"]: each["host"] for each in hosts.status("a")["rules"]}
    assert homes == {"job": "a", "job@b": "b"}


def test_a_shared_folder_is_one_for_all_hosts(hosts, tmp_path):
    disk = same_paths(hosts, tmp_path / "nfs", settings={"shared_folders": str(tmp_path / "nfs")})
    disk.put("in/report", b"1")
    hosts["a"].once()
    disk.take("out/report")
    # This imitates a share that shows other inode numbers on the next host.
    hosts.database.run("UPDATE transfers SET stamp = '9' || stamp, seen = '9' || seen")
    hosts["b"].once()
    assert disk.files() == {"in/report": b"1"} and hosts.count("TRUE") == 1


def test_a_rule_that_fills_a_local_folder_stays_on_one_host(hosts, site_of):
    far = site_of("sftp")
    hosts.rule({"far": far}, source=far.location("far"))
    hosts["a"].once()
    far.put("report", b"1")
    assert "elsewhere host=a" in hosts["b"].once()
    assert "only the host a runs" in hosts["b"].once("job", status=2)
    assert hosts.count("TRUE") == 0

    hosts.rule({"far": far}, source=far.location("far"), host="b")
    assert "elsewhere host=b" in hosts["a"].once()
    hosts["b"].once()
    assert (hosts["a"].tree("out"), hosts["b"].tree("out")) == ({}, {"report": b"1"})


def test_an_operator_on_one_host_decides_on_the_files_of_another(hosts):
    a, b = hosts["a"], hosts["b"]
    hosts.rule(empty="fail", schedule="1h", archive=True)
    a.put("in/good", b"1")
    a.put("in/void", b"")
    hosts.start("a")
    wait_until(lambda: hosts.count("state IN ('done', 'failed')") == 2)
    ids = {path: number for number, path in hosts.database.run("SELECT id, path FROM transfers")}
    (theirs,) = (each for each in hosts.status("b", status=1)["rules"] if each["host"] == "a")
    assert (theirs["rule"], theirs["state"]) == ("job@a", "failed")

    assert "elsewhere host=a" in b.run("retry", "--rule", "job").stderr
    wait_until(lambda: hosts.count("state = 'failed' AND attempts = 2"))
    b.run("skip", ids[b"void"])
    a.take("out/good")
    b.run("resend", ids[b"good"])
    wait_until(lambda: hosts.count("state = 'done'") == 3)
    assert (a.tree("out"), b.tree("out")) == ({"good": b"1"}, {})
    assert len(json.loads(b.run("history", "--rule", "job", "--json").stdout)) == 3
    hosts.stop()
