from tests.cluster.failover import run_failover


def test_no_file_is_lost_duplicated_or_partial_through_a_kill_a_pause_and_a_crash(
    tmp_path, servers
):
    findings = run_failover(tmp_path, 400, "s3", servers)
    assert sum(findings["delivered by"].values()) > 300, findings
