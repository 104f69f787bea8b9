"""What S3 and Drive hold, refuse and lose."""

import time

import pytest

from tests.end_to_end.passes import CONTENT, Pass, below, collect, route, write_rules
from tests.servers.dead_end import dead_end
from tests.servers.google.files import NATIVE
from tests.servers.s3_front import answer, corrupt, fail_afterwards, lose_reply, refuse, stall

SMALL = {"a.bin": CONTENT}
# Past 8 MiB, both stores take a file in parts.
LARGE = {"a.bin": CONTENT * 9}


def push_to_each(project, sites, files, destination={}, **keys):
    """Write a rule for each site that moves its `files` there, and is named after the site."""
    rules = {}
    for name, site in sites.items():
        for path, content in files[name].items():
            project.put(f"{name}/{path}", content)
        to = {"path": site.location(name), **destination}
        rules[name] = route(name, to, remove_source=True, **keys)
    write_rules(project, sites, **rules)


def as_under_kms(exchange):
    status, headers, body = exchange.carry_out()
    headers = {name: value for name, value in headers.items() if name.lower() != "etag"}
    exchange.reply(status, headers | {"ETag": f'"{"f" * 32}"'}, body)


def test_s3_markers_empty_objects_parts_and_glacier(project, site_of):
    site = site_of("s3")
    files = {"empty.txt": b"", "folder/a.txt": b"a", "parts.bin": CONTENT}
    site.put("empty.txt", b"")
    site.put("folder/a.txt", b"a")
    site.put("frozen.txt", b"cold", StorageClass="GLACIER")
    site.client.put_object(Bucket=site.bucket, Key="site/folder/", Body=b"")
    key = {"Bucket": site.bucket, "Key": "site/parts.bin"}
    key["UploadId"] = site.client.create_multipart_upload(**key)["UploadId"]
    parts = [{"PartNumber": 1}]
    parts[0]["ETag"] = site.client.upload_part(**key, PartNumber=1, Body=CONTENT)["ETag"]
    site.client.complete_multipart_upload(**key, MultipartUpload={"Parts": parts})
    rule = route(site.location("lake"), "out", recursive=True, remove_source=True, quarantine="bad")
    write_rules(project, {"lake": site}, job=rule)
    log = Pass(project, failing=["job"]).log
    assert any("frozen.txt" in line and "restore" in line for line in log.splitlines())
    assert project.tree("out") == files
    assert site.paths() == ["folder/", "frozen.txt"]


def test_s3_lists_past_a_thousand_keys(project, site_of):
    site = site_of("s3")
    for number in range(1000):
        site.put(f"{number:04}.old", b"")
    site.put("last.csv", b"x")
    write_rules(project, {"lake": site}, job=route(site.location("lake"), "out", match="*.csv"))
    Pass(project)
    assert project.tree("out") == {"last.csv": b"x"}


def test_s3_lost_replies_odd_etags_and_damage_on_the_way(project, site_of):
    plans = {
        "lost-put": (SMALL, "PutObject", lose_reply),
        "lost-completion": (LARGE, "CompleteMultipartUpload", lose_reply),
        "kms-put": (SMALL, "PutObject", as_under_kms),
        "kms-completion": (LARGE, "CompleteMultipartUpload", as_under_kms),
        "damaged-put": (SMALL, "PutObject", corrupt),
        "damaged-part": (LARGE, "UploadPart", corrupt),
        "slowed": (SMALL, "PutObject", refuse(503, "SlowDown")),
    }
    sites = {name: site_of("s3") for name in plans}
    files = {name: plan[0] for name, plan in plans.items()}
    for name, (_, operation, fault) in plans.items():
        sites[name].faults.add(operation, fault)
    push_to_each(project, sites, files, {"if_exists": "rename"}, retries=2)
    Pass(project)
    for name, site in sites.items():
        assert (site.files() == files[name], site.leftovers(), project.tree(name)) == (True, [], {})
    assert sites["lost-put"].faults.requests.count("PutObject") == 1


def test_s3_failures_keep_the_source_and_hold_no_other_rule(project, site_of):
    sites = {name: site_of("s3") for name in ("stalled", "taken", "denied", "locked", "fine")}
    files = dict.fromkeys(sites, SMALL) | {"denied": LARGE}
    sites["stalled"].options["timeout"] = "2s"
    sites["stalled"].faults.add("PutObject", stall)

    def consumed_before_the_reply(exchange):
        exchange.carry_out()
        sites["taken"].take("a.bin")
        exchange.hang_up()

    sites["taken"].faults.add("PutObject", consumed_before_the_reply)
    sites["denied"].faults.add("UploadPart", refuse(403, "AccessDenied"), times=99)
    sites["locked"].options["secret_key"] = "not-the-key"
    push_to_each(project, sites, files, retries=1)
    failing = sites.keys() - {"fine"}
    done = Pass(project, failing=failing)
    assert sites["fine"].files() == SMALL
    for name in failing:
        assert (sites[name].paths(), sites[name].leftovers()) == ([], []), name
        assert project.tree(name) == files[name]
    assert "AccessDenied" in done.of("denied")
    assert "SignatureDoesNotMatch" in done.of("locked") and "not-the-key" not in done.log
    for name in ("stalled", "taken"):
        assert done.count(name, "in_doubt") == 1
        assert sites[name].faults.requests.count("PutObject") == 1


def test_s3_an_empty_200_to_a_completion_is_no_delivery(project, site_of):
    site = site_of("s3")
    site.faults.add("CompleteMultipartUpload", answer(b""))
    push_to_each(project, {"lake": site}, {"lake": LARGE}, retries=2)
    Pass(project)
    assert (site.files() == LARGE, site.leftovers(), project.tree("lake")) == (True, [], {})


def test_s3_an_unclear_answer_to_a_put_is_resolved_by_looking(project, site_of):
    sites = {name: site_of("s3") for name in ("arrived", "repeated", "empty", "consumed", "first")}
    earlier = {"earlier.txt": b"earlier"}
    push_to_each(project, sites, dict.fromkeys(sites, earlier) | {"first": {}})
    (project.folder / "first").mkdir()
    Pass(project)
    sites["consumed"].take("earlier.txt")
    faults = {"arrived": fail_afterwards(500, "InternalError"), "empty": answer(b"")}
    for name, site in sites.items():
        site.faults.requests.clear()
        site.faults.add("PutObject", faults.get(name, refuse(500, "InternalError")))
        project.put(f"{name}/a.txt", b"a")
    done = Pass(project, failing=["consumed", "first"])
    for name, puts in (("arrived", 1), ("repeated", 2), ("empty", 2)):
        assert (sites[name].files(), project.tree(name)) == (earlier | {"a.txt": b"a"}, {})
        assert sites[name].faults.requests.count("PutObject") == puts
    for name in ("consumed", "first"):
        assert (sites[name].files(), project.tree(name)) == ({}, {"a.txt": b"a"})
        assert (done.count(name, "in_doubt"), sites[name].faults.requests.count("PutObject")) == (
            1,
            1,
        )


def test_s3_a_cut_handshake_leaves_no_doubt(project, site_of, monkeypatch):
    site, write_only = site_of("s3"), {"verify": "none", "if_exists": "replace"}
    real_url, empty = site.options["endpoint_url"], {"a.txt": b""}
    with dead_end("cut handshake", monkeypatch) as site.options["endpoint_url"]:
        push_to_each(project, {"lake": site}, {"lake": empty}, write_only)
        assert "in_doubt" not in Pass(project, failing=["lake"]).log
    site.options["endpoint_url"] = real_url
    push_to_each(project, {"lake": site}, {"lake": {}}, write_only)
    Pass(project)
    assert (site.files(), project.tree("lake")) == (empty, {})


def test_s3_replaces_its_own_copy_only_while_it_is_unchanged(project, site_of):
    site = site_of("s3")
    project.rule({"lake": site}, to=site.location("lake"))
    project.put("in/a.txt", b"first")
    project.once()
    project.put("in/a.txt", b"the second")
    site.faults.add("PutObject", lambda exchange: (site.put("a.txt", b"theirs"), exchange.serve()))
    project.once(status=1)
    assert site.files() == {"a.txt": b"theirs"}


def test_s3_tries_only_a_denied_removal_again(project, site_of):
    site = site_of("s3")
    site.put("a.bin", CONTENT)
    site.faults.add("DeleteObject", refuse(403, "AccessDenied"))
    write_rules(project, {"lake": site}, job=route(site.location("lake"), "out", archive=True))
    Pass(project, failing=["job"])
    assert collect(project, "out") == SMALL
    Pass(project)
    assert project.tree("out") == {}
    assert list(site.files().values()) == list(below(site, "archive").values()) == [CONTENT]


@pytest.mark.parametrize("kind", ["s3", "drive"])
def test_a_name_that_is_not_utf8_fails_alone(project, site_of, kind):
    site = site_of(kind)
    names = ["a\nb", 'it\'s "so"', "$(touch x)", "100%41", "{x}", "-rf", "a\\b+c", "n" * 255]
    files = {name: name.encode() for name in names}
    push_to_each(project, {"far": site}, {"far": files | {"caf\udce9": b"x"}})
    assert "UTF-8" in Pass(project, failing=["far"]).log
    assert (site.files(), project.tree("far")) == (files, {"caf\udce9": b"x"})


@pytest.mark.parametrize("remove_source", [False, True])
def test_drive_files_of_one_name_shortcuts_slashes_and_empty_pages(project, site_of, remove_source):
    site = site_of("shared-drive")
    site.drive.page_size, site.drive.empty_pages = 2, True
    contents = [b"first", b"second", b"slash", b"quote", b"dots"]
    for name, content in zip(["a.csv", "a.csv", "b/../c", "it's", ".."], contents, strict=True):
        site.add(name, content)
    site.add("link", mime_type=NATIVE + "shortcut")
    to = {"path": "out", "if_exists": "rename"}
    rule = route(site.location("drive"), to, remove_source=remove_source)
    write_rules(project, {"drive": site}, job=rule)
    done = Pass(project)
    assert sorted(collect(project, "out").values()) == sorted(contents), done.log
    assert len(site.files()) == (0 if remove_source else len(contents))
    Pass(project)
    assert project.tree("out") == {}


def edit_after_first_export(site, document, content):
    def export_and_edit(proceed):
        reply = proceed()
        site.drive.write(document, content)
        return reply

    site.google.intercept("files.export", export_and_edit)


def test_drive_delivers_an_edit_that_the_time_does_not_show_yet(project, site_of):
    site = site_of("drive")
    document = site.add("Plan", b"old", mime_type=NATIVE + "document", time_lags=True)
    site.add("Sums", mime_type=NATIVE + "spreadsheet", tabs={"a": [["1"]]})
    edit_after_first_export(site, document, b"new")
    to = {"path": "out", "if_exists": "rename"}
    rules = {
        name: route(site.location("drive"), to, remove_source=True, match=f"{name}.*")
        for name in ("Plan", "Sums")
    }
    write_rules(project, {"drive": site}, Plan=rules["Plan"])
    Pass(project)
    assert sorted(collect(project, "out").values()) == [b"new", b"old"]
    write_rules(project, {"drive": site}, **rules)
    Pass(project)
    assert (list(project.tree("out")), site.trash()) == (["Sums.xlsx"], ["Plan", "Sums"])


def test_drive_waits_before_it_removes_a_document_whose_exports_vary(project, site_of):
    site = site_of("drive")
    site.add("Plan", b"words", mime_type=NATIVE + "document", exports_vary=True)
    write_rules(
        project, {"drive": site}, job=route(site.location("drive"), "out", remove_source=True)
    )
    Pass(project)
    assert (list(collect(project, "out")), site.trash()) == (["Plan.docx"], [])
    project.journal("UPDATE transfers SET quiet_at = quiet_at - 900, due = due - 900")
    Pass(project)
    assert (project.tree("out"), site.trash()) == ({}, ["Plan"])


def test_drive_delivers_an_edit_that_comes_as_the_document_is_trashed(project, site_of):
    site = site_of("drive")
    document = site.add("Plan", b"old", mime_type=NATIVE + "document", time_lags=True)
    site.google.before("files.update", lambda: site.drive.write(document, b"new"))
    to = {"path": "out", "if_exists": "rename"}
    write_rules(project, {"drive": site}, job=route(site.location("drive"), to, remove_source=True))
    Pass(project)
    assert (sorted(project.tree("out").values()), site.trash()) == ([b"new", b"old"], ["Plan"])


def test_drive_files_of_one_name_do_not_replace_each_other_by_default(project, site_of):
    site = site_of("drive")
    site.add("a.csv", b"first")
    site.add("a.csv", b"second")
    write_rules(project, {"drive": site}, job=route(site.location("drive"), "out"))
    done = Pass(project, failing=["job"])
    assert done.count("job", "delivered") == 1


def test_drive_duplicates_nothing_after_errors_that_hide_a_success(project, site_of):
    plans = {
        "small": (SMALL, "upload", 500),
        "large": (LARGE, "upload", 500),
        "silent": (SMALL, "upload", None),
        "renamed": (SMALL, "files.update", 500),
        "folder": ({"new/a.bin": CONTENT}, "files.create", 500),
    }
    sites = {name: site_of("drive") for name in plans}
    files = {name: plan[0] for name, plan in plans.items()}
    for name, (_, call, status) in plans.items():
        sites[name].google.fail(call, status, done=True)
    push_to_each(project, sites, files, {"if_exists": "rename"}, retries=2, recursive=True)
    Pass(project)
    for name, site in sites.items():
        assert (site.files() == files[name], site.trash(), project.tree(name)) == (True, [], {})


def test_drive_failures_keep_the_source_and_hold_no_other_rule(project, site_of):
    sites = {name: site_of("drive") for name in ("stalled", "locked", "full", "fine")}
    sites["stalled"].options["timeout"] = "1s"
    sites["stalled"].google.intercept("upload", lambda _: time.sleep(5), times=99)
    sites["locked"].google.fail("token", 400, "invalid_grant", times=99)
    sites["full"].google.fail("upload", 403, "storageQuotaExceeded", times=99)
    push_to_each(project, sites, dict.fromkeys(sites, SMALL), retries=1, quarantine="bad")
    failing = sites.keys() - {"fine"}
    done = Pass(project, failing=failing)
    assert sites["fine"].files() == SMALL
    for name in failing:
        assert (sites[name].files(), project.tree(name)) == ({}, SMALL)
    assert sites["locked"].google.calls == ["token"]
    assert "storage" in done.of("full")


def test_a_file_that_is_listed_but_cannot_be_read_fails(project, site_of):
    site = site_of("s3")
    site.put("pay\t.csv", b"monday")
    site.faults.add("GetObject", refuse(404, "NoSuchKey"), times=10_000)
    project.rule({"far": site}, source=site.location("far"), settle=None)
    assert "it is listed as before" in project.once(status=1)
