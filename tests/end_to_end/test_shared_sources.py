"""Two rules that reach one source folder under different names."""

import pytest

from tests.end_to_end.passes import Pass, route, write_rules
from tests.servers.site import FolderSite


def assert_both_get_it(project, site, sites, one, other):
    site.put("in/a", b"x")
    rules = {"first": route(one, "first"), "second": route(other, "second")}
    write_rules(project, sites, **{key: it | {"remove_source": True} for key, it in rules.items()})
    Pass(project, "first")
    assert site.files() == {"in/a": b"x"}
    Pass(project, "second")
    assert project.tree("first") == project.tree("second") == {"a": b"x"}
    assert site.files() == {}


@pytest.mark.parametrize("kind", ["sftp", "pyftpdlib", "s3"])
def test_a_file_waits_for_a_rule_that_names_its_server_otherwise(project, site_of, kind):
    site = site_of(kind)
    options = {key: str(it).replace("127.0.0.1", "localhost") for key, it in site.options.items()}
    assert options != site.options
    sites = {"one": site, "other": FolderSite(project.folder, options)}
    assert_both_get_it(
        project, site, sites, site.location("one", "in"), site.location("other", "in")
    )


@pytest.mark.parametrize("kind", ["sftp", "pyftpdlib"])
def test_a_folder_below_the_login_is_also_its_absolute_path(project, site_of, serve, kind):
    if kind == "sftp":
        server, _ = serve()
        site, relative, absolute = server.site(server.home), "in", f"{server.home}/in"
    else:
        site = site_of(kind)
        relative, absolute = site.path("in"), "/" + site.path("in")
    assert_both_get_it(project, site, {"far": site}, f"far:{relative}", f"far:{absolute}")


def test_an_absolute_path_that_only_ends_alike_is_another_folder(project, serve):
    server, site = serve()
    home = server.site(server.home)
    home.put("in/a", b"at home")
    site.put("in/a", b"elsewhere")
    first = route("far:in", "first", remove_source=True)
    write_rules(project, {"far": site}, first=first, second=route(site.location("far", "in"), "x"))
    Pass(project, "first")
    assert (home.files(), site.files()) == ({}, {"in/a": b"elsewhere"})
