"""SMB and Azure through the command line."""

import os
import re
import subprocess
import sys

from tests.end_to_end.passes import Pass, below, route, write_rules
from tests.end_to_end.test_resume import BIG
from tests.promises.forked import Forked
from tests.servers.azure_front import Exchange, Front
from tests.servers.samba import Samba
from tests.servers.site import wait_until


def once(project, status=0, command=("once",)):
    running = Forked(project.folder, *command)
    assert running.finish() == status, running.log
    return running.log


def test_reading_the_rules_loads_neither_library(project, site_of):
    project.rule({"a": site_of("samba"), "b": site_of("azurite")}, source="a:in", to="b:out")
    script = (
        "import pathlib, sys; from filemover.config.loader import load;"
        "load(pathlib.Path('rules.yaml')); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True)
    assert "filemover.backends.smb" in loaded
    assert not {"smbprotocol", "azure.core"} & set(loaded.split())


def test_a_wrong_connection_gives_one_line_and_loses_nothing(project, site_of):
    share, blobs = site_of("samba"), site_of("azurite")
    connections = {
        "smb": (share.options, None),
        "azure": (blobs.options, None),
        "share": (share.options | {"share": "flies"}, "no such share.*correct share"),
        "password": (share.options | {"password": "hunter2"}, "is wrong.*check user, password"),
        "closed": (share.options | {"share": "readonly"}, "access denied.*share's permissions"),
        "container": (blobs.options | {"container": "other"}, "correct container"),
        "key": (blobs.options | {"key": "d3Jvbmc="}, "check account, and key"),
    }
    rule = {"settle": "0s", "retries": 0, "remove_source": True}
    rules = {name: route(f"in/{name}", f"{name}:{share.root}", **rule) for name in connections}
    options = {name: it for name, (it, _) in connections.items()}
    project.write_rules({"connections": options, "rules": rules})
    for name in connections:
        # The shares show one folder, in which a rule could find another rule's copy.
        project.put(f"in/{name}/{name}", b"a")
    checked = once(project, 1, ("check", "--connect"))
    assert share.files() == {} and list(blobs.client.list_blob_names()) == []
    log = once(project, 1)
    for name, (_, words) in connections.items():
        (line,) = re.findall(rf".* {name}: {name}:.*", checked)
        failures = re.findall(rf".* {name} +failed .*", log)
        assert len(failures) == bool(words), log
        assert all(re.search(words or "^ok", it) for it in (line, *failures)), (line, failures)
    assert project.tree("in").keys() == {f"{it}/{it}" for it in list(connections)[2:]}


def test_a_share_takes_a_staging_folder_and_keeps_times(project, site_of):
    share = site_of("samba")
    for path in ("out/old", "tmp/old"):
        share.put(path, b"")
    project.put("in/a", b"a")
    os.utime(project.folder / "in/a", (1e9, 1e9))
    to = {"path": share.location("far", "out"), "staging": share.path("tmp")}
    project.rule({"far": share}, to=to | {"preserve_mtime": True, "if_exists": "replace"})
    assert "warning " not in once(project, command=("check", "--connect"))
    once(project)
    assert share.files() == {"out/old": b"", "tmp/old": b"", "out/a": b"a"}
    assert (share.folder / "out/a").stat().st_mtime == 1e9


def test_names_that_windows_refuses_or_confuses_lose_nothing(project, site_of):
    share = site_of("samba")
    files = {"Pay.csv": b"one", "pay.csv": b"two", "10:30.csv": b"three"}
    rules = {}
    for policy in ("wait", "replace", "rename"):
        to = {"path": share.location("far", policy), "if_exists": policy}
        rules[policy] = route(f"in/{policy}", to, remove_source=True)
        for name, content in files.items():
            project.put(f"in/{policy}/{name}", content)
    write_rules(project, {"far": share}, **rules)
    result = Pass(project, failing=rules)
    for policy in rules:
        arrived, left = below(share, policy), project.tree(f"in/{policy}")
        assert sorted([*arrived.values(), *left.values()]) == sorted(files.values())
        assert len(arrived) == (2 if policy == "rename" else 1)
        assert "holds ':', which Windows does not allow" in result.of(policy)
        assert ("only in letter case" in result.of(policy)) == (policy != "rename")
    assert " leftover " not in result.log


def test_a_folder_is_one_folder_in_any_case(project, site_of):
    share = site_of("samba")
    share.put("in/a", b"new")
    share.put("in/Done/b", b"archived")
    source, archive = share.location("far", "in"), share.location("far", "in/done")
    rule = route(source, "out", recursive=True, archive={"path": archive, "name": "{name}"})
    write_rules(project, {"far": share}, job=rule, other=route(source[:-2] + "IN/sub", "out2"))
    assert "are one folder on 'far'; write it the same way" in once(project, 2)
    write_rules(project, {"far": share}, job=rule)
    once(project)
    assert project.tree("out") == {"a": b"new"}
    assert share.files() == {"in/Done/a": b"new", "in/Done/b": b"archived"}


def test_a_source_that_is_being_read_is_removed_later_and_not_sent_again(project, site_of):
    share = site_of("samba")
    share.put("a", b"a")
    project.rule({"far": share}, source=share.location("far"), remove_source=True)
    with share.opened("a", "rb", share="r"):
        assert "still open in another program" in once(project)
        project.take("out/a")
    wait_until(lambda: once(project) and not share.files())
    assert project.tree("out") == {}


def test_the_service_hears_of_new_files_and_outlives_its_server(project, tmp_path_factory):
    with Samba(tmp_path_factory.mktemp("share")) as server:
        share = server.site("in")
        share.put("first", b"1")
        keys = {"source": "far:in", "schedule": "1h", "recursive": True}
        project.rule({"far": share}, **keys)
        service = project.start()
        service.wait_for(" delivered ")
        # The second could still be found by the scan that follows the start of the watch.
        for number, name in enumerate(("second", "third"), 2):
            with share.opened(name, "wb") as file:
                file.write(name.encode())
            wait_until(lambda name=name: project.tree("out").get(name) == name.encode())
            service.wait_for(" delivered ", number)
        project.run("pause", "--connection", "far")
        wait_until(lambda: not server.is_watched())
        project.run("resume", "--connection", "far")
        wait_until(server.is_watched)
        with share.opened("last", "wb"):
            pass
    service.stop()


def test_an_upload_to_azure_resumes_and_a_lost_reply_leaves_no_doubt(project, site_of):
    blobs = site_of("azurite")
    project.put("in/big", BIG)
    with Front(blobs) as front:
        project.rule({"far": front}, to=blobs.location("far"), remove_source=True)
        sizes = []

        def drop_the_last(exchange):
            if len(exchange.body) == 8 * 2**20:
                exchange.pass_on()
                sizes.append(len(exchange.body))
            else:
                wait_until(lambda: len(sizes) == 2)

        front.faults["comp=block&"] = [drop_the_last] * 6
        once(project, 1)
        front.faults["comp=block&"] = [lambda it: (sizes.append(len(it.body)), it.pass_on())] * 3
        front.faults["PUT"] = [Exchange.forward]
        assert " resumed " in once(project, 1)
        assert sum(sizes) == len(BIG)
        front.faults = {"GET": [Exchange.pass_on, lambda _: sizes.append("read")]}
        assert " delivered " in once(project)
    assert "read" not in sizes and project.tree("in") == {}
    assert blobs.files() == {"big": BIG}


def test_many_small_files_go_to_azure_once_though_a_reply_is_lost(project, site_of):
    blobs, files = site_of("azurite"), {f"{number}": b"%d" % number for number in range(32)}
    for name, content in files.items():
        project.put(f"in/{name}", content)
    with Front(blobs) as front:
        front.options["max_connections"] = "1"
        project.rule({"far": front}, to=blobs.location("far"), remove_source=True)
        front.faults = {"comp=block&": [Exchange.pass_on], "PUT": [Exchange.forward]}
        log = once(project, 1)
        assert front.faults["comp=block&"], "no file needs a block"
        log += once(project)
    assert log.count(" delivered ") == 32 and " in_doubt " not in log
    assert blobs.files() == files and project.tree("in") == {}


def test_a_download_from_azure_resumes(project, site_of):
    blobs = site_of("azurite")
    blobs.put("big", BIG)
    with Front(blobs) as front:
        project.rule({"far": front}, source=blobs.location("far"))
        starts = []

        def serve(exchange):
            starts.append(int(re.search(r"\d+", exchange.headers["x-ms-range"])[0]))
            if starts[-1] < limit:
                exchange.pass_on()

        front.faults["GET /acme/" + blobs.options["container"] + "/"] = [serve] * 20
        limit = 16 * 2**20
        once(project, 1)
        limit, starts = len(BIG), []
        assert " resumed " in once(project)
    assert min(starts) > len(BIG) / 2
    assert project.tree("out") == {"big": BIG}
