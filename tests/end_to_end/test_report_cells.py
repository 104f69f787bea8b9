"""File names in `report` stay text, whichever separator a spreadsheet splits at."""

import csv
import io

NAMES = ["a;=1+1;b", "a,=1+1,b", "a\t=1+1", 'a;"=1+1";b', "a; @x", " =1", "a|+1", "-1", "a;b,-1"]


def test_no_cell_starts_like_a_formula(project):
    project.rule(report="report.csv", empty="fail")
    for name in NAMES:
        project.put(f"in/{name}", b"x")
    project.put("in/failing;=1", b"")
    project.once(status=1)
    text = (project.folder / "report.csv").read_text()
    for separator in ",;\t|":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))] == []
    files = {row["file"] for row in csv.DictReader(io.StringIO(text))}
    assert {"a;'=1+1;b", "a,=1+1,b", "a;b,-1"} < files and '"a;b,-1"' in text
