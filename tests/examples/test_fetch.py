import pytest

from tests.examples.install import install
from tests.servers.ftp import Pyftpdlib, Vsftpd

TREE = {"a.csv": b"a", "b.csv": b"b", "prices.csv": b"p", "deep/er/c.csv": b"c"}
FOLDER = ("--set", "folder=pub/2027")
either_source = pytest.mark.parametrize("source", ["ftp", "share"])


@pytest.fixture(autouse=True)
def published(project, monkeypatch):
    monkeypatch.setenv("FTP_SITE", "127.0.0.1")
    for name, content in TREE.items():
        project.put(f"mnt/share/pub/2027/{name}", content)
        (project.folder / f"mnt/share/pub/2027/{name}").chmod(0o644)


@pytest.fixture
def site(project):
    with Vsftpd(project.folder / "mnt/share", tls="none", anonymous=True) as server:
        install(project, "fetch", connections={"site": {"port": server.port}})
        yield server


def fetch_files(project, source, first, second, **options):
    names = ("--set", f"first={first}", "--set", f"second={second}")
    return project.once(f"{source}-files", "--again", *FOLDER, *names, **options)


@either_source
def test_named_files_are_fetched_and_a_missing_one_is_a_failure(project, site, source):
    project.put("fetched/a.csv", b"mine")
    fetch_files(project, source, "a.csv", "b.csv")
    assert project.tree("fetched") == {"a.csv": b"a", "b.csv": b"b"}
    fetch_files(project, source, "a.csv", "prices.csv")
    assert project.tree("fetched").keys() == {"a.csv", "b.csv", "prices.csv"}
    assert "none.csv" in fetch_files(project, source, "a.csv", "none.csv", status=1)


@either_source
def test_a_whole_tree_is_fetched_and_stays_at_its_source(project, site, source):
    project.once(f"{source}-tree", *FOLDER)
    assert project.tree("fetched") == project.tree("mnt/share/pub/2027") == TREE


def test_existing_files_can_be_kept(project, site):
    swaps = {"if_exists: replace": "if_exists: leave"}
    install(project, "fetch", swaps, {"site": {"port": site.port}})
    project.put("fetched/a.csv", b"mine")
    project.once("ftp-tree", *FOLDER)
    assert project.tree("fetched") == TREE | {"a.csv": b"mine"}


def test_the_number_of_retries_can_be_chosen(project):
    with Pyftpdlib(project.folder / "mnt/share", anonymous=True) as server:
        install(project, "fetch", {"retries: 3": "retries: 1"}, {"site": {"port": server.port}})
        server.script["RETR"] = "451 Try again later."
        project.once("ftp-tree", "--set", "folder=pub/2027/deep", status=1)
    assert sum(line.startswith("RETR") for line in server.commands) == 2
