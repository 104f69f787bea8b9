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
