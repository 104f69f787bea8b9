"""The second name that a download gets, in case its server hands the file out only once."""


def test_a_download_that_cannot_be_kept_is_delivered_with_a_warning(project, site_of):
    site = site_of("sftp")
    project.rule({"far": site}, source=site.location("far"), steps=["gzip"])
    site.put("pay.csv", b"pay")
    project.put(".filemover/rescued", b"")
    assert "no_spare_copy" in project.once()
    assert project.tree("out").keys() == {"pay.csv.gz"}
