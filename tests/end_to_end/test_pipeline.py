"""Steps in real rules, and what a failed step leaves behind."""

import gzip
import io
import zipfile
from types import SimpleNamespace

import pytest

from tests.end_to_end.passes import Pass, below, route, write_rules
from tests.harness import Project
from tests.servers import open_site
from tests.steps.archivers import archive_of, packed_by, run, table
from tests.steps.partner import open_partner

SECRET = b"Ada earns a fortune\n"
# The text is so long that much of it is decrypted before the damage shows.
PLAINTEXT = SECRET * 150_000
TABLE = table(100_000)


@pytest.fixture(scope="module")
def partner(tmp_path_factory):
    with open_partner(tmp_path_factory.mktemp("keys")) as partner:
        yield partner


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_round_trip_through_a_server(project, site_of):
    site = site_of("sftp")
    project.run("keygen", "a.key")
    project.put("in/Pay.CSV", TABLE)
    key = {"key_file": "a.key"}
    write_rules(
        project,
        {"far": site},
        up=route("in", site.location("far"), steps=["lowercase", "zip", "gzip", {"encrypt": key}]),
        down=route(site.location("far"), "out", steps=[{"decrypt": key}, "gunzip", "unzip"]),
    )
    Pass(project, umask=0o022)
    assert list(site.files()) == ["pay.csv.zip.gz.enc"]
    assert project.tree("out") == {"pay.csv": TABLE}
    assert mode(project.folder / "out/pay.csv") == 0o640
    assert mode(project.folder / "a.key") == 0o600


def test_each_destination_has_steps_of_its_own(project, partner):
    project.put("in/a.csv", b"name,pay\r\nada,100\r\n")
    steps = [{"edit_columns": {"set": {"pay": "{value}.00"}}}, {"pipe": "tr a-z A-Z"}]
    to = [
        {"path": "out", "steps": each}
        for each in ([], "zip", "gzip", {"encrypt": {"pgp": str(partner.folder / "bank.pub")}})
    ]
    write_rules(project, {}, job=route("in", to, steps=steps))
    Pass(project)
    files, edited = project.tree("out"), b"NAME,PAY\r\nADA,100.00\r\n"
    assert files.pop("a.csv") == edited
    assert gzip.decompress(files.pop("a.csv.gz")) == edited
    assert partner.gpg("--decrypt", content=files.pop("a.csv.gpg")) == edited
    assert run("unzip", "-p", project.folder / "out/a.csv.zip", "a.csv") == edited
    assert list(files) == ["a.csv.zip"]


def test_what_a_partner_zipped_and_encrypted_is_unpacked_and_private(project, partner, site_of):
    site = site_of("sftp")
    files = {"a.csv": TABLE, "deep/b.csv": b"b"}
    packed = packed_by("zip", files, project.folder / "partner")
    project.put("in/a.zip.pgp", partner.gpg("-se", "-u", "bank", "-r", "acme", content=packed))
    keys = {"pgp": str(partner.folder / "acme.sec"), "signed_by": str(partner.folder / "bank.pub")}
    to = ["out", {"path": "open", "mode": "0644"}, site.location("far")]
    write_rules(project, {"far": site}, job=route("in", to, steps=[{"decrypt": keys}, "unzip"]))
    Pass(project, umask=0o022)
    assert project.tree("out") == project.tree("open") == site.files() == files
    assert [mode(project.folder / to / "deep/b.csv") for to in ("out", "open")] == [0o640, 0o644]


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def bad_files(project, partner):
    """Return each case's file name, its content, and the step that must fail on it."""
    for name in ("right.key", "wrong.key"):
        project.run("keygen", name)
    project.put("plain/a", PLAINTEXT)
    seal = route(
        "plain", "sealed", steps={"encrypt": {"key_file": "right.key"}}, remove_source=True
    )
    write_rules(project, {}, seal=seal)
    Pass(project)
    sealed = project.tree("sealed")["a.enc"]
    message = partner.gpg("--encrypt", "-z0", "-r", "acme", content=PLAINTEXT)
    packed = archive_of({"good.txt": SECRET, "last.txt": PLAINTEXT})
    last = zipfile.ZipFile(io.BytesIO(packed)).getinfo("last.txt").header_offset
    locked = packed_by("7z -mem=AES256 -pright", {"a.txt": TABLE}, project.folder / "packing")

    def pgp(key):
        return {"decrypt": {"pgp": str(partner.folder / key)}}

    return {
        "damaged-member": ("a.zip", flipped(packed, last + 2000), "unzip"),
        "escaping-member": ("a.zip", archive_of({"good.txt": b"x", "../up.txt": b"x"}), "unzip"),
        "cut-gzip": ("a.gz", gzip.compress(PLAINTEXT)[:-20], "gunzip"),
        "cut-enc": ("a.enc", sealed[:-20], {"decrypt": {"key_file": "right.key"}}),
        "cut-pgp": ("a.gpg", message[:-20], pgp("acme.sec")),
        "wrong-key": ("a.enc", sealed, {"decrypt": {"key_file": "wrong.key"}}),
        "wrong-pgp-key": ("a.gpg", message, pgp("bank.sec")),
        "wrong-password": ("a.zip", locked, {"unzip": {"password": "wrong"}}),
        "failing-pipe": ("a.txt", TABLE, {"pipe": ["sh", "-c", "cat; exit 3"]}),
    }


CONTENT_AT_FAULT = ("damaged-member", "escaping-member", "cut-gzip", "cut-enc", "cut-pgp")
RULE_AT_FAULT = ("wrong-key", "wrong-pgp-key", "wrong-password", "failing-pipe")
SHAPES = ("atomic", "in-place", "write-only", "several")


@pytest.fixture(scope="module")
def failed_pass(partner, servers, tmp_path_factory):
    """Run one pass that sends every bad file to every kind of destination."""
    project = Project(tmp_path_factory.mktemp("project"))
    site = open_site("sftp", servers, tmp_path_factory.mktemp("far"))
    cases, rules = bad_files(project, partner), {}
    for case, (name, content, step) in cases.items():
        for shape in SHAPES:
            rule = f"{case}-{shape}"
            here, there = f"out/{rule}", site.location("far", rule)
            to = {
                "atomic": here,
                "in-place": {"path": here, "atomic": False},
                "write-only": {
                    "path": there,
                    "atomic": False,
                    "verify": "none",
                    "if_exists": "replace",
                },
                "several": [{"path": here, "marker": "{name}.done"}, there],
            }[shape]
            project.put(f"in/{rule}/{name}", content)
            rules[rule] = route(
                f"in/{rule}", to, steps=step, archive=True, quarantine=f"bad/{rule}"
            )
    write_rules(project, {"far": site}, **rules)
    done = Pass(project, failing=rules)
    return SimpleNamespace(project=project, site=site, cases=cases, done=done)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", CONTENT_AT_FAULT + RULE_AT_FAULT)
def test_a_failed_step_publishes_nothing(failed_pass, case, shape):
    rule = f"{case}-{shape}"
    published = [*failed_pass.project.tree(f"out/{rule}"), *below(failed_pass.site, rule)]
    assert published == [], failed_pass.done.of(rule)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", CONTENT_AT_FAULT + RULE_AT_FAULT)
def test_only_bad_content_is_quarantined(failed_pass, case, shape):
    rule = f"{case}-{shape}"
    name, content, _ = failed_pass.cases[case]
    source, quarantine = (failed_pass.project.tree(f"{folder}/{rule}") for folder in ("in", "bad"))
    if case in CONTENT_AT_FAULT:
        assert name not in source, failed_pass.done.of(rule)
        assert list(quarantine.values()) == [content]
    else:
        assert name in source and not quarantine, failed_pass.done.of(rule)
        assert source[name] == content


def test_a_failed_decryption_leaves_no_plaintext(failed_pass):
    files = failed_pass.project.files() | failed_pass.site.files()
    assert [path for path, content in files.items() if SECRET in content] == []
