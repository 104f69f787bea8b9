"""Outputs that want a name which another output wants, or which is taken."""

import hashlib


def lost_by_flattening(project, site, size):
    """Send eight different files to one name, and return how many of them were lost."""
    keys = {"recursive": True, "steps": "flatten", "remove_source": True}
    project.rule({"far": site}, to=site.location("far"), **keys)
    for folder in range(8):
        project.put(f"in/{folder}/x", bytes([folder]) * size)
    project.once(status=None)
    return 8 - len(site.files()) - len(project.tree("in"))


def test_batches_side_by_side_do_not_publish_to_one_name(project, site_of):
    assert lost_by_flattening(project, site_of("radosgw"), 9 * 2**20) == 0


def test_one_batch_does_not_overwrite_itself_in_a_versioned_ceph_bucket(project, site_of):
    site = site_of("radosgw")
    site.options["max_connections"] = 1
    versioning = {"Status": "Enabled"}
    site.client.put_bucket_versioning(Bucket=site.bucket, VersioningConfiguration=versioning)
    assert lost_by_flattening(project, site, 1) == 0


def test_publish_last_does_not_follow_an_output_that_was_left(project):
    last = {"path": "trigger", "publish_last": True}
    project.rule(to=[{"path": "out", "if_exists": "leave"}, last])
    project.put("out/pay.csv", b"theirs")
    project.put("in/pay.csv", b"monday")
    project.once()
    assert project.tree("trigger") == {}


def test_a_checksum_file_keeps_its_name_under_rename(project):
    to = {"path": "out", "if_exists": "rename", "checksum": "{name}.md5"}
    project.rule(to=to, remove_source=True)
    project.put("in/pay.csv", b"monday")
    project.once()
    project.take("out/pay.csv")
    project.put("in/pay.csv", b"tuesday!")
    project.once()
    out = project.tree("out")
    assert out["pay.csv.md5"].split()[0] == hashlib.md5(b"tuesday!").hexdigest().encode(), list(out)
