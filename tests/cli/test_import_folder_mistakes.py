"""`filemover import` leaves a gap for a folder that is really a share, a drive or an address."""

import pytest

from tests.cli.tables import row, table


@pytest.mark.parametrize(
    "folder", [r"\\files\pay", "//files/pay", r"C:\pay", "ap@example.com", "me:hunter2@host:pay"]
)
def test_a_share_a_drive_or_an_address_becomes_a_gap(project, folder):
    rows = row(Dest_Dir=folder), row(Rule_Name="back", Source_Dir=folder)
    project.put("t.csv", table(*rows).encode())
    result = project.run("import", "t.csv")
    assert 'to: "TODO' in result.stdout and 'from: "TODO' in result.stdout
    assert "row 2, column Dest_Dir" in result.stderr and "row 3, column Source_Dir" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr
