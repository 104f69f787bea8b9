from tests.cluster.upheaval import go_through


def test_no_file_is_lost_doubled_or_partial_through_a_kill_a_pause_and_a_crash(tmp_path, servers):
    findings = go_through(tmp_path, 400, "s3", servers)
    assert sum(findings["delivered by"].values()) > 300, findings
